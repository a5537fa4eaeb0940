// The typed inner loops of a `Reduction`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ferrule/data_type.hpp"
#include "providers/cpu/simd/microkernels.hpp"

namespace ferrule::detail::cpu {

/// For `Max` and `Min`, a NaN wins. Integers wrap.
enum class FoldOp : std::uint8_t { Sum, SumOfMagnitudes, SumOfSquares, Product, Max, Min };

/// Rows are folded one after the other, so their number bounds the rounding error. This many cover the 7 by 7
/// map that ends most image models.
inline constexpr std::int64_t kMaxFoldedRows = 64;

struct FoldLoops {
  /// `y[i]` folds the `length` elements from `x[i * length]`, or is the operation's identity if there are
  /// none.
  void (*runs)(const Microkernels& simd, const std::byte* x, std::int64_t length, std::byte* y,
               std::int64_t count);
  /// `y[i]` folds `x[r * stride + i]` over `rows` rows, of which there are 1 to `kMaxFoldedRows`.
  void (*rows)(const Microkernels& simd, const std::byte* x, std::int64_t rows, std::int64_t stride,
               std::byte* y, std::int64_t count);
};

/// `Max` and `Min` take every type of `kNumbers`, the others those of `kWideNumbers`.
FoldLoops fold_loops(FoldOp op, DataType type);

}  // namespace ferrule::detail::cpu
