#include "runtime/gpu/elementwise.hpp"

#include <algorithm>

#include "base/tensor_access.hpp"
#include "providers/cuda/kernels.hpp"

namespace ferrule::detail::cuda {
namespace {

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
  return has_operations_for(node, type) ? std::nullopt : std::optional(decline(type));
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

void Plan::elementwise(std::span<const Operand> operands, const ElementOperations& operations,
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
  launch(args, [places, target = result.place](Elementwise& bound, const Addresses& at) {
    std::ranges::transform(places, bound.operands, at);
    bound.result = at(target);
  });
}

void add_elementwise_kernels(Kernels& kernels) {
  for (const ElementwiseRow& row : elementwise_rows()) kernels.add(row.type, write_elementwise, check_types);
  kernels.add("ElementwiseChain", write_elementwise, check_types, kFerruleDomain);
  kernels.add("BatchNormalization", write_batch_norm, both(check_batch_norm, check_types));
  kernels.add("Range", write_range, input_types({DataType::Float32, DataType::Int32, DataType::Int64}));
}

}  // namespace ferrule::detail::cuda
