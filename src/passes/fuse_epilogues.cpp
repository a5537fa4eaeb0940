#include <algorithm>
#include <cmath>

#include "ir/operator.hpp"
#include "ops/contrib/matmul_nbits.hpp"
#include "ops/conv.hpp"
#include "ops/epilogue.hpp"
#include "ops/matmul.hpp"
#include "passes/axes.hpp"
#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

Edge* build_linear(Match& m, Edge* bias, bool transposed) {
  return m.build({"Linear",
                  {m["x"], m["weights"], bias},
                  {{"transB", std::int64_t{transposed ? 1 : 0}}},
                  std::string(kFerruleDomain)});
}

void add_linear(RewritePass& rules) {
  const Pattern x = any("x");
  const Pattern weights = constant("weights");
  rules.add(
      op("MatMul", {x, weights}),
      [](const Match& m) { return is_float(m) && m["weights"]->type.has_rank(2); },
      [](Match& m) { return build_linear(m, nullptr, false); });
  rules.add(
      op("Gemm", {x, weights}),
      [](const Match& m) {
        const GemmParams params = gemm_params(m.root());
        const Edge* c = m.root().input(2);
        return is_float(m) && m["x"]->type.has_rank(2) && !params.transpose_a && params.alpha == 1 &&
               (c == nullptr || (params.beta == 1 && c->is_constant() && is_per_channel(*c, m.result())));
      },
      [](Match& m) {
        Edge* c = m.root().input(2);
        return build_linear(m, c != nullptr ? channel_vector(m, c, m.result().dims->back().value()) : nullptr,
                            gemm_params(m.root()).transpose_b);
      });
  rules.add(Pattern({.kind = Pattern::Kind::Node, .op_type = "MatMulNBits", .domain = kMicrosoftDomain}),
            is_float, [](Match& m) { return m.build(linear_nbits_spec(m.root())); });
}

/// A fused convolution or a Linear or LinearNBits node that is being extended.
struct Layer {
  explicit Layer(const Match& m) : spec(spec_of(m.node("layer"))), params(epilogue_params(spec.attributes)) {
    spec.inputs.resize(std::max(spec.inputs.size(), kResidualInput + 1));
  }

  Edge*& weights() { return spec.inputs[1]; }
  Edge*& bias() { return spec.inputs[kBiasInput]; }
  Edge*& residual() { return spec.inputs[kResidualInput]; }
  bool has_activation() const { return params.activation.kind != ActivationKind::None; }

  Edge* build(Match& m) {
    set_epilogue_params(spec.attributes, params);
    Edge* result = m.build(std::move(spec));
    result->layout = m["layer"]->layout;
    return result;
  }

  NodeSpec spec;
  EpilogueParams params;
};

/// Whether a per-channel constant can go into the weights and the bias.
bool takes_constant(const Match& m) {
  Layer layer(m);
  return is_float(m) && !layer.has_activation() && layer.residual() == nullptr &&
         (layer.bias() == nullptr || layer.bias()->is_constant()) &&
         is_per_channel(*m["constant"], m["layer"]->type);
}

/// Whether the first axis of a layer's weights is that of its output channels. If not, the last is.
bool channels_lead(const Node& layer) {
  return layer.op_type == "FusedConv" || gemm_params(layer).transpose_b;
}

/// Scaled parameters could overflow float16, or lose their digits as subnormals, where the scaled sums do
/// not.
bool stays_in_float16(const Match& m, const Floats& factors) {
  const Node& layer = m.node("layer");
  const Floats weights = m.floats(layer.inputs[1]);
  if (is_transposed_conv(layer) || weights.empty()) return false;
  const auto channels = static_cast<std::size_t>(m["layer"]->type.dims->back().value());
  const std::size_t run = channels_lead(layer) ? weights.size() / channels : 1;
  Floats largest(channels);
  for (std::size_t i = 0; i < weights.size(); ++i)
    largest[i / run % channels] = std::max(largest[i / run % channels], std::fabs(weights[i]));
  const Floats bias = layer.input(kBiasInput) != nullptr ? m.floats(layer.input(kBiasInput)) : Floats{0};
  for (std::size_t c = 0; c < channels; ++c) {
    const float factor = std::fabs(factors[c % factors.size()]);
    const float scaled = factor * largest[c];
    if (scaled > 0 && scaled < 0x1p-10F) return false;
    if (std::max(scaled, factor * std::fabs(bias[c % bias.size()])) > 0x1p15F) return false;
  }
  return true;
}

bool is_finite(const Floats& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

bool takes_scale(const Match& m) {
  // Scaling weights that others read too would hold them twice.
  const Edge* weights = m.node("layer").inputs[1];
  if (!takes_constant(m) || !weights->is_constant() || !weights->has_one_use() ||
      weights->type.dtype != m.result().dtype)
    return false;
  const Floats factors = m.floats(m["constant"]);
  return is_finite(factors) && (weights->type.dtype != DataType::Float16 || stays_in_float16(m, factors));
}

/// A layer's weights times a factor for each output channel.
Edge* scaled_weights(Match& m, const Node& layer, Edge* factors) {
  Edge* weights = layer.inputs[1];
  const Shape shape = weights->weight->shape;
  if (is_transposed_conv(layer)) {
    const std::int64_t groups = conv_params(layer, shape).groups;
    Edge* grouped =
        m.reshape(weights, {groups, shape[0] / groups, shape[1], shape.element_count(2, shape.rank())});
    return m.reshape(m.add({"Mul", {grouped, m.reshape(factors, {groups, 1, shape[1], 1})}}),
                     {shape.begin(), shape.end()});
  }
  Ints factor_shape(channels_lead(layer) ? shape.rank() : 1, 1);
  factor_shape[0] = channels_lead(layer) ? shape[0] : shape.back();
  return m.add({"Mul", {weights, m.reshape(factors, factor_shape)}});
}

Edge* fold_scale(Match& m) {
  Layer layer(m);
  Edge* factors = channel_vector(m, m["constant"], m["layer"]->type.dims->back().value());
  layer.weights() = scaled_weights(m, m.node("layer"), factors);
  if (layer.bias() != nullptr) layer.bias() = m.add({"Mul", {layer.bias(), factors}});
  return layer.build(m);
}

Edge* fold_bias(Match& m) {
  Layer layer(m);
  Edge* bias = channel_vector(m, m["constant"], m["layer"]->type.dims->back().value());
  layer.bias() = layer.bias() != nullptr ? m.add({"Add", {layer.bias(), bias}}) : bias;
  return layer.build(m);
}

/// The kernels add any residual that broadcasts, but are faster only with one of the product's own shape.
bool takes_residual(const Match& m) {
  return is_float(m) && !is_transposed_conv(m.node("layer")) && m["residual"] != m["layer"] &&
         Layer(m).residual() == nullptr && likely_same(m["layer"]->type.dims, m["residual"]->type.dims);
}

Edge* fold_residual(Match& m) {
  Layer layer(m);
  layer.residual() = m["residual"];
  layer.params.residual_last = layer.has_activation();
  return layer.build(m);
}

/// The scale and the bias of a group normalization take in constants too, and its kernel an activation.
void add_group_norm(RewritePass& rules) {
  const Pattern norm = fused_op("ChannelsLastGroupNorm", {any(), constant(), constant()}).named("norm");
  const auto is_open = [](const Match& m) { return !m.node("norm").attributes.has("activation"); };
  const auto build = [](Match& m, NodeSpec spec) {
    Edge* result = m.build(std::move(spec));
    result->layout = Layout::ChannelsLast;
    return result;
  };
  rules.add((norm * constant("constant")) | (norm + constant("constant")),
            [=](const Match& m) {
              return is_open(m) && is_per_channel(*m["constant"], m["norm"]->type) &&
                     is_finite(m.floats(m["constant"]));
            },
            [=](Match& m) {
              NodeSpec spec = spec_of(m.node("norm"));
              Edge* values = channel_vector(m, m["constant"], m["norm"]->type.dims->back().value());
              if (m.root().is("Mul")) spec.inputs[1] = m.add({"Mul", {spec.inputs[1], values}});
              spec.inputs[2] = m.add({m.root().op_type, {spec.inputs[2], values}});
              return build(m, std::move(spec));
            });
  rules.add(
      any_op({norm}), [=](const Match& m) { return is_open(m) && activation_of(m.root(), m.weights()); },
      [=](Match& m) {
        NodeSpec spec = spec_of(m.node("norm"));
        set_activation_attribute(spec.attributes, "activation", activation_of(m.root(), m.weights()).value());
        return build(m, std::move(spec));
      });
}

/// Whether a view of a product only regroups its rows, at sizes that a constant can name.
bool regroups_rows(const Match& m) {
  const std::optional<Shape> shape = m.result().static_shape();
  const std::optional<Shape> x = m["x"]->type.static_shape();
  const Edge* target = m.root().input(1);
  const bool may_be_added = std::ranges::any_of(m.root().outputs[0]->uses, [](const Use& use) {
    return use.node->is("Add") || (use.node->is_understood() && use.node->op->has(kView));
  });
  return may_be_added && m.root().op->has(kView) && (target == nullptr || target->is_constant()) && shape &&
         shape->rank() > 0 && x && Layer(m).residual() == nullptr &&
         m["layer"]->type.dims->back().is(shape->back()) && shape->back() > 0;
}

}  // namespace

std::shared_ptr<const Pass> lift_views_over_linear() {
  auto rules = std::make_shared<RewritePass>("lift_views_over_linear");
  rules->add(any_op({fused_op("Linear", {any("x")}).named("layer")}), regroups_rows, [](Match& m) {
    Ints shape = to_constants(*m.result().dims).value();
    shape.back() = m["x"]->type.dims->back().value();
    Layer layer(m);
    layer.spec.inputs[0] = m.reshape(m["x"], shape);
    layer.spec.name = m.node("layer").name;
    return layer.build(m);
  });
  return rules;
}

std::shared_ptr<const Pass> fuse_epilogues() {
  auto rules = std::make_shared<RewritePass>("fuse_epilogues");
  add_linear(*rules);
  add_group_norm(*rules);
  const Pattern float_layer = fused_op("FusedConv") | fused_op("FusedConvTranspose") | fused_op("Linear");
  const Pattern layer =
      (float_layer | fused_op("LinearNBits") | fused_op("IntegerConv") | fused_op("IntegerLinear"))
          .named("layer");
  rules->add(float_layer.named("layer") * constant("constant"), takes_scale, fold_scale);
  rules->add(layer + constant("constant"), takes_constant, fold_bias);
  rules->add(layer + any("residual"), takes_residual, fold_residual);
  rules->add(
      any_op({layer}),
      [](const Match& m) {
        return is_float(m) && !Layer(m).has_activation() && activation_of(m.root(), m.weights());
      },
      [](Match& m) {
        Layer extended(m);
        extended.params.activation = activation_of(m.root(), m.weights()).value();
        return extended.build(m);
      });
  return rules;
}

}  // namespace ferrule::detail
