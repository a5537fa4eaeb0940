// MatMul and Gemm in float64 and the integers.
#include <cmath>

#include "ops/matmul.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/matmul.hpp"
#include "providers/cpu/plain_product.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

using std::int64_t;

constexpr TypeList<double, std::int32_t, int64_t, std::uint32_t, std::uint64_t> kPlainTypes;

bool is_whole(float factor) { return std::trunc(factor) == factor && std::fabs(factor) < 0x1p63F; }

/// y = alpha * y + beta * c. With whole factors, integers are exact and wrap; with others they go through
/// float64, and are truncated once.
template <typename T>
void scale_and_add(const GemmParams& params, const T* c, int64_t c_step, T* y, int64_t count) {
  const auto combine = [&](auto alpha, auto beta, auto narrow) {
    using Wide = decltype(alpha);
    for (int64_t i = 0; i < count; ++i)
      y[i] = narrow(alpha * static_cast<Wide>(y[i]) + beta * static_cast<Wide>(c[i * c_step]));
  };
  const auto wrap = [](auto value) { return static_cast<T>(value); };
  if constexpr (std::floating_point<T>) {
    combine(T{params.alpha}, T{params.beta}, wrap);
  } else if (is_whole(params.alpha) && is_whole(params.beta)) {
    combine(scalar::wrapping(static_cast<int64_t>(params.alpha)),
            scalar::wrapping(static_cast<int64_t>(params.beta)), wrap);
  } else {
    combine(double{params.alpha}, double{params.beta}, scalar::saturate<T, double>);
  }
}

template <typename T>
class PlainMatMulKernel final : public Kernel {
 public:
  explicit PlainMatMulKernel(const Node& node)
      : params_(gemm_params(node)), has_addend_(node.input(2) != nullptr && params_.beta != 0) {}

  std::string name() const override { return "gemm.plain"; }

  void prepare(KernelContext& context) const override {
    const Shape& a = context.input(0).shape();
    const Shape& b = context.input(1).shape();
    const Shape& y = context.output().shape();
    const bool transpose_a = params_.transpose_a && a.rank() > 1;
    Plan plan;
    Product& product = plan.product;
    product.depth = a[a.rank() - (transpose_a ? 2 : 1)];
    product.columns = product.c_stride = b.rank() == 1 ? 1 : y.back();
    // With one matrix on the right, all the rows on the left form one product.
    if (transpose_a || batch_of(b).element_count() > 1) plan.batch = matrix_pairs(a, b);
    product.rows = y.element_count() / plan.batch.count() / product.columns;
    product.a = transpose_a ? View{nullptr, 1, product.rows} : View{nullptr, product.depth, 1};
    product.b = params_.transpose_b ? View{nullptr, 1, product.depth} : View{nullptr, product.columns, 1};
    plan.addend = {y, {broadcast_strides(has_addend_ ? context.input(2).shape() : Shape(), y)}};
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const int64_t blocks = plan.product.block_count();
    context.threads().for_ranges(plan.batch.count() * blocks, plan.product.block_cost(),
                                 [&](int64_t begin, int64_t end) {
                                   for (int64_t index = begin; index < end; ++index)
                                     product_at(context, plan, index / blocks).compute_block(index % blocks);
                                 });
    if (has_addend_ || params_.alpha != 1) finish(context, plan.addend);
  }

 private:
  using Bits = decltype(scalar::wrapping(T{}));
  using Product = PlainProduct<Bits>;
  using View = MatrixView<Bits>;

  struct Plan {
    /// Without its pointers.
    Product product;
    StridedLoop batch;
    StridedLoop addend;
  };

  static Product product_at(const KernelContext& context, const Plan& plan, int64_t item) {
    const StridedLoop::Offsets operands = plan.batch.offsets_at(item);
    Product product = plan.product;
    product.a.data = elements_as<Bits>(context.input(0)) + operands[0] * product.rows * product.depth;
    product.b.data = elements_as<Bits>(context.input(1)) + operands[1] * product.depth * product.columns;
    product.c = elements_as<Bits>(context.output()) + item * product.rows * product.columns;
    return product;
  }

  void finish(const KernelContext& context, const StridedLoop& loop) const {
    const T zero = 0;
    const T* c = has_addend_ ? context.input(2).data<T>() : &zero;
    T* y = context.output().data<T>();
    GemmParams factors = params_;
    if (!has_addend_) factors.beta = 0;
    context.threads().for_ranges(loop.count(), 1, [&](int64_t begin, int64_t end) {
      loop.for_each_run(begin, end,
                        [&](int64_t position, const StridedLoop::Offsets& offsets, int64_t length) {
                          scale_and_add(factors, c + offsets[0], loop.run_steps()[0], y + position, length);
                        });
    });
  }

  GemmParams params_;
  bool has_addend_;
};

}  // namespace

std::unique_ptr<Kernel> make_plain_matmul(KernelSetup& setup) {
  return dispatch(kPlainTypes, setup.dtype(0), [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<PlainMatMulKernel<T>>(setup.node());
  });
}

}  // namespace ferrule::detail::cpu
