// Sequences and optionals. These rules serve only the load, so the kernels check what they need of shapes.
#include "ir/shape_context.hpp"
#include "ops/arguments.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

/// Ends the rule for a value behind an operator that is not understood.
const TypeInfo& typed_input(const ShapeContext& context, std::size_t index) {
  const TypeInfo& type = context.input(index);
  if (type.kind == ValueKind::Tensor && type.dtype == DataType::Undefined) throw Undetermined{};
  return type;
}

const TypeInfo& input_of_kind(const ShapeContext& context, std::size_t index, ValueKind kind) {
  const TypeInfo& type = typed_input(context, index);
  context.require(type.kind == kind, "input {} must be a {}", index, to_string(kind));
  return type;
}

TypeInfo item_of(const TypeInfo& container) { return container.item ? *container.item : TypeInfo{}; }
TypeInfo sequence_of(TypeInfo item) { return TypeInfo::container(ValueKind::Sequence, std::move(item)); }

void require_position(const ShapeContext& context, std::size_t index) {
  if (!context.has_input(index)) return;
  input_of_kind(context, index, ValueKind::Tensor);
  require_index_type(context, "position", index);
}

void empty_rule(ShapeContext& context) {
  const std::int64_t number = context.attributes().get_int("dtype", 1);
  const DataType type = data_type_from_onnx(number).value_or(DataType::Undefined);
  context.require(type != DataType::Undefined, "'dtype' is {}, which is no element type that Ferrule knows",
                  number);
  context.output() = sequence_of({.dtype = type});
  context.output().is_empty = true;
}

void construct_rule(ShapeContext& context) {
  TypeInfo item = input_of_kind(context, 0, ValueKind::Tensor);
  for (std::size_t i = 1; i < context.input_count(); ++i) item = either(item, typed_input(context, i));
  context.output() = sequence_of(std::move(item));
}

void insert_rule(ShapeContext& context) {
  context.output() = either(input_of_kind(context, 0, ValueKind::Sequence),
                            sequence_of(input_of_kind(context, 1, ValueKind::Tensor)));
  require_position(context, 2);
}

void erase_rule(ShapeContext& context) {
  context.output() = input_of_kind(context, 0, ValueKind::Sequence);
  require_position(context, 1);
}

void at_rule(ShapeContext& context) {
  context.output() = item_of(input_of_kind(context, 0, ValueKind::Sequence));
  require_position(context, 1);
}

void length_rule(ShapeContext& context) {
  context.output() = {.dtype = DataType::Int64, .dims = Dims{}};
  input_of_kind(context, 0, ValueKind::Sequence);
}

/// Nothing if only a run can tell.
std::optional<bool> is_scalar_one(const TypeInfo& split) {
  if (split.dims && !split.dims->empty()) return false;
  if (!split.contents || !split.contents->front().is_constant()) return std::nullopt;
  return split.contents->front().is(1);
}

void split_rule(ShapeContext& context) {
  TypeInfo item = input_of_kind(context, 0, ValueKind::Tensor);
  if (context.has_input(1)) input_of_kind(context, 1, ValueKind::Tensor);
  if (context.has_input(1)) require_index_type(context, "split", 1);
  if (item.dims) {
    const std::size_t axis = ShapeContext::axis(context.attributes().get_int("axis", 0), item.dims->size());
    (*item.dims)[axis] = context.has_input(1) ? Dim::unknown() : 1;
    if (!context.attributes().get_flag("keepdims", true)) {
      const std::optional<bool> drops = context.has_input(1) ? is_scalar_one(context.input(1)) : true;
      if (drops == true) item.dims->erase(item.dims->begin() + static_cast<std::ptrdiff_t>(axis));
      if (!drops) item.dims.reset();
    }
  }
  context.output() = sequence_of(std::move(item));
}

void concat_rule(ShapeContext& context) {
  TypeInfo& output = context.output() = item_of(input_of_kind(context, 0, ValueKind::Sequence));
  context.require(output.kind == ValueKind::Tensor, "the sequence must hold tensors");
  const auto axis = context.attributes().required<std::int64_t>("axis");
  if (!output.dims) return;
  Dims& dims = *output.dims;
  if (context.attributes().get_flag("new_axis")) {
    dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(ShapeContext::axis(axis, dims.size() + 1)),
                Dim::unknown());
  } else {
    dims[ShapeContext::axis(axis, dims.size())] = Dim::unknown();
  }
}

/// The reader gives a type as its kinds from the outside in, and then its element type.
TypeInfo decode_type(const ShapeContext& context, std::span<const std::int64_t> codes) {
  context.require(
      codes.size() == 1 || (codes.size() == 2 && codes[0] == static_cast<std::int64_t>(ValueKind::Sequence)),
      "'type' must be a tensor or a sequence of tensors");
  const TypeInfo tensor{.dtype = data_type_from_onnx(codes.back()).value_or(DataType::Undefined)};
  context.require(tensor.dtype != DataType::Undefined, "'type' has no element type that Ferrule knows");
  return codes.size() == 1 ? tensor : sequence_of(tensor);
}

void optional_rule(ShapeContext& context) {
  context.output() = TypeInfo::container(
      ValueKind::Optional, context.has_input(0)
                               ? typed_input(context, 0)
                               : decode_type(context, context.attributes().required<Ints>("type")));
  context.output().is_empty = !context.has_input(0);
}

void has_element_rule(ShapeContext& context) { context.output() = {.dtype = DataType::Bool, .dims = Dims{}}; }

void get_element_rule(ShapeContext& context) {
  const TypeInfo& type = context.input(0);
  context.output() = type.kind == ValueKind::Optional ? item_of(type) : type;
}

}  // namespace

void add_sequence_operators(OperatorTable& table) {
  const auto add = [&](std::string_view type, std::int64_t since, ShapeRule rule, Arity inputs,
                       std::string_view attributes = {}) {
    table.add({.type = type,
               .since = since,
               .rule = rule,
               .inputs = inputs,
               .attributes = attributes,
               .traits = kTakesContainers});
  };
  add("SequenceEmpty", 11, empty_rule, {0}, "dtype");
  add("SequenceConstruct", 11, construct_rule, {1, kVariadic});
  add("SequenceInsert", 11, insert_rule, {2, 3});
  add("SequenceErase", 11, erase_rule, {1, 2});
  add("SequenceAt", 11, at_rule, {2});
  add("SequenceLength", 11, length_rule, {1});
  add("SplitToSequence", 11, split_rule, {1, 2}, "axis keepdims");
  add("ConcatFromSequence", 11, concat_rule, {1}, "axis new_axis");
  add("Optional", 15, optional_rule, {0, 1}, "type");
  add("OptionalHasElement", 15, has_element_rule, {0, 1});
  add("OptionalGetElement", 15, get_element_rule, {1});
}

}  // namespace ferrule::detail
