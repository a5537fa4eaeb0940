// The QLinear operators, each as its float operator between DequantizeLinear and QuantizeLinear. That is the
// form which a model of standard operators has too, so a provider needs to recognize only one.
#include "ops/contrib/quantized.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/contrib/gather_block_quantized.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/permutation.hpp"
#include "ops/quantize.hpp"
#include "ops/quantize_parameters.hpp"
#include "ops/window.hpp"

namespace ferrule::detail {
namespace {

using enum DataType;

/// `values` are the first input, rearranged.
Term dequantized_x(Expansion& e, Term values) { return dequantized(e, "X", values, e.input(1), e.input(2)); }

void expand_as_standard(Expansion& e) {
  e.set_output(e.op(e.node().op_type, {e.input(0), e.input(1), e.input(2)}, e.attributes()));
}

/// "Add" for QLinearAdd.
std::string_view float_operator(const Expansion& e) {
  return std::string_view(e.node().op_type).substr(std::string_view("QLinear").size());
}

void expand_binary(Expansion& e) {
  const Term real = e.op(float_operator(e), {dequantized_input(e, "A", 0), dequantized_input(e, "B", 3)});
  e.set_output(quantized_output(e, real, 6, e.input(0)));
}

void expand_activation(Expansion& e) {
  const Term real = dequantized_input(e, "X", 0).op(float_operator(e), {}, e.attributes());
  e.set_output(quantized_output(e, real, 3, e.input(0)));
}

void expand_softmax(Expansion& e) {
  const Term x = e.input(0);
  const auto softmax = [&](Term values, std::int64_t axis) {
    return quantized_output(e, dequantized_x(e, values).op("Softmax", {}, {{"axis", axis}}), 3, x);
  };
  const std::int64_t axis = e.attributes().get_int("axis", -1);
  const bool is_last =
      axis == -1 || (x.type().dims && ShapeContext::axis(axis, x.dims().size()) + 1 == x.dims().size());
  // Before opset 13, Softmax normalizes over all axes from its own on.
  if (e.attributes().required<std::int64_t>("opset") >= 13 || is_last) return e.set_output(softmax(x, axis));
  e.set_output(softmax(x.op("Flatten", {}, {{"axis", axis}}), 1).reshape_to({x.shape()}));
}

void expand_mean(Expansion& e) {
  const Term axes = e.ints(e.attributes().required<Ints>("axes"));
  const Attributes attributes = {{"keepdims", e.attributes().required<std::int64_t>("keepdims")}};
  e.set_output(quantized_output(e, dequantized_input(e, "data", 0).op("ReduceMean", {axes}, attributes), 3,
                                e.input(0)));
}

void expand_where(Expansion& e) {
  const Term real = e.input(0).op("Where", {dequantized_input(e, "X", 1), dequantized_input(e, "Y", 4)});
  e.set_output(quantized_output(e, real, 7, e.input(1)));
}

void expand_concat(Expansion& e) {
  const std::size_t count = e.node().inputs.size();
  e.require(count % 3 == 2, "it has {} inputs, but needs two for the result and three for each tensor",
            count);
  std::vector<Term> parts;
  for (std::size_t i = 2; i < count; i += 3) parts.push_back(dequantized_input(e, "inputs", i));
  e.set_output(quantized_output(e, e.op("Concat", parts, e.attributes()), 0, e.input(2)));
}

/// Sets the output to `apply(image, attributes)`, which sees the channels first and no `channels_last`. The
/// transposes move bytes, and stand outside the quantization so as not to split its pattern. `ranked` is
/// asked for its rank only if the first input does not know its own.
template <typename Apply>
void with_channels_first(Expansion& e, Term ranked, const Apply& apply) {
  Attributes attributes = e.attributes();
  attributes.erase("channels_last");
  const Term x = e.input(0);
  if (!e.attributes().get_flag("channels_last")) return e.set_output(apply(x, attributes));
  const std::int64_t rank = attributes.has("kernel_shape")
                                ? std::ssize(attributes.get_ints("kernel_shape")) + 2
                                : (x.type().dims ? x : ranked).rank();
  e.require(rank >= 3, "the input needs a batch, channels and at least one spatial dimension");
  const Ints to_last = channels_last_permutation(static_cast<std::size_t>(rank));
  e.set_output(apply(x.transpose(inverse_permutation(to_last)), attributes).transpose(to_last));
}

/// With `count_include_pad`, QLinearAveragePool divides by the whole window even where `ceil_mode` lets it
/// reach past the pads. AveragePool does so only for pads, so this states that overhang as more of them.
void count_overhang_as_pads(Attributes& attributes) {
  if (!attributes.get_flag("count_include_pad")) return;
  const Window window = window_params(attributes, attributes.required<Ints>("kernel_shape"));
  if (!window.ceil_mode) return;
  Ints pads;
  for (const WindowAxis& axis : window.axes) pads.push_back(axis.pad_begin);
  // No window may begin in the padding at the end.
  for (const WindowAxis& axis : window.axes)
    pads.push_back(std::min(axis.pad_end + axis.stride, axis.extent()) - 1);
  attributes.set("pads", std::move(pads));
  attributes.erase("ceil_mode");
}

void expand_pool(Expansion& e) {
  with_channels_first(e, e.input(0), [&](Term x, Attributes attributes) {
    count_overhang_as_pads(attributes);
    return quantized_output(e, dequantized_x(e, x).op(float_operator(e), {}, std::move(attributes)), 3, x);
  });
}

void expand_conv(Expansion& e) {
  with_channels_first(e, e.input(3), [&](Term x, const Attributes& attributes) {
    std::vector<Term> others;
    for (std::size_t i = 1; i < e.node().inputs.size(); ++i) others.push_back(e.input(i));
    return x.op("QLinearConv", std::move(others), attributes);
  });
}

}  // namespace

Term dequantized(const Expansion& e, std::string_view name, Term values, Term scale, Term zero) {
  require_one_of(name, values.dtype(), {Int8, UInt8});
  require_one_of(fmt::format("{}_scale", name), scale.dtype(), {Float32});
  return values.op("DequantizeLinear", {as_scalar(e, scale, name), as_scalar(e, zero, name)});
}

Term dequantized_input(Expansion& e, std::string_view name, std::size_t index) {
  return dequantized(e, name, e.input(index), e.input(index + 1), e.input(index + 2));
}

Term quantized_output(Expansion& e, Term real, std::size_t index, Term like) {
  const Term zero = e.input(index + 1) ? e.input(index + 1) : like.scalar(0);
  require_one_of("y_scale", e.input(index).dtype(), {Float32});
  require_one_of("y_zero_point", zero.dtype(), {Int8, UInt8});
  return real.op("QuantizeLinear", {as_scalar(e, e.input(index), "y"), as_scalar(e, zero, "y")});
}

void add_contrib_quantized_operators(OperatorTable& table) {
  const auto add = [&](std::string_view type, Arity inputs, std::string_view attributes,
                       ExpandFunction expand) {
    table.add({.type = type,
               .inputs = inputs,
               .attributes = attributes,
               .domain = kMicrosoftDomain,
               .expand = expand});
  };
  constexpr Arity kUnary{4, 5, inputs_at(2)};
  constexpr Arity kBinary{7, 8, inputs_at(2, 5)};
  add("QuantizeLinear", {2, 3}, "axis", expand_as_standard);
  add("DequantizeLinear", {2, 3}, "axis", expand_as_standard);
  add("QLinearAdd", kBinary, {}, expand_binary);
  add("QLinearMul", kBinary, {}, expand_binary);
  add("QLinearSigmoid", kUnary, {}, expand_activation);
  add("QLinearLeakyRelu", kUnary, "alpha", expand_activation);
  add("QLinearSoftmax", kUnary, "axis opset", expand_softmax);
  add("QLinearReduceMean", kUnary, "axes keepdims", expand_mean);
  add("QLinearWhere", {9}, {}, expand_where);
  add("QLinearConcat", {5, kVariadic}, "axis", expand_concat);
  add("QLinearAveragePool", kUnary,
      "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", expand_pool);
  add("QLinearGlobalAveragePool", {5}, "channels_last", expand_pool);
  add("QLinearConv", {8, 9}, "auto_pad channels_last dilations group kernel_shape pads strides", expand_conv);
  add_contrib_quantized_products(table);
  add_gather_block_quantized(table);
}

}  // namespace ferrule::detail
