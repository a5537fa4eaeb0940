// Operations on tensors that the public API does not offer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ferrule/tensor.hpp"

namespace ferrule::detail {

/// Far above what any machine holds, and far enough below 2^63 that sizes can be added without a check.
inline constexpr std::size_t kMaxTensorBytes = std::size_t{1} << 42U;

/// Lets the executor keep one tensor for each value and point it at planned memory.
struct TensorAccess {
  static void set_type(Tensor& tensor, DataType type, const Shape& shape);
  static void set_data(Tensor& tensor, const std::byte* data) { tensor.data_ = const_cast<std::byte*>(data); }
  /// How many handles keep the elements alive; 0 if the tensor only views them.
  static long owners(const Tensor& tensor) { return tensor.owner_.use_count(); }
};

/// The bytes of `count` elements, checked for overflow.
std::size_t byte_size(DataType type, std::int64_t count);

/// Copies between host tensors of one type and element count.
void copy_elements(const Tensor& from, Tensor& to);

/// Makes every true of a bool tensor 1, as C++ requires, where files and NumPy allow any byte. Other types
/// stay.
void normalize_bools(Tensor& tensor);

/// Whether two host tensors have the same type, shape and bits.
bool identical(const Tensor& a, const Tensor& b);

/// Whether two host tensors share any byte.
bool overlap(const Tensor& a, const Tensor& b);

/// The elements of an int32, int64 or bool tensor. Another type is an error.
std::vector<std::int64_t> to_int64s(const Tensor& tensor);

}  // namespace ferrule::detail
