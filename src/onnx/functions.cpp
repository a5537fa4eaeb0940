#include "onnx/functions.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::detail {
namespace {

const AttributeProto* find_attribute(const std::vector<AttributeProto>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

/// Roughly the memory that one use of an attribute takes.
struct Footprint {
  bool shares_weights;

  std::size_t operator()(const std::string& text) const { return (*this)(std::string_view(text)); }
  std::size_t operator()(std::string_view text) const { return sizeof(std::string) + text.size(); }
  std::size_t operator()(const Ints& values) const { return std::span(values).size_bytes(); }
  std::size_t operator()(const Floats& values) const { return std::span(values).size_bytes(); }
  std::size_t operator()(const Strings& values) const {
    std::size_t size = 0;
    for (const std::string& text : values) size += (*this)(text);
    return size;
  }
  std::size_t operator()(const Attribute& value) const { return std::visit(*this, value); }
  std::size_t operator()(const Weight& weight) const {
    return shares_weights ? 0 : byte_size(weight.dtype, weight.shape.element_count());
  }
  /// Its nodes are accounted for when they are added.
  std::size_t operator()(const std::unique_ptr<GraphProto>& graph) const {
    return (graph->inputs.size() + graph->outputs.size() + graph->initializers.size()) * sizeof(Edge);
  }
  std::size_t operator()(const auto&) const { return 0; }
};

}  // namespace

FunctionLibrary::FunctionLibrary(std::span<const FunctionProto> functions) {
  for (const FunctionProto& function : functions) {
    if (functions_.try_emplace({function.domain, function.name, function.overload}, &function).second)
      continue;
    fail(ErrorCode::InvalidModel, "the function {} of domain {} is defined twice. Rename or remove one.",
         quote(function.name), quote(function.domain));
  }
}

const FunctionProto* FunctionLibrary::find(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

void check_call(const Call& call) {
  const FunctionProto& function = call.function;
  for (const Call* outer = call.site.call; outer != nullptr; outer = outer->site.call) {
    if (&outer->function != &function) continue;
    fail(ErrorCode::InvalidModel, "the function {} calls itself, which ONNX forbids. Use a Loop instead.",
         quote(function.name));
  }
  if (call.node.inputs.size() > function.inputs.size() ||
      call.node.outputs.size() > function.outputs.size()) {
    fail(
        ErrorCode::InvalidModel,
        "the function {} has {} inputs and {} outputs, but is called with {} and {}. Export the model again.",
        quote(function.name), function.inputs.size(), function.outputs.size(), call.node.inputs.size(),
        call.node.outputs.size());
  }
}

BoundAttribute bind(const AttributeProto& attribute, const Site& site) {
  const auto* reference = std::get_if<AttributeReference>(&attribute.value);
  if (reference == nullptr) return {&attribute, site};
  if (site.call == nullptr) {
    fail(ErrorCode::InvalidModel,
         "the attribute {} refers to a function's attribute {} outside any function. Give it a value.",
         quote(attribute.name), quote(reference->name));
  }
  if (const AttributeProto* given = find_attribute(site.call->node.attributes, reference->name)) {
    const BoundAttribute bound = bind(*given, site.call->site);
    if (bound.proto != nullptr) return bound;
  }
  const AttributeProto* fallback = find_attribute(site.call->function.defaults, reference->name);
  // A default lies outside the function's body, and so may hold no reference.
  return fallback == nullptr ? BoundAttribute{} : bind(*fallback, {site.scope, nullptr});
}

void InliningBudget::spend(const NodeProto& node, const Site& site, std::string_view prefix) {
  bytes_ += prefix.size() + node.name.size() + node.op_type.size() + node.domain.size();
  bytes_ += node.inputs.size() * sizeof(Use);
  for (const std::string_view output : node.outputs) bytes_ += sizeof(Edge) + prefix.size() + output.size();
  const Footprint footprint{.shares_weights = node.op_type == "Constant"};
  for (const AttributeProto& attribute : node.attributes) {
    const BoundAttribute bound = bind(attribute, site);
    bytes_ += sizeof(Attributes::Entry) + attribute.name.size();
    if (bound.proto != nullptr) bytes_ += std::visit(footprint, bound.proto->value);
  }
  ++nodes_;
  check();
}

void InliningBudget::spend(const FunctionProto& function) {
  bytes_ += function.inputs.size() * sizeof(std::string);
  check();
}

void InliningBudget::check() const {
  if (nodes_ <= kMaxNodes && bytes_ <= kMaxBytes) return;
  fail(ErrorCode::Unsupported,
       "inlining its functions gives more than {} nodes or {} GiB of names and attributes. Use a Loop for "
       "what "
       "repeats.",
       kMaxNodes, kMaxBytes >> 30U);
}

}  // namespace ferrule::detail
