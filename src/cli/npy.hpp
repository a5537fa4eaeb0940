// NumPy's .npy files.
#pragma once

#include <ostream>
#include <string_view>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads format versions 1 to 3, in either byte order and either axis order. NumPy saves the types of
/// ml_dtypes as nameless bytes, which are taken to be `declared` if they have its width.
Tensor parse_npy(std::string_view file, DataType declared);

/// Whether `write_npy` takes this type: the numbers that NumPy has by itself, and bool.
bool npy_can_hold(DataType type);
void write_npy(const Tensor& tensor, std::ostream& out);

}  // namespace ferrule::cli
