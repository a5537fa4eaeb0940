// Matrix products in the types that have no micro-kernel.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.hpp"

namespace ferrule::detail::cpu {

/// Element (r, c) is `data[r * row_stride + c * column_stride]`.
template <typename T>
struct MatrixView {
  const T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
};

/// c = a * b, in blocks that threads may share. `T` is double, uint32_t or uint64_t; signed integers wrap to
/// the same bits.
template <typename T>
struct PlainProduct {
  /// A block's rows of `a` stay in the second-level cache while its columns of `b` pass by.
  static constexpr std::int64_t kBlockSize = 64;

  MatrixView<T> a;
  MatrixView<T> b;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  T* c = nullptr;
  std::int64_t c_stride = 0;

  std::int64_t block_count() const { return ceil_div(rows, kBlockSize) * ceil_div(columns, kBlockSize); }
  /// For `Threads::for_ranges`.
  std::int64_t block_cost() const {
    return std::min(rows, kBlockSize) * std::min(columns, kBlockSize) * (depth + 1);
  }
  void compute_block(std::int64_t block) const;
};

}  // namespace ferrule::detail::cpu
