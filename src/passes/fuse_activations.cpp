#include <numbers>

#include "ops/elementwise.hpp"
#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::detail {
namespace {

/// x * gate / 2, grouped in each way that exporters do.
Pattern half_product(const Pattern& x, const Pattern& gate) {
  const Pattern half = scalar(0.5F);
  return (x * gate) * half | (x * half) * gate | x * (gate * half);
}

bool has_activation(const Match& m, std::string_view name, float alpha, float beta) {
  const std::optional<Activation> activation = activation_of(m.node(name), m.weights());
  return is_float(m) && activation && activation->alpha == alpha && activation->beta == beta;
}

}  // namespace

std::shared_ptr<const Pass> fuse_activations() {
  auto rules = std::make_shared<RewritePass>("fuse_activations");
  constexpr float kRoot2 = std::numbers::sqrt2_v<float>;
  const Pattern x = any("x");
  const Pattern one = scalar(1);

  const Pattern erf = op("Erf", {x / scalar(kRoot2) | x * scalar(1 / kRoot2)});
  rules->add(half_product(x, erf + one), is_float, [](Match& m) { return m.build({"Gelu", {m["x"]}}); });

  const Pattern cube = op("Pow", {x, scalar(3)}) | (x * x) * x;
  const Pattern tanh =
      op("Tanh", {(x + cube * scalar(0.044715F)) * scalar(kRoot2 * std::numbers::inv_sqrtpi_v<float>)});
  rules->add(half_product(x, tanh + one), is_float,
             [](Match& m) { return m.build({"Gelu", {m["x"]}, {{"approximate", "tanh"}}}); });

  rules->add(x * op("Sigmoid", {x * scalar("alpha") | x}), is_float,
             [](Match& m) { return m.build({"Swish", {m["x"]}, {{"alpha", m.number("alpha", 1)}}}); });

  const auto build_hard_swish = [](Match& m) { return m.build({"HardSwish", {m["x"]}}); };
  rules->add(
      x * op("HardSigmoid", {x}).named("gate"),
      [](const Match& m) { return has_activation(m, "gate", 1.0F / 6, 0.5F); }, build_hard_swish);
  const Pattern ramp = op("Clip", {x + scalar(3)}).named("gate");
  rules->add((x * ramp) / scalar(6) | x * (ramp / scalar(6)),
             [](const Match& m) { return has_activation(m, "gate", 0, 6); }, build_hard_swish);
  return rules;
}

}  // namespace ferrule::detail
