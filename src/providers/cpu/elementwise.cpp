#include "providers/cpu/elementwise.hpp"

#include <algorithm>

#include "providers/cpu/broadcast_loop.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

class LoopKernel final : public Kernel {
 public:
  explicit LoopKernel(const InnerLoop& inner) : inner_(inner) {}

  void prepare(KernelContext& context) const override { prepare_loop(context, inner_); }
  void run(const KernelContext& context) const override { run_loop(context); }

 private:
  InnerLoop inner_;
};

}  // namespace

void prepare_loop(KernelContext& context, const InnerLoop& inner) {
  std::array<ArrayType, kMaxLoopInputs> inputs;
  for (std::size_t i = 0; i < context.input_count(); ++i) inputs[i] = ArrayType::of(context.input(i));
  context.set_plan(
      BroadcastLoop(inner, std::span(inputs).first(context.input_count()), ArrayType::of(context.output())));
}

void run_loop(const KernelContext& context) {
  BroadcastLoop::Inputs inputs{};
  for (std::size_t i = 0; i < context.input_count(); ++i) inputs[i] = context.input(i).bytes();
  context.plan<BroadcastLoop>().run(context.threads(), inputs, context.output().bytes());
}

LoopChoice by_type(InnerLoops loops) {
  return [loops = std::move(loops)](const Node& node) -> std::optional<InnerLoop> {
    const DataType type = computed_type(node.input(0)->type.dtype);
    const auto found = std::ranges::find(loops, type, [](const InnerLoop& loop) { return loop.inputs[0]; });
    if (found == loops.end()) return std::nullopt;
    InnerLoop loop = *found;
    loop.coefficients = coefficients_of(node);
    return loop;
  };
}

KernelCheck has_loop(LoopChoice choice) {
  return [choice = std::move(choice)](const Node& node) -> std::optional<std::string> {
    if (choice(node)) return std::nullopt;
    return fmt::format("{} is not implemented for {}", node.op_type, node.input(0)->type.dtype);
  };
}

KernelFactory loop_kernel(LoopChoice choice) {
  return [choice = std::move(choice)](KernelSetup& setup) {
    return std::make_unique<LoopKernel>(choice(setup.node()).value());
  };
}

void add_loop_kernel(KernelRegistry& registry, std::string_view type, std::int64_t since, LoopChoice choice) {
  KernelCheck check = has_loop(choice);
  registry.add(type, since, loop_kernel(std::move(choice)), std::move(check));
}

void add_loop_kernel(KernelRegistry& registry, std::string_view type, std::int64_t since, InnerLoops loops) {
  add_loop_kernel(registry, type, since, by_type(std::move(loops)));
}

void add_elementwise_kernels(KernelRegistry& registry, const Microkernels& simd) {
  add_arithmetic_kernels(registry, simd);
  add_bitwise_kernels(registry);
  add_exponential_kernels(registry, simd);
  add_function_kernels(registry, simd);
  add_logic_kernels(registry);
  add_pow_kernel(registry, simd);
}

}  // namespace ferrule::detail::cpu
