// The operators that make or read bools.
#include <cmath>
#include <functional>
#include <limits>

#include "providers/cpu/cast.hpp"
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

}  // namespace

void add_logic_kernels(KernelRegistry& registry) {
  add_loop_kernel(registry, "Equal", 1, comparison_loops(kNumbers + kBool, std::equal_to{}));
  add_loop_kernel(registry, "Less", 1, comparison_loops(kNumbers, std::less{}));
  add_loop_kernel(registry, "LessOrEqual", 12, comparison_loops(kNumbers, std::less_equal{}));
  add_loop_kernel(registry, "Greater", 1, comparison_loops(kNumbers, std::greater{}));
  add_loop_kernel(registry, "GreaterOrEqual", 12, comparison_loops(kNumbers, std::greater_equal{}));
  add_loop_kernel(registry, "And", 1, binary_loops(kBool, std::bit_and{}));
  add_loop_kernel(registry, "Or", 1, binary_loops(kBool, std::bit_or{}));
  add_loop_kernel(registry, "Xor", 1, binary_loops(kBool, std::bit_xor{}));
  add_loop_kernel(registry, "Not", 1, unary_loops(kBool, std::logical_not{}));
  add_loop_kernel(registry, "IsNaN", 9, float_test_loops([](auto x) { return std::isnan(x); }));
  add_loop_kernel(registry, "IsInf", 10, is_inf_loops());
  registry.add("Where", 9, loop_kernel(where_loop), has_loop(where_loop, 1));
}

}  // namespace ferrule::detail::cpu
