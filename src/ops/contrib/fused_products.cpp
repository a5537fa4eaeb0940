// Products that ONNX Runtime has fused with their neighbours. They are taken apart, and each provider fuses
// what it can. This FusedConv is not the one of Ferrule's own domain.
#include <algorithm>
#include <array>
#include <utility>

#include "ops/contrib/input_checks.hpp"
#include "ops/contrib/layers.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/permutation.hpp"

namespace ferrule::detail {
namespace {

/// The last opset in which Gemm takes only matrices, as FusedGemm does.
constexpr std::int64_t kMatrixGemmOpset = 28;

/// An activation and its parameters, in the order in which `activation_params` lists them.
struct NamedActivation {
  std::string_view type;
  std::array<std::string_view, 2> parameters{};

  std::size_t parameter_count() const {
    return parameters.size() - static_cast<std::size_t>(std::ranges::count(parameters, ""));
  }
};

constexpr auto kActivations = std::to_array<NamedActivation>({
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
});

const NamedActivation* find_activation(std::string_view type) {
  const auto found = std::ranges::find(kActivations, type, &NamedActivation::type);
  return found != kActivations.end() ? &*found : nullptr;
}

/// Null if the node has none.
const NamedActivation* activation_of(const Expansion& e) {
  return find_activation(e.attributes().get_string("activation", ""));
}

Term activated(Term x, const NamedActivation* activation, const Attributes& parameters) {
  if (activation == nullptr) return x;
  const std::string_view type = activation->type;
  const auto number = [&](std::string_view name) { return x.scalar(parameters.required<float>(name)); };
  if (type == "Clip") return x.op(type, {number("min"), number("max")});
  if (type == "ScaledTanh" || type == "ParametricSoftplus") {
    const Term inner = (x * number("beta")).op(type == "ScaledTanh" ? "Tanh" : "Softplus");
    return inner * number("alpha");
  }
  return x.op(type, {}, parameters);
}

void expand_fused_conv(Expansion& e) {
  const NamedActivation* activation = activation_of(e);
  const auto* given = e.attributes().find<Floats>("activation_params");
  const std::size_t count = given != nullptr ? given->size() : 0;
  const std::size_t wanted = activation != nullptr ? activation->parameter_count() : 0;
  e.require(count == wanted, "'activation_params' must have {} values for this activation, not {}", wanted,
            count);
  Attributes parameters;
  for (std::size_t i = 0; i < count; ++i) parameters.set(activation->parameters[i], (*given)[i]);

  Attributes attributes = e.attributes();
  attributes.erase("activation");
  attributes.erase("activation_params");
  Term y = e.op("Conv", {e.input(0), e.input(1), e.input(2)}, std::move(attributes));
  if (const Term residual = e.input(3)) {
    if (y.type().dims) check_shape("Z", residual, y.dims());
    y = y + residual;
  }
  e.set_output(activated(y, activation, parameters));
}

void expand_fused_gemm(Expansion& e) {
  const NamedActivation* activation = activation_of(e);
  Attributes attributes = e.attributes();
  attributes.erase("activation");
  Attributes parameters;
  for (const std::string_view name : {"alpha", "beta", "gamma"}) {
    const std::string attribute = fmt::format("activation_{}", name);
    const auto* value = e.attributes().find<float>(attribute);
    if (value == nullptr) continue;
    e.require(activation != nullptr && std::ranges::count(activation->parameters, name) > 0,
              "this activation does not take '{}'", attribute);
    parameters.set(name, *value);
    attributes.erase(attribute);
  }
  NodeSpec gemm{.op_type = "Gemm",
                .inputs = {e.input(0).edge(), e.input(1).edge(), e.input(2).edge()},
                .attributes = std::move(attributes),
                .opset = kMatrixGemmOpset};
  e.set_output(activated(e.add(std::move(gemm), 1).front(), activation, parameters));
}

/// With `moves_batch`, the matrices' first axis is stored ahead of the batch. A vector has no transpose.
Term arranged(const Expansion& e, Term x, std::string_view transposes, std::string_view moves_batch) {
  if (!e.attributes().get_flag(transposes) && !e.attributes().get_flag(moves_batch)) return x;
  Ints perm = identity_permutation(x.dims().size());
  if (e.attributes().get_flag(moves_batch)) {
    e.require(x.rank() >= 3, "'{}' needs 3 dimensions or more, not {}", moves_batch, x.rank());
    std::rotate(perm.begin(), perm.begin() + 1, perm.end() - 1);
  }
  if (x.rank() < 2) return x;
  if (e.attributes().get_flag(transposes)) std::swap(perm[perm.size() - 2], perm.back());
  return x.transpose(std::move(perm));
}

void expand_fused_matmul(Expansion& e) {
  const Term a = arranged(e, e.input(0), "transA", "transBatchA");
  const Term product = a.op("MatMul", {arranged(e, e.input(1), "transB", "transBatchB")});
  const float alpha = e.attributes().get_float("alpha", 1);
  e.set_output(alpha == 1 ? product : product * alpha);
}

}  // namespace

bool is_fused_activation(std::string_view type) { return find_activation(type) != nullptr; }

void add_contrib_products(OperatorTable& table) {
  table.add({.type = "FusedConv",
             .inputs = {2, 4},
             .attributes = "activation activation_params auto_pad dilations group kernel_shape pads strides",
             .domain = kMicrosoftDomain,
             .expand = expand_fused_conv});
  table.add(
      {.type = "FusedGemm",
       .inputs = {2, 3},
       .attributes = "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
       .domain = kMicrosoftDomain,
       .expand = expand_fused_gemm});
  table.add({.type = "FusedMatMul",
             .inputs = {2},
             .attributes = "alpha transA transB transBatchA transBatchB",
             .domain = kMicrosoftDomain,
             .expand = expand_fused_matmul});
}

}  // namespace ferrule::detail
