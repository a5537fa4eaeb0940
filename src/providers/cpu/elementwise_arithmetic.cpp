// Arithmetic on two inputs, or on any number of them.
#include "providers/cpu/broadcast_loop.hpp"
#include "providers/cpu/elementwise.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Combines any number of inputs from left to right, and for a mean divides by their number.
///
/// Partial results stay in scratch memory. They keep the precision that they are computed in, and the output,
/// which may be the memory of an input that is listed again later, is written only by the last step.
class VariadicKernel final : public Kernel {
 public:
  VariadicKernel(const InnerLoop& combine, std::optional<InnerLoop> finish)
      : combine_(combine), finish_(finish) {}

  void prepare(KernelContext& context) const override {
    const ArrayType output = ArrayType::of(context.output());
    const ArrayType partial{combine_.output, output.shape};
    Plan plan;
    std::array operands{ArrayType::of(context.input(0)), partial};
    for (std::size_t i = 1; i < context.input_count(); ++i) {
      operands[1] = ArrayType::of(context.input(i));
      plan.steps.emplace_back(combine_, operands,
                              i + 1 == context.input_count() && !finish_ ? output : partial);
      operands[0] = partial;
    }
    if (finish_) plan.steps.emplace_back(*finish_, std::span(operands).first(1), output);
    if (plan.steps.size() > 1) {
      plan.partial =
          context.reserve_scratch<std::byte>(output.shape.element_count() * byte_width(partial.dtype));
    }
    context.set_plan(std::move(plan));
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    Tensor& y = context.output();
    const std::byte* left = context.input(0).bytes();
    if (plan.steps.empty())
      convert(context.threads(), y.dtype(), left, y.dtype(), y.bytes(), y.element_count());
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      const std::byte* right = context.has_input(i + 1) ? context.input(i + 1).bytes() : nullptr;
      std::byte* result = i + 1 == plan.steps.size() ? y.bytes() : context.scratch<std::byte>(plan.partial);
      plan.steps[i].run(context.threads(), {left, right}, result);
      left = result;
    }
  }

 private:
  struct Plan {
    std::vector<BroadcastLoop> steps;
    std::size_t partial = 0;
  };

  InnerLoop combine_;
  std::optional<InnerLoop> finish_;
};

void add_variadic_kernel(KernelRegistry& registry, std::string_view type, InnerLoops loops) {
  const LoopChoice combine = by_type(std::move(loops));
  const auto create = [combine](KernelSetup& setup) {
    return std::make_unique<VariadicKernel>(combine(setup.node()).value(), std::nullopt);
  };
  registry.add(type, 1, create, has_loop(combine));
}

void add_mean_kernel(KernelRegistry& registry, InnerLoops sums) {
  const LoopChoice sum = by_type(std::move(sums));
  const LoopChoice divide = by_type(unary_loops(kFloats, [](auto x, Coefficients c) { return x / c.alpha; }));
  const auto create = [sum, divide](KernelSetup& setup) {
    InnerLoop finish = divide(setup.node()).value();
    finish.coefficients.alpha = static_cast<float>(setup.node().inputs.size());
    return std::make_unique<VariadicKernel>(sum(setup.node()).value(), finish);
  };
  registry.add("Mean", 1, create, has_loop(divide));
}

LoopChoice mod_loops() {
  return [truncated = by_type(binary_loops(kNumbers, scalar::truncated_remainder)),
          floored = by_type(binary_loops(kNumbers, scalar::floored_remainder))](const Node& node) {
    return node.attributes.get_flag("fmod") ? truncated(node) : floored(node);
  };
}

/// The microkernel for float32, and `formula` for the other numbers.
template <BinaryOp kOp, typename Formula>
InnerLoops arithmetic_loops(const Microkernels& simd, Formula formula) {
  return vector_loop<kOp>(simd) + binary_loops(TypeList<double>{} + kIntegers, formula);
}

}  // namespace

void add_arithmetic_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const InnerLoops sums = arithmetic_loops<BinaryOp::Add>(simd, scalar::add);
  add_loop_kernel(registry, "Add", 7, sums);
  add_loop_kernel(registry, "Sub", 7, arithmetic_loops<BinaryOp::Sub>(simd, scalar::subtract));
  add_loop_kernel(registry, "Mul", 7, arithmetic_loops<BinaryOp::Mul>(simd, scalar::multiply));
  add_loop_kernel(registry, "Div", 7, arithmetic_loops<BinaryOp::Div>(simd, scalar::divide));
  add_loop_kernel(registry, "Mod", 10, mod_loops());
  add_loop_kernel(registry, "PRelu", 7, binary_loops(kNumbers, []<typename T>(T x, T slope) {
                    return std::is_unsigned_v<T> || x >= T{0} ? x : scalar::multiply(x, slope);
                  }));
  add_variadic_kernel(registry, "Max", arithmetic_loops<BinaryOp::Max>(simd, scalar::maximum));
  add_variadic_kernel(registry, "Min", arithmetic_loops<BinaryOp::Min>(simd, scalar::minimum));
  add_variadic_kernel(registry, "Sum", sums);
  add_mean_kernel(registry, sums);
}

}  // namespace ferrule::detail::cpu
