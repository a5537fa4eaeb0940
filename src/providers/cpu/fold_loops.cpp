#include "providers/cpu/fold_loops.hpp"

#include <array>
#include <functional>
#include <limits>

#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The bytes of independent partial results in a run: four of the narrowest vectors, to hide their latency.
constexpr std::size_t kPartialBytes = 64;

template <FoldOp kOp, typename T>
struct Fold {
  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if (kOp == FoldOp::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if (kOp == FoldOp::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    return kOp == FoldOp::Product ? 1 : 0;
  }

  static T term(T x) {
    if constexpr (kOp == FoldOp::SumOfMagnitudes) return scalar::absolute(x);
    if constexpr (kOp == FoldOp::SumOfSquares) return scalar::square(x);
    return x;
  }

  static T combine(T a, T b) {
    if constexpr (kOp == FoldOp::Max) return scalar::maximum(b, a);
    if constexpr (kOp == FoldOp::Min) return scalar::minimum(b, a);
    if constexpr (kOp == FoldOp::Product) return scalar::multiply(a, b);
    return scalar::add(a, b);
  }

  static T run(const T* x, std::int64_t length) {
    T result = identity();
    std::int64_t done = 0;
    // A compiler may reorder integer arithmetic to vectorize it, but here it has to be given the order.
    if constexpr (std::is_floating_point_v<T>) {
      constexpr std::int64_t kLanes = kPartialBytes / sizeof(T);
      if (length >= 2 * kLanes) {
        std::array<T, kLanes> partial;
        partial.fill(identity());
        for (; done + kLanes <= length; done += kLanes) accumulate(x + done, partial.data(), kLanes);
        for (const T value : partial) result = combine(result, value);
      }
    }
    for (; done < length; ++done) result = combine(result, term(x[done]));
    return result;
  }

  static void accumulate(const T* __restrict x, T* __restrict y, std::int64_t count) {
    // Unrolled first, a short loop would no longer be recognized as one to vectorize.
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) y[i] = combine(y[i], term(x[i]));
  }
};

template <FoldOp kOp, typename T>
void fold_runs(const Microkernels& simd, const std::byte* input, std::int64_t length, std::byte* output,
               std::int64_t count) {
  const auto* x = reinterpret_cast<const T*>(input);
  auto* y = reinterpret_cast<T*>(output);
  for (std::int64_t i = 0; i < count; ++i, x += length) {
    if constexpr (kOp == FoldOp::Sum && std::is_same_v<T, float>) {
      y[i] = length < simd.lanes ? Fold<kOp, T>::run(x, length) : simd.sum(x, length);
    } else {
      y[i] = Fold<kOp, T>::run(x, length);
    }
  }
}

template <FoldOp kOp, typename T>
void fold_rows(const Microkernels& simd, const std::byte* input, std::int64_t rows, std::int64_t stride,
               std::byte* output, std::int64_t count) {
  const auto* x = reinterpret_cast<const T*>(input);
  auto* y = reinterpret_cast<T*>(output);
  if constexpr (std::is_same_v<T, float> &&
                (kOp == FoldOp::Sum || kOp == FoldOp::Max || kOp == FoldOp::Min)) {
    constexpr BinaryOp kCombine = kOp == FoldOp::Sum   ? BinaryOp::Add
                                  : kOp == FoldOp::Max ? BinaryOp::Max
                                                       : BinaryOp::Min;
    std::array<const float*, kMaxFoldedRows> starts;
    for (std::int64_t row = 0; row < rows; ++row) starts[row] = x + row * stride;
    simd.combine_rows(kCombine, starts.data(), rows, 1, y, count);
  } else {
    for (std::int64_t i = 0; i < count; ++i) y[i] = Fold<kOp, T>::term(x[i]);
    for (std::int64_t row = 1; row < rows; ++row) Fold<kOp, T>::accumulate(x + row * stride, y, count);
  }
}

template <FoldOp kOp, typename Types>
FoldLoops loops_among(Types types, DataType type) {
  return dispatch(types, type, []<typename T>(T) { return FoldLoops{fold_runs<kOp, T>, fold_rows<kOp, T>}; });
}

}  // namespace

FoldLoops fold_loops(FoldOp op, DataType type) {
  using enum FoldOp;
  switch (op) {
    case Sum: return loops_among<Sum>(kWideNumbers, type);
    case SumOfMagnitudes: return loops_among<SumOfMagnitudes>(kWideNumbers, type);
    case SumOfSquares: return loops_among<SumOfSquares>(kWideNumbers, type);
    case Product: return loops_among<Product>(kWideNumbers, type);
    case Max: return loops_among<Max>(kNumbers, type);
    case Min: break;
  }
  return loops_among<Min>(kNumbers, type);
}

}  // namespace ferrule::detail::cpu
