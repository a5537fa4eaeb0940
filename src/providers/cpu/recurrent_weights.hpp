// The weights of recurrent layers, and products with them. `T` is float or double.
#pragma once

#include <memory>
#include <optional>

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// Rows that lie `stride` elements apart.
template <typename T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from_column(int64_t column) const { return {data + column, stride}; }
};

/// Some gates of one direction, as the right operand of a product.
template <typename T>
struct GateMatrix {
  const T* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  /// Otherwise it is [columns, depth], as in the model.
  bool is_packed = false;
};

/// c = a * b + bias, or c += a * b if `bias` is null.
template <typename T>
struct GateProduct {
  Rows<const T> a;
  int64_t rows = 0;
  GateMatrix<T> b;
  Rows<T> c;
  const T* bias = nullptr;

  void compute(const Microkernels& simd, const Threads& threads) const;
};

/// W or R, of the shape [directions, gates * hidden, depth]. In float32, constant weights are packed once,
/// and others in each run that uses them often enough.
template <typename T>
class GateWeights {
 public:
  /// The matrices of one direction.
  struct Parts {
    GateMatrix<T> main;
    /// The last third, if the weights are `split`: GRU multiplies with it only once it has its other gates.
    GateMatrix<T> candidate;
  };

  GateWeights(KernelSetup& setup, const Microkernels& simd, std::size_t input, bool split);

  bool is_packed() const { return packed_ != nullptr; }

  /// For `prepare`, with the number of rows that a run multiplies. Returns the place in the scratch to pack
  /// at, if there is packing to do.
  std::optional<std::size_t> reserve(KernelContext& context, int64_t rows) const;
  /// For `run`, with what `reserve` gave.
  Parts read(const KernelContext& context, std::optional<std::size_t> place, int64_t direction) const;

 private:
  /// One direction's matrices, among those of all that start at `data`.
  Parts locate(const T* data, const Shape& shape, int64_t direction, bool packed) const;
  int64_t main_columns(const Shape& shape) const { return split_ ? shape[1] / 3 * 2 : shape[1]; }
  int64_t packed_direction_size(const Shape& shape) const;
  void pack_direction(const Tensor& weights, int64_t direction, T* packed, const Threads& threads) const;

  const Microkernels& simd_;
  std::size_t input_;
  bool split_;
  std::shared_ptr<const T> packed_;
};

}  // namespace ferrule::detail::cpu
