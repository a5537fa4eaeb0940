#include "onnx/restate.hpp"

#include "base/fail.hpp"

namespace ferrule::detail {

NodeSpec restate(const Node& node, std::int64_t opset) {
  if (node.domain == kFerruleDomain)
    fail(ErrorCode::Unsupported, "{} is one of Ferrule's fused operators, which no file may hold",
         describe(node));
  if (node.opset != opset)
    fail(ErrorCode::Unsupported, "{} is of opset {}, and cannot be written in opset {}", describe(node),
         node.opset, opset);
  NodeSpec spec = spec_of(node);
  spec.inputs.resize(spec.inputs.size() - node.captures);
  return spec;
}

}  // namespace ferrule::detail
