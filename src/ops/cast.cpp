#include "ir/shape_context.hpp"
#include "ops/elementwise_contents.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void convert_to(ShapeContext& context, DataType type) {
  TypeInfo& output = context.output();
  output.dtype = type;
  context.set_dims(context.dims(0));
  const Dims* elements = context.followed_contents(0);
  if (elements == nullptr || !has_contents(type)) return;
  output.contents = *elements;
  for (Dim& element : *output.contents) element = contents::stored_as(type, element);
}

void cast_rule(ShapeContext& context) {
  const std::int64_t to = context.attributes().required<std::int64_t>("to");
  const DataType type = data_type_from_onnx(to).value_or(DataType::Undefined);
  context.require(type != DataType::Undefined, "'to' is {}, which is no element type that Ferrule knows", to);
  convert_to(context, type);
}

void cast_like_rule(ShapeContext& context) { convert_to(context, context.dtype(1)); }

}  // namespace

// `saturate` and `round_mode` have a meaning only when the result is an 8-bit float.
void add_cast_operators(OperatorTable& table) {
  table.add({.type = "Cast",
             .since = 6,
             .rule = cast_rule,
             .attributes = "round_mode saturate to",
             .traits = kElementwise});
  table.add({.type = "CastLike",
             .since = 15,
             .rule = cast_like_rule,
             .inputs = {2},
             .attributes = "round_mode saturate"});
}

}  // namespace ferrule::detail
