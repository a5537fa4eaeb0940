#include "providers/cpu/recurrent_weights.hpp"

#include <algorithm>
#include <type_traits>

#include "providers/cpu/gemm.hpp"
#include "providers/cpu/plain_product.hpp"

namespace ferrule::detail::cpu {
namespace {

template <typename T>
constexpr bool kPacks = std::is_same_v<T, float>;

/// Packs the transpose of a dense [columns, depth] matrix.
void pack_transposed(const Microkernels& simd, const Threads& threads, const GateMatrix<float>& from,
                     float* packed) {
  const int64_t width = simd.panel_width;
  threads.for_ranges(ceil_div(from.columns, width), from.depth * width, [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * width * from.depth;
    const int64_t columns = std::min(end * width, from.columns) - begin * width;
    pack(simd, {from.data + offset, from.depth, columns, 1, from.depth}, packed + offset);
  });
}

}  // namespace

void multiply(const Microkernels& simd, const Threads& threads, const GateProduct<float>& product) {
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

void multiply(const Microkernels& /*simd*/, const Threads& threads, const GateProduct<double>& product) {
  const GateMatrix<double>& b = product.b;
  if (product.bias != nullptr) {
    for (int64_t row = 0; row < product.rows; ++row) std::copy_n(product.bias, b.columns, product.c[row]);
  }
  const PlainProduct<double> plain{.a = {product.a.data, product.a.stride, 1},
                                   .b = {b.data, 1, b.depth},
                                   .rows = product.rows,
                                   .depth = b.depth,
                                   .columns = b.columns,
                                   .c = product.c.data,
                                   .c_stride = product.c.stride,
                                   .accumulate = true};
  threads.for_ranges(plain.block_count(), plain.block_cost(), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) plain.compute_block(block);
  });
}

template <typename T>
GateWeights<T>::GateWeights(KernelSetup& setup, const Microkernels& simd, std::size_t input, bool split)
    : simd_(simd), input_(input), split_(split) {
  if (!kPacks<T> || !setup.is_constant(input) ||
      setup.node().input(input)->weight->shape.element_count() == 0)
    return;
  const Tensor weights = setup.take_constant(input);
  const int64_t size = direction_size(weights.shape());
  packed_ = setup.allocate_weights<T>(checked_mul(weights.shape()[0], size));
  for (int64_t direction = 0; direction < weights.shape()[0]; ++direction)
    pack_direction(weights, direction, packed_.get() + direction * size, Threads());
}

template <typename T>
std::size_t GateWeights<T>::reserve(KernelContext& context) const {
  const Shape& shape = context.input(input_).shape();
  return kPacks<T> && !packed_ ? context.reserve_scratch<T>(checked_mul(shape[0], direction_size(shape))) : 0;
}

template <typename T>
auto GateWeights<T>::read(const KernelContext& context, std::size_t place, int64_t direction) const -> Parts {
  const Tensor& weights = context.input(input_);
  const Shape& shape = weights.shape();
  const int64_t offset = direction * direction_size(shape);
  if (kPacks<T> && !packed_)
    pack_direction(weights, direction, context.scratch<T>(place) + offset, context.threads());
  const T* data = (packed_     ? packed_.get()
                   : kPacks<T> ? context.scratch<T>(place)
                               : weights.data<T>()) +
                  offset;
  const int64_t columns = main_columns(shape);
  return {{data, shape[2], columns}, {data + stored_size(shape, columns), shape[2], shape[1] - columns}};
}

template <typename T>
int64_t GateWeights<T>::stored_size(const Shape& shape, int64_t columns) const {
  return kPacks<T> ? packed_size(simd_, shape[2], columns) : shape[2] * columns;
}

template <typename T>
int64_t GateWeights<T>::direction_size(const Shape& shape) const {
  return checked_add(stored_size(shape, main_columns(shape)),
                     stored_size(shape, shape[1] - main_columns(shape)));
}

template <typename T>
void GateWeights<T>::pack_direction(const Tensor& weights, int64_t direction, T* packed,
                                    const Threads& threads) const {
  if constexpr (kPacks<T>) {
    const Shape& shape = weights.shape();
    const int64_t depth = shape[2];
    const int64_t columns = main_columns(shape);
    const T* rows = weights.data<T>() + direction * shape[1] * depth;
    pack_transposed(simd_, threads, {rows, depth, columns}, packed);
    pack_transposed(simd_, threads, {rows + columns * depth, depth, shape[1] - columns},
                    packed + stored_size(shape, columns));
  }
}

template class GateWeights<float>;
template class GateWeights<double>;

}  // namespace ferrule::detail::cpu
