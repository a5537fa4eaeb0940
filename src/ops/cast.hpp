#pragma once

#include <cstdint>
#include <string_view>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Which of its two neighbouring powers of two a value becomes. The nearest of a tie is the upper one.
enum class PowerRounding : std::uint8_t { Up, Down, Nearest };

/// How a value becomes an 8-bit float. Other types have no choices.
struct Float8Rounding {
  /// What is out of range gives the end of the range. Otherwise it gives infinity, or NaN if there is none.
  bool saturate = true;
  /// Before opset 24, an infinity gives NaN in the two FNUZ types even when it should saturate.
  bool fnuz_infinity_is_nan = false;
  /// For float8_e8m0fnu.
  PowerRounding powers = PowerRounding::Up;
};

/// Of Cast, CastLike and QuantizeLinear.
Float8Rounding float8_rounding(const Node& node);

/// The element type whose number is in an attribute. If that is absent or 0, it is `fallback`.
DataType type_attribute(const Attributes& attributes, std::string_view name, DataType fallback);

}  // namespace ferrule::detail
