#include "ops/epilogue.hpp"

#include <array>
#include <cmath>

namespace ferrule::detail {
namespace {

// In the order of `ActivationKind`.
constexpr auto kActivationNames =
    std::to_array<std::string_view>({"", "clip", "leaky_relu", "hard_sigmoid", "hard_swish", "sigmoid",
                                     "swish", "gelu", "gelu_tanh", "tanh"});

}  // namespace

Activation activation_attribute(const Attributes& attributes, const std::string& name) {
  const std::int64_t kind = attributes.get_int(name, 0);
  if (kind < 0 || kind >= std::ssize(kActivationNames)) {
    fail(ErrorCode::InvalidModel, "there is no activation number {}", kind);
  }
  return {static_cast<ActivationKind>(kind), attributes.get_float(name + "_alpha", 0),
          attributes.get_float(name + "_beta", 0)};
}

void set_activation_attribute(Attributes& attributes, const std::string& name, const Activation& activation) {
  attributes.set(name, static_cast<std::int64_t>(activation.kind));
  attributes.set(name + "_alpha", activation.alpha);
  attributes.set(name + "_beta", activation.beta);
}

EpilogueParams epilogue_params(const Attributes& attributes) {
  return {activation_attribute(attributes, "activation"), attributes.get_flag("residual_last")};
}

void set_epilogue_params(Attributes& attributes, const EpilogueParams& params) {
  set_activation_attribute(attributes, "activation", params.activation);
  attributes.set("residual_last", std::int64_t{params.residual_last ? 1 : 0});
}

std::string_view to_string(const Activation& activation) {
  if (activation.kind == ActivationKind::Clip && activation.alpha == 0 && activation.beta == INFINITY)
    return "relu";
  return kActivationNames[static_cast<std::size_t>(activation.kind)];
}

void finish_epilogue_rule(ShapeContext& context, Dims product_dims, Dim channels) {
  if (context.has_input(kBiasInput)) {
    const Dims& bias = context.dims(kBiasInput);
    context.require(bias.size() == 1 && may_equal(bias[0], channels), "the bias must have the shape [{}]",
                    channels);
  }
  if (context.has_input(kResidualInput))
    product_dims = broadcast_dims(product_dims, context.dims(kResidualInput));
  context.set_dims(std::move(product_dims));
}

std::string epilogue_suffix(const Node& node) {
  const EpilogueParams params = epilogue_params(node.attributes);
  const std::string_view name = to_string(params.activation);
  const std::string activation = name.empty() ? "" : fmt::format("+{}", name);
  const std::string residual = node.input(kResidualInput) != nullptr ? "+residual" : "";
  return (node.input(kBiasInput) != nullptr ? "+bias" : "") +
         (params.residual_last ? activation + residual : residual + activation);
}

}  // namespace ferrule::detail
