#include "providers/cpu/recurrent_weights.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <type_traits>

#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

template <typename T>
constexpr bool kPacks = std::is_same_v<T, float>;

// Packing takes about as long as multiplying this many rows with weights that are not packed.
constexpr int64_t kRowsWorthPacking = 3;

void pack_matrix(const Microkernels& simd, const Threads& threads, const GateMatrix<float>& from,
                 float* packed) {
  const int64_t width = simd.panel_width;
  threads.for_ranges(ceil_div(from.columns, width), from.depth * width, [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * width * from.depth;
    const int64_t columns = std::min(end * width, from.columns) - begin * width;
    pack(simd, {from.data + offset, from.depth, columns, 1, from.depth}, packed + offset);
  });
}

void multiply_packed(const Microkernels& simd, const Threads& threads, const GateProduct<float>& product) {
  const GateMatrix<float>& b = product.b;
  const GemmTiling tiling(simd, 1, product.rows, b.depth, b.columns, threads);
  threads.for_each(tiling.task_count(), [&](int64_t index, std::size_t /*thread*/) {
    const GemmTiling::Task task = tiling.task(index);
    multiply_panels(simd,
                    {.a = {.data = product.a[task.first_row], .stride = product.a.stride},
                     .rows = task.rows,
                     .b = {b.data, b.depth, b.columns},
                     .c = product.c[task.first_row],
                     .c_stride = product.c.stride,
                     .epilogue = {.bias = product.bias},
                     .accumulate = product.bias == nullptr},
                    task.first_panel, task.last_panel);
  });
}

template <typename T>
T dot(const T* a, const T* b, int64_t count) {
  // The compiler may not reorder a sum, so it is given separate ones to make vectors of.
  constexpr int64_t kSums = 64 / sizeof(T);
  std::array<T, kSums> sums{};
  for (int64_t group = count / kSums; group > 0; --group, a += kSums, b += kSums) {
    for (int64_t i = 0; i < kSums; ++i) sums[i] += a[i] * b[i];
  }
  return std::inner_product(a, a + count % kSums, b, std::reduce(sums.begin(), sums.end()));
}

template <typename T>
void multiply_in_place(const Threads& threads, const GateProduct<T>& product) {
  // These rows stay in the cache while the weights pass by.
  constexpr int64_t kBlockRows = 16;
  const GateMatrix<T>& b = product.b;
  threads.for_ranges(b.columns, product.rows * b.depth, [&](int64_t begin, int64_t end) {
    for (int64_t top = 0; top < product.rows; top += kBlockRows) {
      for (int64_t column = begin; column < end; ++column) {
        for (int64_t row = top; row < std::min(top + kBlockRows, product.rows); ++row) {
          T& sum = product.c[row][column];
          sum = (product.bias != nullptr ? product.bias[column] : sum) +
                dot(product.a[row], b.data + column * b.depth, b.depth);
        }
      }
    }
  });
}

}  // namespace

template <typename T>
void GateProduct<T>::compute(const Microkernels& simd, const Threads& threads) const {
  if constexpr (kPacks<T>) {
    if (b.is_packed) return multiply_packed(simd, threads, *this);
  }
  multiply_in_place(threads, *this);
}

template <typename T>
GateWeights<T>::GateWeights(KernelSetup& setup, const Microkernels& simd, std::size_t input, bool split)
    : simd_(simd), input_(input), split_(split) {
  if (!kPacks<T> || !setup.is_constant(input)) return;
  const Shape shape = setup.node().input(input)->weight->shape;
  if (shape.element_count() == 0) return;
  setup.take_shape(input);
  packed_ = setup.pack<T>(checked_mul(shape[0], packed_direction_size(shape)), [&](T* packed) {
    const Tensor weights = setup.load(input);
    for (int64_t direction = 0; direction < shape[0]; ++direction)
      pack_direction(weights, direction, packed, Threads());
  });
}

template <typename T>
std::optional<std::size_t> GateWeights<T>::reserve(KernelContext& context, int64_t rows) const {
  if (!kPacks<T> || packed_ || rows < kRowsWorthPacking) return std::nullopt;
  const Shape& shape = context.input(input_).shape();
  return context.reserve_scratch<T>(checked_mul(shape[0], packed_direction_size(shape)));
}

template <typename T>
auto GateWeights<T>::read(const KernelContext& context, std::optional<std::size_t> place,
                          int64_t direction) const -> Parts {
  const Tensor& weights = context.input(input_);
  if (packed_) return locate(packed_.get(), weights.shape(), direction, true);
  if (!place) return locate(weights.data<T>(), weights.shape(), direction, false);
  pack_direction(weights, direction, context.scratch<T>(*place), context.threads());
  return locate(context.scratch<T>(*place), weights.shape(), direction, true);
}

template <typename T>
auto GateWeights<T>::locate(const T* data, const Shape& shape, int64_t direction, bool packed) const
    -> Parts {
  const int64_t depth = shape[2];
  const int64_t columns = main_columns(shape);
  const T* main = data + direction * (packed ? packed_direction_size(shape) : shape[1] * depth);
  const T* candidate = main + (packed ? packed_size(simd_, depth, columns) : columns * depth);
  return {{main, depth, columns, packed}, {candidate, depth, shape[1] - columns, packed}};
}

template <typename T>
int64_t GateWeights<T>::packed_direction_size(const Shape& shape) const {
  const int64_t columns = main_columns(shape);
  return checked_add(packed_size(simd_, shape[2], columns), packed_size(simd_, shape[2], shape[1] - columns));
}

template <typename T>
void GateWeights<T>::pack_direction(const Tensor& weights, int64_t direction, T* packed,
                                    const Threads& threads) const {
  if constexpr (kPacks<T>) {
    const Parts from = locate(weights.data<T>(), weights.shape(), direction, false);
    T* to = packed + direction * packed_direction_size(weights.shape());
    pack_matrix(simd_, threads, from.main, to);
    pack_matrix(simd_, threads, from.candidate, to + packed_size(simd_, from.main.depth, from.main.columns));
  }
}

template struct GateProduct<float>;
template struct GateProduct<double>;
template class GateWeights<float>;
template class GateWeights<double>;

}  // namespace ferrule::detail::cpu
