#include "ops/custom.hpp"

#include <algorithm>
#include <exception>
#include <new>

#include "ir/shape_context.hpp"

namespace ferrule::detail {
namespace {

/// Gives each open size of a node's inputs a name of its own, by which the user's rule can pass it on.
class DimNames {
 public:
  Dimension to_public(Dim dim) {
    if (dim.is_constant()) return {.size = dim.value()};
    if (dim.is_unknown()) return {};
    const std::string stem = to_string(dim);
    std::string name = stem;
    for (int copy = 2; !same(dims_.try_emplace(name, dim).first->second, dim); ++copy)
      name = fmt::format("{}#{}", stem, copy);
    return {.symbol = std::move(name)};
  }

  Dim from_public(const Dimension& dimension) const {
    if (dimension.size) return *dimension.size;
    const auto found = dims_.find(dimension.symbol);
    return found != dims_.end() ? found->second : Dim::unknown();
  }

 private:
  std::map<std::string, Dim> dims_;
};

void custom_rule(ShapeContext& context) {
  for (std::size_t i = 0; i < context.output_count(); ++i) context.output(i) = {};
  DimNames names;
  std::vector<ValueType> inputs(context.input_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!context.has_input(i)) continue;
    const TypeInfo& type = context.input(i);
    context.require(type.kind == ValueKind::Tensor, "a custom operator takes only tensors");
    // It lies behind an operator that is not understood, and the user's rule would take it as omitted.
    if (type.dtype == DataType::Undefined) throw Undetermined{};
    inputs[i].dtype = type.dtype;
    if (!type.dims) continue;
    auto& shape = inputs[i].shape.emplace();
    for (const Dim dim : *type.dims) shape.push_back(names.to_public(dim));
  }
  const auto outputs = call_shape_rule(context.node(), inputs, to_attribute_map(context.attributes()));
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    context.output(i).dtype = outputs[i].dtype;
    const auto& shape = outputs[i].shape;
    if (!shape) continue;
    Dims& dims = context.output(i).dims.emplace();
    for (const Dimension& dimension : *shape) dims.push_back(names.from_public(dimension));
  }
}

bool is_valid_tensor(const ValueType& type) {
  if (type.kind != ValueKind::Tensor || bit_width(type.dtype) == 0) return false;
  const auto is_negative = [](const Dimension& dimension) { return dimension.size.value_or(0) < 0; };
  return !type.shape || (type.shape->size() <= kMaxRank && std::ranges::none_of(*type.shape, is_negative));
}

}  // namespace

std::optional<std::string> custom_decline_reason(const Node& node) {
  if (node.opset < node.custom->since) {
    return fmt::format("the custom operator {} needs opset {}; this model imports {}", qualified_type(node),
                       node.custom->since, node.opset);
  }
  if (node.subgraphs.empty()) return std::nullopt;
  return fmt::format("the custom operator {} cannot take the attribute {}, which is a graph",
                     qualified_type(node), quote(node.subgraphs.front().attribute));
}

const Operator& custom_operator_row() {
  // Short of `kVariadic`, which would forbid omitting one.
  constexpr Arity kAnyNumber{0, kVariadic - 1};
  // The user's code may have state. Its kernel calls the user's rule itself, so the executor need not.
  static constexpr Operator kRow{.type = "custom",
                                 .rule = custom_rule,
                                 .inputs = kAnyNumber,
                                 .outputs = kAnyNumber,
                                 .traits = kRandom | kTakesContainers};
  return kRow;
}

AttributeMap to_attribute_map(const Attributes& attributes) { return {attributes.begin(), attributes.end()}; }

std::vector<ValueType> call_shape_rule(const Node& node, std::span<const ValueType> inputs,
                                       const AttributeMap& attributes) {
  std::vector<ValueType> outputs;
  call_user_code("shape rule", ErrorCode::InvalidModel,
                 [&] { outputs = node.custom->shape_rule(inputs, attributes); });
  if (outputs.size() < node.outputs.size()) {
    fail(ErrorCode::InvalidModel, "it has {} outputs, but its shape rule gave types for {}",
         node.outputs.size(), outputs.size());
  }
  if (const auto wrong = std::ranges::find_if_not(outputs, is_valid_tensor); wrong != outputs.end()) {
    fail(ErrorCode::InvalidModel,
         "its shape rule gave {} for output {}, which must be a tensor with an element type, at most {} "
         "dimensions and no negative size",
         to_string(*wrong), wrong - outputs.begin(), kMaxRank);
  }
  return outputs;
}

void call_user_code(std::string_view part, ErrorCode code, FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    fail(error.code(), "its {} failed: {}", part, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "its {} ran out of memory", part);
  } catch (const std::exception& error) {
    fail(code, "its {} failed: {}", part, error.what());
  } catch (...) {
    // A thread that is made to exit unwinds with something that is no C++ exception and must pass.
    if (!std::current_exception()) throw;
    fail(code, "its {} threw something that is no std::exception", part);
  }
}

}  // namespace ferrule::detail
