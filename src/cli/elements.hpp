// Single elements of a tensor of any type.
#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <variant>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// Wide enough to hold an element of any type exactly.
using Element = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>, std::string>;

Element element_at(const Tensor& tensor, std::size_t index);

/// Rounds to the nearest value of a floating-point type. Returns false for anything else that the tensor's
/// type cannot hold: a number out of its range, a fraction for an integer, a string for a number.
[[nodiscard]] bool set_element(Tensor& tensor, std::size_t index, const Element& element);

}  // namespace ferrule::cli
