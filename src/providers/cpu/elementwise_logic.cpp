// The operators that make or read bools.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "providers/cpu/cast.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/elementwise.hpp"

namespace ferrule::detail::cpu {
namespace {

template <typename... T, typename Formula>
InnerLoops comparison_loops(TypeList<T...> /*types*/, Formula formula) {
  return {plain_loop<bool, T, T>(formula)...};
}

template <typename Formula>
InnerLoops float_test_loops(Formula formula) {
  return {plain_loop<bool, float>(formula), plain_loop<bool, double>(formula)};
}

/// The coefficients are the two values to look for. Nothing equals the NaN that stands for an unwanted one.
LoopChoice is_inf_loops() {
  const auto is_either = [](auto x, Coefficients c) { return (x == c.alpha) | (x == c.beta); };
  return [choice = by_type(float_test_loops(is_either))](const Node& node) {
    using Limits = std::numeric_limits<float>;
    const auto infinity_if = [&](std::string_view attribute) {
      return node.attributes.get_flag(attribute, true) ? Limits::infinity() : Limits::quiet_NaN();
    };
    std::optional<InnerLoop> loop = choice(node);
    if (loop) loop->coefficients = {-infinity_if("detect_negative"), infinity_if("detect_positive")};
    return loop;
  };
}

/// Where only moves elements, so all types of one width share a loop.
std::optional<InnerLoop> where_loop(const Node& node) {
  const DataType type = node.input(1)->type.dtype;
  if (!is_convertible(type)) return std::nullopt;
  InnerLoop loop = dispatch_width(byte_width(type), []<typename T>(T) {
    return plain_loop<T, bool, T, T>([](std::uint8_t condition, T a, T b) { return condition != 0 ? a : b; });
  });
  loop.inputs = {DataType::Bool, type, type};
  loop.output = type;
  return loop;
}

// Strings and complex numbers do not fit the tiles of a `BroadcastLoop`, so they are read in place.
void prepare_unstaged(KernelContext& context) {
  const Shape& shape = context.output().shape();
  std::array<Strides, kMaxLoopInputs> strides{};
  for (std::size_t i = 0; i < context.input_count(); ++i) {
    strides[i] = broadcast_strides(context.input(i).shape(), shape);
  }
  context.set_plan(StridedLoop(shape, {strides[0], strides[1], strides[2]}));
}

/// Calls `body(position, offsets)` for each element of the output, with its offset in each input.
template <typename Body>
void for_each_element(const KernelContext& context, const Body& body) {
  const auto& loop = context.plan<StridedLoop>();
  const auto visit_run = [&](std::int64_t first, StridedLoop::Offsets at, std::int64_t length) {
    for (std::int64_t position = first; position < first + length; ++position) {
      body(position, at);
      std::ranges::transform(at, loop.run_steps(), at.begin(), std::plus());
    }
  };
  context.threads().for_ranges(loop.count(), kMaxLoopInputs, [&](std::int64_t begin, std::int64_t end) {
    loop.for_each_run(begin, end, visit_run);
  });
}

void run_equal_strings(const KernelContext& context) {
  const auto* a = context.input(0).data<std::string>();
  const auto* b = context.input(1).data<std::string>();
  bool* y = context.output().data<bool>();
  for_each_element(context,
                   [=](std::int64_t i, const StridedLoop::Offsets& at) { y[i] = a[at[0]] == b[at[1]]; });
}

void run_unstaged_where(const KernelContext& context) {
  const auto* condition = elements_as<std::uint8_t>(context.input(0));
  dispatch_movable(context.output().dtype(), [&]<typename T>(const T&) {
    if constexpr (!std::is_integral_v<T>) {
      const T* a = elements_as<T>(context.input(1));
      const T* b = elements_as<T>(context.input(2));
      T* y = elements_as<T>(context.output());
      for_each_element(context, [=](std::int64_t i, const StridedLoop::Offsets& at) {
        y[i] = condition[at[0]] != 0 ? a[at[1]] : b[at[2]];
      });
    }
  });
}

/// Adds a `loop_kernel`, which leaves to `run` the nodes whose second input has one of the `types`.
void add_with_unstaged(KernelRegistry& registry, std::string_view type, std::int64_t since,
                       const LoopChoice& choice, std::vector<DataType> types, RunFunction run) {
  const KernelCheck unstaged = input_types(std::move(types), 1);
  const auto create = [choice, run](KernelSetup& setup) {
    return (choice(setup.node()) ? loop_kernel(choice) : plain_kernel(run, prepare_unstaged))(setup);
  };
  registry.add(type, since, create,
               [choice, unstaged](const Node& node) { return choice(node) ? std::nullopt : unstaged(node); });
}

}  // namespace

void add_logic_kernels(KernelRegistry& registry) {
  add_with_unstaged(registry, "Equal", 7, by_type(comparison_loops(kNumbers + kBool, std::equal_to{})),
                    {DataType::String}, run_equal_strings);
  add_loop_kernel(registry, "Less", 7, comparison_loops(kNumbers, std::less{}));
  add_loop_kernel(registry, "LessOrEqual", 12, comparison_loops(kNumbers, std::less_equal{}));
  add_loop_kernel(registry, "Greater", 7, comparison_loops(kNumbers, std::greater{}));
  add_loop_kernel(registry, "GreaterOrEqual", 12, comparison_loops(kNumbers, std::greater_equal{}));
  add_loop_kernel(registry, "And", 7, binary_loops(kBool, std::bit_and{}));
  add_loop_kernel(registry, "Or", 7, binary_loops(kBool, std::bit_or{}));
  add_loop_kernel(registry, "Xor", 7, binary_loops(kBool, std::bit_xor{}));
  add_loop_kernel(registry, "Not", 1, unary_loops(kBool, std::logical_not{}));
  add_loop_kernel(registry, "IsNaN", 9, float_test_loops([](auto x) { return std::isnan(x); }));
  add_loop_kernel(registry, "IsInf", 10, is_inf_loops());
  add_with_unstaged(registry, "Where", 9, where_loop,
                    {DataType::String, DataType::Complex64, DataType::Complex128}, run_unstaged_where);
}

}  // namespace ferrule::detail::cpu
