#include "ops/cast.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/elementwise_contents.hpp"
#include "ops/expansion.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

DataType numbered_type(std::string_view attribute, std::int64_t number) {
  const std::optional<DataType> type = data_type_from_onnx(number);
  if (!type) {
    fail(ErrorCode::InvalidModel, "'{}' is {}, which is no element type that Ferrule knows", attribute,
         number);
  }
  return *type;
}

DataType target_type(const ShapeContext& context) {
  return numbered_type("to", context.attributes().required<std::int64_t>("to"));
}

void convert_to(ShapeContext& context, DataType type) {
  TypeInfo& output = context.output();
  output.dtype = type;
  float8_rounding(context.node());
  context.set_dims(context.dims(0));
  const Dims* elements = context.followed_contents(0);
  if (elements == nullptr || !has_contents(type)) return;
  output.contents = *elements;
  for (Dim& element : *output.contents) element = contents::stored_as(type, element);
}

/// Before opset 6, `to` is a name such as "FLOAT" or "INT64".
void cast_by_name_rule(ShapeContext& context) {
  const auto& to = context.attributes().required<std::string>("to");
  std::string name = to == "FLOAT" ? "float32" : to == "DOUBLE" ? "float64" : to;
  std::ranges::transform(name, name.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; });
  const std::optional<DataType> type = parse_data_type(name);
  context.require(type.has_value(), "'to' is {}, which is no element type that Ferrule knows", quote(to));
  convert_to(context, *type);
}

void cast_rule(ShapeContext& context) { convert_to(context, target_type(context)); }

void cast_like_rule(ShapeContext& context) { convert_to(context, context.dtype(1)); }

void expand_cast_like(Expansion& e) {
  const DataType to = e.input(1).dtype();
  if (to == DataType::Undefined) throw Undetermined{};
  Attributes attributes = e.attributes();
  attributes.set("to", static_cast<std::int64_t>(to));
  e.set_output(e.input(0).op("Cast", {}, std::move(attributes)));
}

void bit_cast_rule(ShapeContext& context) {
  const DataType from = context.dtype(0);
  const DataType to = context.output().dtype = target_type(context);
  context.require(from != DataType::String && to != DataType::String, "strings have no bits to reinterpret");
  context.require(from == DataType::Undefined || bit_width(from) == bit_width(to),
                  "{} has {} bits, but {} has {}", from, bit_width(from), to, bit_width(to));
  context.set_dims(context.dims(0));
}

PowerRounding power_rounding(std::string_view mode) {
  if (mode == "up") return PowerRounding::Up;
  if (mode == "down") return PowerRounding::Down;
  if (mode == "nearest") return PowerRounding::Nearest;
  fail(ErrorCode::InvalidModel, "round_mode must be 'up', 'down' or 'nearest', not {}", quote(mode));
}

}  // namespace

Float8Rounding float8_rounding(const Node& node) {
  return {.saturate = node.attributes.get_flag("saturate", true),
          .fnuz_infinity_is_nan = node.opset < 24,
          .powers = power_rounding(node.attributes.get_string("round_mode", "up"))};
}

DataType type_attribute(const Attributes& attributes, std::string_view name, DataType fallback) {
  const std::int64_t number = attributes.get_int(name, 0);
  return number == 0 ? fallback : numbered_type(name, number);
}

void add_cast_operators(OperatorTable& table) {
  table.add({.type = "Cast", .rule = cast_by_name_rule, .attributes = "to", .traits = kElementwise});
  table.add({.type = "Cast",
             .since = 6,
             .rule = cast_rule,
             .attributes = "round_mode saturate to",
             .traits = kElementwise});
  table.add({.type = "CastLike",
             .since = 15,
             .rule = cast_like_rule,
             .inputs = {2},
             .attributes = "round_mode saturate",
             .expand = expand_cast_like});
  table.add(
      {.type = "BitCast", .since = 26, .rule = bit_cast_rule, .attributes = "to", .traits = kElementwise});
}

}  // namespace ferrule::detail
