#include "runtime/kernel_registry.hpp"

#include <algorithm>

#include "ops/contrib/omissions.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

class FunctionKernel final : public Kernel {
 public:
  FunctionKernel(RunFunction run_function, PrepareFunction prepare_function, bool dynamic)
      : run_(run_function), prepare_(prepare_function), dynamic_(dynamic) {}

  bool is_dynamic() const override { return dynamic_; }
  void prepare(KernelContext& context) const override {
    if (prepare_ != nullptr) prepare_(context);
  }
  void run(const KernelContext& context) const override { run_(context); }

 private:
  RunFunction run_;
  PrepareFunction prepare_;
  bool dynamic_;
};

template <typename Table>
std::string why_missing(const Node& node, const Table& table) {
  const std::optional<std::int64_t> since = table.earliest_since_version(node.op_type, node.domain);
  if (!since) return fmt::format("{} is not implemented", qualified_type(node));
  return fmt::format("{} needs opset {}; this model imports {}", qualified_type(node), *since, node.opset);
}

/// Why shape inference found no row for the node.
std::string why_not_understood(const Node& node, const KernelRegistry& kernels) {
  if (const Operator* op = builtin_operators().lookup(node.op_type, node.domain, node.opset)) {
    std::vector<std::string> unknown;
    for (const auto& [name, value] : node.attributes) {
      if (!op->understands(name)) unknown.push_back(quote(name));
    }
    for (const Subgraph& subgraph : node.subgraphs) {
      if (!op->understands(subgraph.attribute)) unknown.push_back(quote(subgraph.attribute));
    }
    const std::optional<std::string> feature = unknown.empty() ? omitted_feature(node) : std::nullopt;
    return fmt::format("{} is not implemented with {}", qualified_type(node),
                       feature.value_or(fmt::format("the attribute {}", fmt::join(unknown, ", "))));
  }
  if (builtin_operators().earliest_since_version(node.op_type, node.domain))
    return why_missing(node, builtin_operators());
  if (!kernels.supports(node.op_type, node.domain, node.opset)) return why_missing(node, kernels);
  return fmt::format("{} has no shape rule for opset {}", qualified_type(node), node.opset);
}

}  // namespace

std::optional<std::string> KernelRegistry::decline_reason(const Node& node) const {
  // A faulty node is reported for its fault, and one behind an unknown operator has no types to judge.
  const auto is_untyped = [](const Edge* input) {
    return input != nullptr && input->type.kind == ValueKind::Tensor &&
           input->type.dtype == DataType::Undefined;
  };
  if (node.op != nullptr && (node.fault || std::ranges::any_of(node.inputs, is_untyped))) return std::nullopt;
  const KernelEntry* entry = lookup(node.op_type, node.domain, node.opset);
  if (node.op == nullptr) return why_not_understood(node, *this);
  if (entry == nullptr && node.op->expand != nullptr)
    return fmt::format("{} has no kernel, and its expansion needs the ranks of its inputs",
                       qualified_type(node));
  if (entry == nullptr) return why_missing(node, *this);
  return entry->check ? entry->check(node) : std::nullopt;
}

std::unique_ptr<Kernel> KernelRegistry::create(KernelSetup& setup) const {
  const Node& node = setup.node();
  const KernelEntry* entry = lookup(node.op_type, node.domain, node.opset);
  if (entry == nullptr) fail(ErrorCode::Internal, "there is no kernel for {}", describe(node));
  return entry->create(setup);
}

KernelFactory plain_kernel(RunFunction run, PrepareFunction prepare) {
  return [=](KernelSetup& /*setup*/) { return std::make_unique<FunctionKernel>(run, prepare, false); };
}

KernelFactory dynamic_kernel(RunFunction run) {
  return [=](KernelSetup& /*setup*/) { return std::make_unique<FunctionKernel>(run, nullptr, true); };
}

KernelCheck input_types(std::vector<DataType> types, std::size_t index) {
  return [types = std::move(types), index](const Node& node) -> std::optional<std::string> {
    const Edge* input = node.input(index);
    if (input == nullptr || std::ranges::count(types, input->type.dtype) > 0) return std::nullopt;
    return fmt::format("{} is not implemented for {}", qualified_type(node), input->type.dtype);
  };
}

}  // namespace ferrule::detail
