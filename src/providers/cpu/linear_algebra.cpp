// Det. Einsum is expanded, and needs no kernel.
#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The row, from the diagonal down, whose element in this column is largest. A NaN wins.
int64_t find_pivot(const double* matrix, int64_t size, int64_t column) {
  int64_t best = column;
  for (int64_t row = column + 1; row < size; ++row) {
    const double value = std::fabs(matrix[row * size + column]);
    if (value > std::fabs(matrix[best * size + column]) || std::isnan(value)) best = row;
  }
  return best;
}

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size, const Threads& threads) {
  // The exponent is kept apart, since a product of pivots may overflow on its way to a result that does not.
  double mantissa = 1;
  int exponent = 0;
  for (int64_t k = 0; k < size; ++k) {
    double* top = matrix + k * size;
    if (const int64_t pivot = find_pivot(matrix, size, k); pivot != k) {
      std::swap_ranges(top + k, top + size, matrix + pivot * size + k);
      mantissa = -mantissa;
    }
    if (top[k] == 0) return 0;
    int gained = 0;
    mantissa = std::frexp(mantissa * top[k], &gained);
    if (std::isfinite(mantissa)) exponent += gained;
    threads.for_ranges(size - k - 1, size - k, [&](int64_t begin, int64_t end) {
      for (double* row = top + (begin + 1) * size; row < top + (end + 1) * size; row += size) {
        const double factor = row[k] / top[k];
        for (int64_t column = k + 1; column < size; ++column) row[column] -= factor * top[column];
      }
    });
  }
  return std::ldexp(mantissa, exponent);
}

void prepare_det(KernelContext& context) {
  context.set_plan(context.reserve_scratch<double>(context.input(0).element_count()));
}

void run_det(const KernelContext& context) {
  const int64_t size = context.input(0).shape().back();
  const int64_t count = context.output().element_count();
  // Threads share the matrices, or the rows of a single one.
  const Threads inner = count == 1 ? context.threads() : Threads();
  dispatch(kFloats, context.input(0).dtype(), [&]<typename T>(T) {
    context.threads().for_ranges(count, size * size * (size / 3 + 1), [&](int64_t begin, int64_t end) {
      double* matrix = context.scratch<double>(context.plan<std::size_t>()) + begin * size * size;
      for (int64_t i = begin; i < end; ++i) {
        std::copy_n(context.input(0).data<T>() + i * size * size, size * size, matrix);
        context.output().data<T>()[i] = static_cast<T>(determinant(matrix, size, inner));
      }
    });
  });
}

}  // namespace

void add_linear_algebra_kernels(KernelRegistry& registry) {
  registry.add("Det", 11, plain_kernel(run_det, prepare_det), input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
