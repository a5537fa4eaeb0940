#include <algorithm>
#include <cmath>

#include "ops/normalization.hpp"
#include "passes/axes.hpp"
#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

// Keeps the vector of ones, which a scale that follows replaces, from being a large constant.
constexpr std::int64_t kMaxChannels = 1 << 20;

bool is_mean_of_last_axis(const Match& m, std::string_view name) {
  const std::optional<ReduceParams> params = known_reduction(m, m.node(name));
  return params && params->keep_dims && params->axes.count() == 1 &&
         params->axes[m["x"]->type.dims->size() - 1];
}

std::int64_t channels_of(const Match& m) { return m.result().dims->back().value(); }

Pattern root_mean_square(const Pattern& value) {
  const Pattern mean = op("ReduceMean", {op("Pow", {value, scalar(2)}) | value * value}).named("mean_square");
  return op("Sqrt", {mean + scalar("epsilon")});
}

bool normalizes_last_axis(const Match& m) {
  return is_float(m) && (m["mean"] == nullptr || is_mean_of_last_axis(m, "mean")) &&
         is_mean_of_last_axis(m, "mean_square") && m.result().dims->back().is_constant() &&
         channels_of(m) <= kMaxChannels;
}

bool takes_constant(const Match& m) {
  return is_float(m) && m["scale"]->type.dtype == m.result().dtype && m.node("norm").input(2) == nullptr &&
         is_per_channel(*m["constant"], m["norm"]->type);
}

/// Turns `pattern` into an operator with a scale of ones, which then takes in a scale that follows.
void add_norm(RewritePass& rules, std::string_view type, const Pattern& pattern) {
  rules.add(pattern, normalizes_last_axis, [type](Match& m) {
    Edge* ones = m.add_floats(Floats(static_cast<std::size_t>(channels_of(m)), 1), {channels_of(m)});
    return m.build({std::string(type), {m["x"], ones}, {{"epsilon", m.number("epsilon", 0)}}});
  });
  const Pattern norm = op(type, {any("x"), constant("scale")}).named("norm");
  rules.add(norm * constant("constant"), takes_constant, [](Match& m) {
    NodeSpec spec = spec_of(m.node("norm"));
    spec.inputs[1] = m.add({"Mul", {m["scale"], m["constant"]}});
    return m.build(std::move(spec));
  });
}

void add_layer_norm(RewritePass& rules) {
  const Pattern x = any("x");
  const Pattern centered = (x - op("ReduceMean", {x}).named("mean")).named("centered");
  add_norm(rules, "LayerNormalization", centered / root_mean_square(centered));

  const Pattern norm = op("LayerNormalization", {x, constant("scale")}).named("norm");
  rules.add(norm + constant("constant"), takes_constant, [](Match& m) {
    NodeSpec spec = spec_of(m.node("norm"));
    spec.inputs = {m["x"], m["scale"], channel_vector(m, m["constant"], channels_of(m))};
    return m.build(std::move(spec));
  });
}

void add_rms_norm(RewritePass& rules) {
  const Pattern x = any("x");
  const Pattern root = root_mean_square(x);
  add_norm(rules, "RMSNormalization", x / root | x * (op("Reciprocal", {root}) | scalar(1) / root));
}

bool has_fixed_channels(const Match& m) {
  const std::optional<Dims>& dims = m["x"]->type.dims;
  return is_float(m) && m.root().device.type == DeviceType::Cpu && dims && dims->size() >= 3 &&
         (*dims)[1].is_constant() && (*dims)[1].value() > 0 && (*dims)[1].value() <= kMaxChannels;
}

/// Whether x is normalized as [batch, groups, rest], and then takes its shape again.
bool normalizes_groups(const Match& m) {
  const TypeInfo& grouped = m["grouped"]->type;
  if (!has_fixed_channels(m) || !grouped.has_rank(3) || !m.result().dims) return false;
  const Dims& dims = *m["x"]->type.dims;
  const std::int64_t groups = m["scale"]->weight->shape.element_count();
  return same(dims, *m.result().dims) && same(dims[0], (*grouped.dims)[0]) && (*grouped.dims)[1].is(groups) &&
         groups > 0 && dims[1].value() % groups == 0;
}

void add_group_norm(RewritePass& rules) {
  // PyTorch exports GroupNorm this way.
  const Pattern x = any("x");
  const Pattern norm =
      op("InstanceNormalization", {op("Reshape", {x}).named("grouped"), constant("scale"), constant("bias")});
  rules.add(op("Reshape", {norm.named("norm")}), normalizes_groups, [](Match& m) {
    const std::int64_t channels = (*m["x"]->type.dims)[1].value();
    const std::int64_t groups = m["scale"]->weight->shape.element_count();
    const auto for_channels = [&](std::string_view name) {
      Floats values;
      for (const float value : m.floats(m[name]))
        values.insert(values.end(), static_cast<std::size_t>(channels / groups), value);
      return m.add_floats(values, {channels});
    };
    return m.build(
        {"GroupNormalization",
         {m["x"], for_channels("scale"), for_channels("bias")},
         {{"epsilon", group_norm_params(m.node("norm"), groups).epsilon}, {"num_groups", groups}}});
  });

  // Over a line of open length, this is not a layer's normalization but each channel's.
  const Pattern centered = (x - op("ReduceMean", {x}).named("mean")).named("centered");
  rules.add(
      centered / root_mean_square(centered),
      [](const Match& m) {
        return has_fixed_channels(m) && m["x"]->type.has_rank(3) && is_mean_of_last_axis(m, "mean") &&
               is_mean_of_last_axis(m, "mean_square");
      },
      [](Match& m) {
        const std::int64_t channels = (*m["x"]->type.dims)[1].value();
        const auto filled = [&](float value) {
          return m.add_floats(Floats(static_cast<std::size_t>(channels), value), {channels});
        };
        return m.build(
            {"InstanceNormalization", {m["x"], filled(1), filled(0)}, {{"epsilon", m.number("epsilon", 0)}}});
      });
}

struct Affine {
  Floats factor;
  Floats shift;
};

Affine affine_of_batch_norm(const Match& m) {
  const float epsilon = batch_norm_params(m.root()).epsilon;
  const Floats mean = m.floats(m["mean"]);
  const Floats variance = m.floats(m["variance"]);
  Affine affine{m.floats(m["scale"]), m.floats(m["bias"])};
  for (std::size_t c = 0; c < affine.factor.size(); ++c) {
    affine.factor[c] /= std::sqrt(variance[c] + epsilon);
    affine.shift[c] -= mean[c] * affine.factor[c];
  }
  return affine;
}

/// A large shift cancels the product, and float16 has too few digits for what is left. Nor may a factor be
/// subnormal.
bool suits_float16(const Affine& affine) {
  constexpr float kLargestShift = 8;
  return std::ranges::all_of(affine.shift, [](float shift) { return std::fabs(shift) <= kLargestShift; }) &&
         std::ranges::all_of(affine.factor, [](float factor) {
           return factor == 0 || (std::fabs(factor) >= 0x1p-14F && std::fabs(factor) <= 0x1p15F);
         });
}

// As a product and a sum it follows a change of layout, and folds into a convolution, by the general rules.
void add_batch_norm(RewritePass& rules) {
  rules.add(
      op("BatchNormalization",
         {any("x"), constant("scale"), constant("bias"), constant("mean"), constant("variance")}),
      [](const Match& m) {
        const auto is_fused = [&](const Edge* input) { return is_fused_type(input->type.dtype, m.root()); };
        return batch_norm_params(m.root()).is_plain() && std::ranges::all_of(m.root().inputs, is_fused) &&
               m.result().dims && m.result().dims->size() >= 2 &&
               (*m["x"]->type.dims)[1].is(m["scale"]->weight->shape.element_count()) &&
               (m.result().dtype != DataType::Float16 || suits_float16(affine_of_batch_norm(m)));
      },
      [](Match& m) {
        const auto [factor, shift] = affine_of_batch_norm(m);
        Ints shape(m.result().dims->size() - 1, 1);
        shape[0] = std::ssize(factor);
        return m.build(
            {"Add", {m.add({"Mul", {m["x"], m.add_floats(factor, shape)}}), m.add_floats(shift, shape)}});
      });
}

}  // namespace

std::shared_ptr<const Pass> fuse_normalizations() {
  auto rules = std::make_shared<RewritePass>("fuse_normalizations");
  add_layer_norm(*rules);
  add_rms_norm(*rules);
  add_group_norm(*rules);
  add_batch_norm(*rules);
  return rules;
}

}  // namespace ferrule::detail
