// What an integer layer takes in from the nodes after it. Between the two passes here, it takes a bias, a
// residual and an activation like any layer in float32.
#include <algorithm>
#include <cmath>

#include "ops/integer_layers.hpp"
#include "passes/rewrite.hpp"
#include "providers/cpu/integer_layer.hpp"
#include "providers/cpu/quantize.hpp"

namespace ferrule::detail::cpu {
namespace {

Pattern integer_layer() { return (fused_op("IntegerConv") | fused_op("IntegerLinear")).named("layer"); }

NodeSpec layer_spec(const Match& m) {
  NodeSpec spec = spec_of(m.node("layer"));
  spec.inputs.resize(kIntegerLayerInputs);
  return spec;
}

Edge* build_layer(Match& m, NodeSpec spec) {
  Edge* result = m.build(std::move(spec));
  result->layout = m["layer"]->layout;
  return result;
}

/// Whether an operand has one value, or one for each of the layer's channels, and does not widen the result.
bool fits_channels(const Match& m, std::string_view name) {
  const std::optional<Shape> shape = m[name]->type.static_shape();
  const std::optional<Dims>& dims = m["layer"]->type.dims;
  if (!shape || shape->rank() > (dims ? dims->size() : 1)) return false;
  const Node& layer = m.node("layer");
  const bool channels_lead = layer.op_type == "IntegerConv" || layer.attributes.get_flag("transB");
  const int64_t channels = layer.inputs[1]->weight->shape[channels_lead ? 0 : 1];
  return shape->element_count() == 1 || (shape->element_count() == channels && shape->back() == channels);
}

/// The part of a grid that values reach after an activation, if that only clamps.
std::optional<ByteGrid> clamped_grid(std::optional<ByteGrid> grid,
                                     const std::optional<Activation>& activation) {
  if (!grid || !activation) return std::nullopt;
  if (activation->kind == ActivationKind::None) return grid;
  if (activation->kind != ActivationKind::Clip || !(activation->alpha <= activation->beta))
    return std::nullopt;
  const auto quantized = [whole = *grid](float bound) {
    return std::clamp(std::nearbyint(bound / whole.scale) + whole.zero, whole.low, whole.high);
  };
  grid->low = quantized(activation->alpha);
  grid->high = quantized(activation->beta);
  return grid;
}

Edge* build_with_byte_result(Match& m, NodeSpec spec, const ByteGrid& grid) {
  set_grid_attribute(spec.attributes, "output_grid", grid);
  spec.attributes.set("output_dtype", static_cast<int64_t>(m.result().dtype));
  set_epilogue_params(spec.attributes, {});
  return build_layer(m, std::move(spec));
}

void add_quantization(RewritePass& rules) {
  const auto grid = [](const Match& m) {
    return clamped_grid(constant_grid(m, m.root()), epilogue_params(m.node("layer").attributes).activation);
  };
  rules.add(
      op("QuantizeLinear", {integer_layer()}),
      [=](const Match& m) { return m.node("layer").input(kResidualInput) == nullptr && grid(m); },
      [=](Match& m) { return build_with_byte_result(m, layer_spec(m), grid(m).value()); });
}

std::optional<ByteGrid> sum_grid(const Match& m) {
  return clamped_grid(constant_grid(m, m.root()),
                      m["clamp"] != nullptr ? activation_of(m.node("clamp"), m.weights()) : Activation{});
}

bool takes_quantized_residual(const Match& m) {
  const Node& layer = m.node("layer");
  const std::optional<ByteGrid> written = grid_attribute(layer.attributes, "output_grid");
  const std::optional<ByteGrid> read = constant_grid(m, m.node("value"));
  const std::optional<Dims>& dims = m["layer"]->type.dims;
  const std::optional<Dims>& residual = m["bytes"]->type.dims;
  return written && read && written->zero == read->zero && layer.input(kResidualInput) == nullptr &&
         m["bytes"] != m["layer"] && dims && residual && same(*dims, *residual) &&
         constant_grid(m, m.node("residual")) && sum_grid(m);
}

void add_quantized_residual(RewritePass& rules) {
  const Pattern sum = op("DequantizeLinear", {integer_layer()}).named("value") +
                      op("DequantizeLinear", {any("bytes")}).named("residual").shared();
  rules.add(
      op("QuantizeLinear", {sum | any_op({sum}).named("clamp")}), takes_quantized_residual, [](Match& m) {
        NodeSpec spec = layer_spec(m);
        spec.inputs[kResidualInput] = m["bytes"];
        ByteGrid inner = grid_attribute(spec.attributes, "output_grid").value();
        spec.attributes.set("inner_step", inner.scale);
        inner.scale = constant_grid(m, m.node("value")).value().scale;
        set_grid_attribute(spec.attributes, "inner_grid", inner);
        set_grid_attribute(spec.attributes, "residual_grid", constant_grid(m, m.node("residual")).value());
        return build_with_byte_result(m, std::move(spec), sum_grid(m).value());
      });
}

}  // namespace

std::optional<ByteGrid> constant_grid(const Match& match, const Node& node) {
  const Edge* zero = node.input(2);
  if (!is_byte_conversion(node) || !node.inputs[1]->is_constant() ||
      (zero != nullptr && !zero->is_constant()))
    return std::nullopt;
  const float scale = match.floats(node.inputs[1])[0];
  if (!std::isnormal(scale) || scale < 0) return std::nullopt;
  const Tensor value = zero != nullptr ? match.value(zero) : Tensor();
  const Edge* bytes = node.is("QuantizeLinear") ? node.outputs[0] : node.inputs[0];
  return byte_grid(bytes->type.dtype, scale, zero != nullptr ? &value : nullptr);
}

std::shared_ptr<const Pass> fuse_integer_scales() {
  auto rules = std::make_shared<RewritePass>("fuse_integer_scales");
  const auto add = [&](const Pattern& pattern, DataType result, std::size_t input) {
    rules->add(
        pattern,
        [=](const Match& m) {
          return m["layer"]->type.dtype == DataType::Int32 && m.result().dtype == result &&
                 m.node("layer").input(input) == nullptr && fits_channels(m, "operand");
        },
        [=](Match& m) {
          NodeSpec spec = layer_spec(m);
          spec.inputs[input] = m["operand"];
          return build_layer(m, std::move(spec));
        });
  };
  add(integer_layer() + constant("operand"), DataType::Int32, kIntegerBias);
  add(op("Cast", {integer_layer()}) * any("operand"), DataType::Float32, kLayerScale);
  return rules;
}

std::shared_ptr<const Pass> fuse_requantization() {
  auto rules = std::make_shared<RewritePass>("fuse_requantization");
  add_quantization(*rules);
  add_quantized_residual(*rules);
  return rules;
}

}  // namespace ferrule::detail::cpu
