// What Resize and GridSample share: the types that samples are mixed in.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <type_traits>

#include "ops/interpolation.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {

inline constexpr auto kMixedTypes = kNumbers + kBool;

/// The type that elements of `T` are mixed in. It holds each of them exactly.
template <typename T>
using MixedAs = std::conditional_t<
    std::floating_point<T>, T,
    std::conditional_t<sizeof(T) == 1, float, std::conditional_t<sizeof(T) == 8, long double, double>>>;

/// Converts as Cast does.
template <typename T>
T from_mixed(MixedAs<T> value) {
  if constexpr (std::integral<T> && !std::same_as<T, bool>) {
    return scalar::saturate<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

/// A complex number is mixed as two real ones. Any other type is its own only part.
struct ElementParts {
  explicit ElementParts(DataType whole)
      : type(whole == DataType::Complex64    ? DataType::Float32
             : whole == DataType::Complex128 ? DataType::Float64
                                             : whole),
        count(type == whole ? 1 : 2) {}

  DataType type;
  std::int64_t count;
};

/// Declines the types that go through a wider one: narrow floats, unless they are only copied, and the
/// integers narrower than a byte.
inline std::optional<std::string> check_sampled_type(const Node& node, Interpolation mode) {
  const DataType type = node.inputs[0]->type.dtype;
  const std::size_t least_bits = !is_floating_point(type) ? 8 : mode == Interpolation::Nearest ? 16 : 32;
  if (type == DataType::String || bit_width(type) >= least_bits) return std::nullopt;
  return fmt::format("{} is not implemented for {}", node.op_type, type);
}

}  // namespace ferrule::detail::cpu
