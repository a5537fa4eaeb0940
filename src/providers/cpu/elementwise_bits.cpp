// The operators on the bits of integers.
#include <limits>
#include <type_traits>

#include "providers/cpu/elementwise.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Whether a shift leaves any bit in the type. One by a negative amount leaves none.
template <typename T>
constexpr bool is_within_width(T amount) {
  using Bits = std::make_unsigned_t<T>;
  return static_cast<Bits>(amount) < std::numeric_limits<Bits>::digits;
}

constexpr auto shift_left = []<typename T>(T x, T amount) {
  return static_cast<T>(is_within_width(amount) ? scalar::wrapping(x) << amount : 0);
};

constexpr auto shift_right = []<typename T>(T x, T amount) {
  if (is_within_width(amount)) return static_cast<T>(x >> amount);
  return static_cast<T>(x >= T{0} ? 0 : -1);
};

LoopChoice shift_loops() {
  return [left = by_type(binary_loops(kIntegers, shift_left)),
          right = by_type(binary_loops(kIntegers, shift_right))](const Node& node) {
    return node.attributes.get_string("direction", "") == "LEFT" ? left(node) : right(node);
  };
}

}  // namespace

void add_bitwise_kernels(KernelRegistry& registry) {
  add_loop_kernel(registry, "BitwiseAnd", 18, binary_loops(kIntegers, std::bit_and{}));
  add_loop_kernel(registry, "BitwiseOr", 18, binary_loops(kIntegers, std::bit_or{}));
  add_loop_kernel(registry, "BitwiseXor", 18, binary_loops(kIntegers, std::bit_xor{}));
  add_loop_kernel(registry, "BitwiseNot", 18, unary_loops(kIntegers, std::bit_not{}));
  add_loop_kernel(registry, "BitShift", 11, shift_loops());
}

}  // namespace ferrule::detail::cpu
