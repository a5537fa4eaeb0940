#include "runtime/sequence.hpp"

#include <algorithm>

#include "base/memory_ledger.hpp"
#include "base/slices.hpp"
#include "base/tensor_access.hpp"
#include "ir/shape_context.hpp"

namespace ferrule::detail {
namespace {

const Value& argument(const KernelContext& context) { return *context.input_values()[0]; }
Value& result(const KernelContext& context) { return *context.output_values()[0]; }

/// The position in an input, counted from the front; `last` if the input is omitted.
std::int64_t position(const KernelContext& context, std::size_t input, std::int64_t last) {
  const std::int64_t length = std::ssize(argument(context).items());
  const Ints given = context.has_input(input) ? to_int64s(context.input(input)) : Ints{last};
  if (given.size() != 1) fail(ErrorCode::InvalidArgument, "the position must be one number");
  if (given[0] < -length || given[0] > last || last < 0)
    fail(ErrorCode::InvalidArgument, "position {} is out of range for a sequence of {} items", given[0],
         length);
  return given[0] < 0 ? given[0] + length : given[0];
}

void run_construct(const KernelContext& context) {
  std::vector<Value> items;
  for (const Value* input : context.input_values()) items.push_back(retained(*input));
  result(context) = Value::sequence(std::move(items));
}

void run_insert(const KernelContext& context) {
  const auto items = argument(context).items();
  const auto place = items.begin() + position(context, 2, std::ssize(items));
  std::vector<Value> longer;
  longer.reserve(items.size() + 1);
  longer.assign(items.begin(), place);
  longer.emplace_back(context.input(1).clone());
  longer.insert(longer.end(), place, items.end());
  result(context) = Value::sequence(std::move(longer));
}

void run_erase(const KernelContext& context) {
  const auto items = argument(context).items();
  std::vector<Value> shorter(items.begin(), items.end());
  shorter.erase(shorter.begin() + position(context, 1, std::ssize(items) - 1));
  result(context) = Value::sequence(std::move(shorter));
}

void run_at(const KernelContext& context) {
  const auto items = argument(context).items();
  result(context) = items.begin()[position(context, 1, std::ssize(items) - 1)];
}

void run_length(const KernelContext& context) {
  result(context) = Tensor::from(Ints{std::ssize(argument(context).items())}, {});
}

/// A scalar is the size of all parts but the last, and a vector lists the sizes.
Ints part_sizes(const Tensor& split, std::int64_t total) {
  Ints sizes = to_int64s(split);
  if (split.shape().rank() == 0) {
    const std::int64_t size = sizes[0];
    if (size <= 0) fail(ErrorCode::InvalidArgument, "split is {}, but must be positive", size);
    MemoryLedger::require_room_for_tensors(total / size);
    sizes.assign(static_cast<std::size_t>(total / size), size);
    if (total % size != 0) sizes.push_back(total % size);
  }
  std::int64_t left = total;
  for (const std::int64_t size : sizes) left = size < 0 || size > left ? -1 : left - size;
  if (left != 0 || split.shape().rank() > 1)
    fail(ErrorCode::InvalidArgument, "split must list sizes that add up to {}", total);
  return sizes;
}

void run_split(const KernelContext& context) {
  const Tensor& x = context.input(0);
  const std::size_t axis = ShapeContext::axis(context.attributes().get_int("axis", 0), x.shape().rank());
  const Tensor split = context.has_input(1) ? context.input(1) : Tensor::from(Ints{1}, {});
  // The standard ignores keepdims beside a split, but PyTorch writes unbind with keepdims=0 and a split of 1.
  const bool keeps_axis =
      context.attributes().get_flag("keepdims", true) || split.shape().rank() > 0 || to_int64s(split)[0] != 1;
  std::vector<Value> parts;
  std::int64_t first = 0;
  for (const std::int64_t size : part_sizes(split, x.shape()[axis])) {
    parts.emplace_back(keeps_axis ? slice(x, axis, first, size) : pick(x, axis, first));
    first += size;
  }
  result(context) = Value::sequence(std::move(parts));
}

void run_concat(const KernelContext& context) {
  const auto parts = argument(context).items();
  if (parts.empty()) fail(ErrorCode::InvalidArgument, "the sequence is empty, so the result has no shape");
  const auto axis = context.attributes().required<std::int64_t>("axis");
  const std::size_t rank = parts.front().tensor().shape().rank();
  result(context) = context.attributes().get_flag("new_axis")
                        ? stack(parts, ShapeContext::axis(axis, rank + 1))
                        : concatenate(parts, ShapeContext::axis(axis, rank));
}

void run_optional(const KernelContext& context) {
  result(context) = context.has_input(0) ? Value::optional(retained(argument(context))) : Value::none();
}

bool has_element(const KernelContext& context) {
  return context.has_input(0) &&
         (argument(context).kind() != ValueKind::Optional || !argument(context).items().empty());
}

void run_has_element(const KernelContext& context) {
  result(context) = Tensor::from(std::vector{has_element(context)}, {});
}

void run_get_element(const KernelContext& context) {
  if (!has_element(context)) fail(ErrorCode::InvalidArgument, "the optional is empty");
  const Value& value = argument(context);
  result(context) = value.kind() == ValueKind::Optional ? value.items().front() : retained(value);
}

}  // namespace

void add_sequence_kernels(KernelRegistry& registry) {
  registry.add("SequenceEmpty", 11, dynamic_kernel(run_construct));
  registry.add("SequenceConstruct", 11, dynamic_kernel(run_construct));
  registry.add("SequenceInsert", 11, dynamic_kernel(run_insert));
  registry.add("SequenceErase", 11, dynamic_kernel(run_erase));
  registry.add("SequenceAt", 11, dynamic_kernel(run_at));
  registry.add("SequenceLength", 11, dynamic_kernel(run_length));
  registry.add("SplitToSequence", 11, dynamic_kernel(run_split));
  registry.add("ConcatFromSequence", 11, dynamic_kernel(run_concat));
  registry.add("Optional", 15, dynamic_kernel(run_optional));
  registry.add("OptionalHasElement", 15, dynamic_kernel(run_has_element));
  registry.add("OptionalGetElement", 15, dynamic_kernel(run_get_element));
}

}  // namespace ferrule::detail
