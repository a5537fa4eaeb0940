#include "providers/cuda/elementwise.hpp"

#include <algorithm>

#include "base/tensor_access.hpp"
#include "ops/normalization.hpp"
#include "providers/cuda/kernels.hpp"

namespace ferrule::detail::cuda {
namespace {

enum Domain : std::uint8_t { kFloats = 1, kIntegers = 2, kBoth = kFloats | kIntegers };

struct Row {
  std::string_view type;
  Function function;
  Domain domain = kFloats;
};

using enum Function;
constexpr auto kRows = std::to_array<Row>({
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

const Row* row_of(const Node& node) {
  const auto* row =
      std::ranges::find_if(kRows, [&](const Row& candidate) { return node.is(candidate.type); });
  return row != kRows.end() ? row : nullptr;
}

Operations chain_operations(const Attributes& attributes) {
  const Ints& functions = attributes.required<Ints>("functions");
  const Ints& reversed = attributes.required<Ints>("reversed");
  const Floats& coefficients = attributes.required<Floats>("coefficients");
  Operations operations;
  for (std::size_t i = 0; i < functions.size(); ++i)
    operations.push_back({static_cast<Function>(functions[i]), reversed[i] != 0, coefficients[2 * i],
                          coefficients[2 * i + 1]});
  return operations;
}

/// A bound that is an input takes the place of the default one.
Operations clip_operations(const Node& node) {
  const auto [low, high] = coefficients_of(node);
  const bool has_low = node.input(1) != nullptr;
  const bool has_high = node.input(2) != nullptr;
  Operations operations = {{Clip, false, has_low ? -INFINITY : low, has_high ? INFINITY : high}};
  if (has_low) operations.push_back({Max});
  if (has_high) operations.push_back({Min});
  return operations;
}

std::optional<std::string> check_types(const Node& node) {
  const auto decline = [&](DataType type) { return not_implemented(node, fmt::format("for {}", type)); };
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const Edge* edge : *edges) {
      if (edge != nullptr && !element_of(edge->type.dtype)) return decline(edge->type.dtype);
    }
  }
  if (node.inputs.size() > kMaxOperands)
    return not_implemented(node, fmt::format("for more than {} inputs", kMaxOperands));
  const DataType type = node.inputs[node.is("Where") ? 1 : 0]->type.dtype;
  const Row* row = row_of(node);
  const Domain domain = row != nullptr ? row->domain : kFloats;
  if ((domain & (is_floating_point(type) ? kFloats : kIntegers)) == 0) return decline(type);
  return std::nullopt;
}

void write_elementwise(Plan& plan) {
  std::vector<Operand> operands;
  for (std::size_t i = 0; i < plan.context().input_count(); ++i) {
    if (plan.input(i)) operands.push_back(input_operand(plan, i));
  }
  plan_elementwise(plan, operands, operations_of(plan.node()).value(), result_operand(plan));
}

std::optional<std::string> check_batch_norm(const Node& node) {
  if (!batch_norm_params(node).is_plain())
    return not_implemented(node, "in training mode, or with spatial=0");
  return check_types(node);
}

void write_batch_norm(Plan& plan) {
  Ints per_channel(std::max<std::size_t>(plan.shape(0).rank(), 2) - 1, 1);
  per_channel[0] = plan.shape(1)[0];
  std::vector<Operand> operands = {input_operand(plan, 0)};
  for (const std::size_t input : {3, 4, 1, 2})
    operands.push_back({plan.input(input), plan.dtype(input), per_channel});
  plan_elementwise(plan, operands,
                   {{Sub}, {DivideByRoot, false, batch_norm_params(plan.node()).epsilon}, {Mul}, {Add}},
                   result_operand(plan));
}

void write_range(Plan& plan) {
  const DataType type = plan.dtype();
  Ramp args{.grid = {to_index(plan.result().element_count())}, .type = element_of(type).value()};
  if (type == DataType::Float32) {
    args.float_start = *plan.value(0)->data<float>();
    args.float_delta = *plan.value(2)->data<float>();
  } else {
    args.start = to_int64s(*plan.value(0))[0];
    args.delta = to_int64s(*plan.value(2))[0];
  }
  plan.launch(args,
              [result = plan.output()](Ramp& bound, const Addresses& at) { bound.result = at(result); });
}

}  // namespace

void plan_elementwise(Plan& plan, std::span<const Operand> operands, const Operations& operations,
                      const Operand& result) {
  Elementwise args{.result_type = element_of(result.type).value(),
                   .operand_count = static_cast<Index>(operands.size()),
                   .operation_count = static_cast<Index>(operations.size()),
                   .is_integer = true,
                   .is_vectorized = result.type == DataType::Float32 || result.type == DataType::Float16};
  std::ranges::copy(operations, args.operations);
  std::array<Place, kMaxOperands> places;
  std::vector<Ints> strides;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    places[k] = operands[k].place;
    strides.push_back(broadcast_strides(operands[k].shape, result.shape.rank()));
    args.types[k] = element_of(operands[k].type).value();
    args.is_integer &= !is_floating_point(operands[k].type);
    args.is_vectorized &= operands[k].type == result.type;
  }
  Axes axes = merged_axes(result.shape, strides);
  args.is_vectorized &= axes.back().size % kVector == 0;
  if (args.is_vectorized) {
    axes.back().size /= kVector;
    for (std::int64_t& stride : axes.back().strides) stride *= kVector;
  }
  args.grid.items = to_index(count_of(axes));
  args.walk = walk_of<kMaxOperands>(axes);
  plan.launch(args, [places, target = result.place](Elementwise& bound, const Addresses& at) {
    std::ranges::transform(places, bound.operands, at);
    bound.result = at(target);
  });
}

Operation operation_of(const Activation& activation) {
  // In the order of `ActivationKind`.
  constexpr std::array kFunctions = {Identity, Clip,  LeakyRelu, HardSigmoid, HardSwish,
                                     Sigmoid,  Swish, Gelu,      GeluTanh,    Tanh};
  return {kFunctions[static_cast<std::size_t>(activation.kind)], false, activation.alpha, activation.beta};
}

std::optional<Operations> operations_of(const Node& node) {
  if (node.is("ElementwiseChain", kFerruleDomain)) return chain_operations(node.attributes);
  const Row* row = row_of(node);
  if (row == nullptr) return std::nullopt;
  if (node.is("Clip")) return clip_operations(node);
  const auto [alpha, beta] = coefficients_of(node);
  const Function function = row->function == Gelu && uses_tanh_approximation(node) ? GeluTanh : row->function;
  const bool is_binary = function >= Add && function != Where;
  return Operations(is_binary ? node.inputs.size() - 1 : 1, {function, false, alpha, beta});
}

Attributes to_attributes(const Operations& operations) {
  Ints functions;
  Ints reversed;
  Floats coefficients;
  for (const Operation& operation : operations) {
    functions.push_back(static_cast<std::int64_t>(operation.function));
    reversed.push_back(operation.is_reversed ? 1 : 0);
    coefficients.insert(coefficients.end(), {operation.alpha, operation.beta});
  }
  return {{"functions", functions}, {"reversed", reversed}, {"coefficients", coefficients}};
}

void add_elementwise_kernels(Kernels& kernels) {
  for (const Row& row : kRows) kernels.add(row.type, write_elementwise, check_types);
  kernels.add("ElementwiseChain", write_elementwise, check_types, kFerruleDomain);
  kernels.add("BatchNormalization", write_batch_norm, check_batch_norm);
  kernels.add("Range", write_range, input_types({DataType::Float32, DataType::Int32, DataType::Int64}));
}

}  // namespace ferrule::detail::cuda
