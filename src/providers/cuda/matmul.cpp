#include "providers/cuda/matmul.hpp"

#include <algorithm>

#include "ops/matmul.hpp"
#include "providers/cuda/kernels.hpp"
#include "runtime/gpu/operands.hpp"

namespace ferrule::detail::cuda {
namespace {

Matrices matrices_of(const Strided& tensor, std::int64_t rows, std::int64_t columns,
                     std::int64_t batch_stride) {
  const std::int64_t row_stride = tensor.strides[tensor.strides.size() - 2];
  const std::int64_t column_stride = tensor.strides.back();
  if (columns > 1 && column_stride != 1) return {true, column_stride, batch_stride};
  return {false, rows > 1 ? row_stride : columns, batch_stride};
}

double multiply_adds(const Product& p) {
  return static_cast<double>(p.batches * p.rows * p.columns) * static_cast<double>(p.depth);
}

/// MatMul, and Gemm without its C.
void plan_matmul(Plan& plan) {
  const MatMulOperands operands = matmul_operands(plan);
  if (operands.depth == 0)
    return plan.fill(Tensor::zeros(plan.dtype(), {}), plan.result().element_count(), plan.output());
  plan_products(plan, plan.dtype(), operands.sizes, operands.depth, operands.x, operands.weights,
                {plan.output(), dense_strides(operands.sizes)}, gemm_params(plan.node()).alpha);
}

void write_gemm(Plan& plan) {
  plan_matmul(plan);
  const float beta = gemm_params(plan.node()).beta;
  if (!plan.input(2) || beta == 0) return;
  plan.elementwise(std::array{plan.input_operand(2), plan.result_operand()},
                   {{Function::Scale, false, beta}, {Function::Add}}, plan.result_operand());
}

class LinearKernel final : public PlannedKernel {
 public:
  LinearKernel(std::shared_ptr<CudaDevice> device, KernelSetup& setup)
      : PlannedKernel(std::move(device)), name_("cublaslt" + epilogue_suffix(setup.node())) {
    const Shape shape = setup.node().inputs[1]->weight.value().shape;
    const bool is_transposed = gemm_params(setup.node()).transpose_b;
    columns_ = shape[is_transposed ? 0 : 1];
    if (is_transposed) return;
    packed_ = pack_constant(setup, 1, shape.element_count(), [&](Plan& plan, Place from, Place to) {
      plan.copy_dense(setup.dtype(1), {columns_, shape[0]}, {from, {1, columns_}}, to);
    });
  }

  std::string name() const override { return name_; }

 private:
  void write(Plan& plan) const override {
    Shape sums = plan.shape(0);
    const std::int64_t depth = std::exchange(sums[sums.rank() - 1], columns_);
    Layer layer(plan, sums, plan.result_operand());
    finish_with_product(plan, layer, sums.element_count(0, sums.rank() - 1), columns_, depth, plan.input(0),
                        packed_ ? Place::of(*packed_) : plan.input(1));
  }

  std::string name_;
  std::int64_t columns_ = 0;
  std::optional<Tensor> packed_;
};

}  // namespace

void plan_products(Plan& plan, DataType type, const Shape& sizes, std::int64_t depth, const Strided& x,
                   const Strided& weights, const Strided& result, float alpha) {
  // The library takes one axis of the batch, so it gets the longest, and is called once for each place on the
  // others.
  Axes outer = merged_axes(std::span(sizes).first(sizes.rank() - 2),
                           std::array{x.strides, weights.strides, result.strides});
  const Axis batch = std::exchange(*std::ranges::max_element(outer, {}, &Axis::size), {});
  const std::int64_t width = width_of(type);
  std::int64_t address_bits = x.place.offset | weights.place.offset | result.place.offset;
  for (const Axis& axis : outer)
    address_bits |= (axis.strides[0] | axis.strides[1] | axis.strides[2]) * width;
  address_bits |= (batch.strides[0] | batch.strides[1] | batch.strides[2]) * width;

  const std::int64_t rows = sizes[sizes.rank() - 2];
  const Product problem{.type = element_of(type).value(),
                        .allows_tf32 = plan.device().allows_tf32(),
                        .batches = batch.size,
                        .rows = rows,
                        .columns = sizes.back(),
                        .depth = depth,
                        .x = matrices_of(x, rows, depth, batch.strides[0]),
                        .weights = matrices_of(weights, depth, sizes.back(), batch.strides[1]),
                        .result = matrices_of(result, rows, sizes.back(), batch.strides[2]),
                        .alpha = alpha,
                        .alignment = unit_dividing(address_bits)};
  const auto routine = plan.device().plan(problem, plan.choice_for(multiply_adds(problem)));
  if (!routine) fail(ErrorCode::Unsupported, "cuBLASLt has no kernel for these sizes");
  const Walk<3> walk = walk_of<3>(outer);
  for (Index item = 0; item < count_of(outer); ++item) {
    Index offsets[3];
    walk.find(item, offsets);
    plan_routine(plan, routine, x.place.plus(offsets[0] * width), weights.place.plus(offsets[1] * width),
                 result.place.plus(offsets[2] * width));
  }
}

void finish_with_product(Plan& plan, Layer& layer, std::int64_t rows, std::int64_t columns,
                         std::int64_t depth, Place x, Place weights) {
  if (depth == 0) return layer.finish_zeros();
  const Product problem{.type = element_of(plan.dtype()).value(),
                        .allows_tf32 = plan.device().allows_tf32(),
                        .rows = rows,
                        .columns = columns,
                        .depth = depth,
                        .x = {.pitch = depth},
                        .weights = {.is_transposed = true, .pitch = depth},
                        .result = {.pitch = columns}};
  layer.finish(problem, multiply_adds(problem), x, weights);
}

void add_matmul_kernels(Kernels& kernels) {
  kernels.add("MatMul", plan_matmul, check_floats);
  kernels.add("Gemm", write_gemm, check_floats);
  kernels.add<LinearKernel>("Linear", check_floats, kFerruleDomain);
}

}  // namespace ferrule::detail::cuda
