#include "ops/element_operations.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace ferrule::detail {
namespace {

using enum ElementFunction;
using enum ElementwiseRow::Domain;

constexpr auto kRows = std::to_array<ElementwiseRow>({
    {"Abs", Abs, kBoth},
    {"Neg", Neg, kBoth},
    {"Not", Not, kIntegers},
    {"Sign", Sign, kBoth},
    {"Floor", Floor},
    {"Ceil", Ceil},
    {"Round", Round},
    {"Sqrt", Sqrt},
    {"Reciprocal", Reciprocal},
    {"Exp", Exp},
    {"Log", Log},
    {"Sin", Sin},
    {"Cos", Cos},
    {"Erf", Erf},
    {"Tanh", Tanh},
    {"Sigmoid", Sigmoid},
    {"Softplus", Softplus},
    {"Relu", Clip},
    {"Clip", Clip},
    {"LeakyRelu", LeakyRelu},
    {"Elu", Elu},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", HardSwish},
    {"Swish", Swish},
    {"Gelu", Gelu},
    {"IsNaN", IsNaN},
    {"Cast", Identity, kBoth},
    {"Add", Add, kBoth},
    {"Sum", Add},
    {"Sub", Sub, kBoth},
    {"Mul", Mul, kBoth},
    {"Div", Div, kBoth},
    {"Pow", Pow},
    {"Max", Max, kBoth},
    {"Min", Min, kBoth},
    {"PRelu", PRelu},
    {"Equal", Equal, kBoth},
    {"Less", Less, kBoth},
    {"LessOrEqual", LessOrEqual, kBoth},
    {"Greater", Greater, kBoth},
    {"GreaterOrEqual", GreaterOrEqual, kBoth},
    {"And", Min, kIntegers},
    {"Or", Max, kIntegers},
    {"Xor", Xor, kIntegers},
    {"Where", Where, kBoth},
});

const ElementwiseRow* row_of(const Node& node) {
  const auto* row =
      std::ranges::find_if(kRows, [&](const ElementwiseRow& candidate) { return node.is(candidate.type); });
  return row != kRows.end() ? row : nullptr;
}

ElementOperations chain_operations(const Attributes& attributes) {
  const Ints& functions = attributes.required<Ints>("functions");
  const Ints& reversed = attributes.required<Ints>("reversed");
  const Floats& coefficients = attributes.required<Floats>("coefficients");
  ElementOperations operations;
  for (std::size_t i = 0; i < functions.size(); ++i)
    operations.push_back({static_cast<ElementFunction>(functions[i]), reversed[i] != 0, coefficients[2 * i],
                          coefficients[2 * i + 1]});
  return operations;
}

/// A bound that is an input takes the place of the default one.
ElementOperations clip_operations(const Node& node) {
  const auto [low, high] = coefficients_of(node);
  const bool has_low = node.input(1) != nullptr;
  const bool has_high = node.input(2) != nullptr;
  ElementOperations operations = {{Clip, false, has_low ? -INFINITY : low, has_high ? INFINITY : high}};
  if (has_low) operations.push_back({Max});
  if (has_high) operations.push_back({Min});
  return operations;
}

}  // namespace

std::span<const ElementwiseRow> elementwise_rows() { return kRows; }

bool has_operations_for(const Node& node, DataType type) {
  const ElementwiseRow* row = row_of(node);
  return ((row != nullptr ? row->domain : kFloats) & (is_floating_point(type) ? kFloats : kIntegers)) != 0;
}

ElementOperation operation_of(const Activation& activation) {
  // In the order of `ActivationKind`.
  constexpr std::array kFunctions = {Identity, Clip,  LeakyRelu, HardSigmoid, HardSwish,
                                     Sigmoid,  Swish, Gelu,      GeluTanh,    Tanh};
  return {kFunctions[static_cast<std::size_t>(activation.kind)], false, activation.alpha, activation.beta};
}

std::optional<ElementOperations> operations_of(const Node& node) {
  if (node.is("ElementwiseChain", kFerruleDomain)) return chain_operations(node.attributes);
  const ElementwiseRow* row = row_of(node);
  if (row == nullptr) return std::nullopt;
  if (node.is("Clip")) return clip_operations(node);
  const auto [alpha, beta] = coefficients_of(node);
  const ElementFunction function =
      row->function == Gelu && uses_tanh_approximation(node) ? GeluTanh : row->function;
  const bool is_binary = function >= Add && function != Where;
  return ElementOperations(is_binary ? node.inputs.size() - 1 : 1, {function, false, alpha, beta});
}

Attributes to_attributes(const ElementOperations& operations) {
  Ints functions;
  Ints reversed;
  Floats coefficients;
  for (const ElementOperation& operation : operations) {
    functions.push_back(static_cast<std::int64_t>(operation.function));
    reversed.push_back(operation.is_reversed ? 1 : 0);
    coefficients.insert(coefficients.end(), {operation.alpha, operation.beta});
  }
  return {{"functions", functions}, {"reversed", reversed}, {"coefficients", coefficients}};
}

}  // namespace ferrule::detail
