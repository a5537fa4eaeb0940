// MatMul, Gemm, Linear and attention as products.
#include "ops/matmul.hpp"

#include "providers/webgpu/kernels.hpp"
#include "providers/webgpu/product.hpp"
#include "providers/webgpu/rows.hpp"
#include "runtime/gpu/operands.hpp"

namespace ferrule::detail::webgpu {
namespace {

/// A batch of products, whose operands have strides for the batch and for their own two axes.
struct Matrices {
  Shape sizes;
  std::int64_t depth;
  Strided x;
  Strided weights;
  Strided result;
  float alpha = 1;
  Strided addend{};
  float beta = 1;
};

void plan_matrices(Plan& plan, Matrices m) {
  const std::size_t rows = m.sizes.rank() - 2;
  const Axis depth{m.depth,
                   {std::exchange(m.x.strides[rows + 1], 0), std::exchange(m.weights.strides[rows], 0)}};
  Layer layer(m.sizes, rows, {m.x, m.weights, m.result, {}, m.addend});
  layer.alpha = m.alpha;
  layer.beta = m.beta;
  plan_product(plan, layer, depth);
}

void write_matmul(Plan& plan) {
  const GemmParams params = gemm_params(plan.node());
  const auto [sizes, depth, x, weights, addend] = matmul_operands(plan);
  plan_matrices(plan, {sizes,
                       depth,
                       x,
                       weights,
                       {plan.output(), dense_strides(sizes)},
                       params.alpha,
                       params.beta != 0 ? addend : Strided{},
                       params.beta});
}

/// Two products around a softmax, with the scores in scratch. The first adds the mask.
void write_attention(Plan& plan) {
  const AttentionOperands a(plan);
  const Strided scores{plan.scratch(DataType::Float32, a.scores_shape.element_count()),
                       dense_strides(a.scores_shape)};
  if (a.keys > 0) {
    plan_matrices(plan, {a.scores_shape, a.depth, a.q, a.k, scores, a.params.scale, a.mask});
    plan_softmax(plan, a.scores_shape, {a.rank - 1, a.rank},
                 a.params.zero_nan_rows ? Softmax::ZeroingNan : Softmax::Plain, scores.place, scores.place);
  }
  plan_matrices(plan, {a.result_shape, a.keys, scores, a.v, a.result});
}

/// Its weights lie as [depth, columns].
class LinearKernel final : public PlannedKernel {
 public:
  LinearKernel(std::shared_ptr<Queue> queue, KernelSetup& setup)
      : PlannedKernel(std::move(queue)), name_("tiled" + epilogue_suffix(setup.node())) {
    const Shape shape = setup.node().inputs[1]->weight.value().shape;
    const bool is_transposed = gemm_params(setup.node()).transpose_b;
    columns_ = shape[is_transposed ? 0 : 1];
    const auto transpose = [&](Plan& plan, Place from, Place to) {
      plan.copy_dense(DataType::Float32, {shape[1], columns_}, {from, {1, shape[1]}}, to);
    };
    weights_ =
        is_transposed ? pack_constant(setup, 1, shape.element_count(), transpose) : upload_constant(setup, 1);
  }

  std::string name() const override { return name_; }

 private:
  void write(Plan& plan) const override {
    Shape sums = plan.shape(0);
    const Axis depth{std::exchange(sums[sums.rank() - 1], columns_), {1, columns_}};
    Ints along_rows = dense_strides(plan.shape(0));
    along_rows.back() = 0;
    Ints along_columns(sums.rank());
    along_columns.back() = 1;
    with_epilogue(plan, sums,
                  [&](const Strided& result, const Strided& residual, const EpilogueParams& epilogue) {
                    Layer layer(sums, 0,
                                {Strided{plan.input(0), along_rows},
                                 {Place::of(weights_), along_columns},
                                 result,
                                 {plan.input(kBiasInput), along_columns},
                                 residual});
                    layer.epilogue = epilogue;
                    plan_product(plan, layer, depth);
                  });
  }

  std::string name_;
  std::int64_t columns_ = 0;
  Tensor weights_;
};

}  // namespace

void add_matmul_kernels(Kernels& kernels) {
  for (const std::string_view type : {"MatMul", "Gemm"}) kernels.add(type, write_matmul, floats());
  kernels.add<LinearKernel>("Linear", floats(), kFerruleDomain);
  for (const std::string_view type : {"FusedAttention", "PackedAttention"})
    kernels.add(type, write_attention, floats(), kFerruleDomain);
}

}  // namespace ferrule::detail::webgpu
