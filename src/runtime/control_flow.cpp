#include "runtime/control_flow.hpp"

#include "base/tensor_access.hpp"
#include "runtime/loops.hpp"
#include "runtime/sequence.hpp"

namespace ferrule::detail {
namespace {

void run_if(const KernelContext& context) {
  const Tensor& condition = context.input(0);
  if (condition.element_count() != 1) fail(ErrorCode::InvalidArgument, "the condition must have one element");
  const bool is_then_first = context.node().subgraphs[0].attribute == "then_branch";
  const std::size_t branch = condition.data<bool>()[0] == is_then_first ? 0 : 1;
  context.host().run_subgraph(branch, context.input_values().subspan(1), context.output_values());
}

class CopyKernel final : public Kernel {
 public:
  explicit CopyKernel(ValueKind kind) : kind_(kind) {}

  std::string name() const override { return "copy"; }
  bool is_dynamic() const override { return kind_ != ValueKind::Tensor; }
  void run(const KernelContext& context) const override {
    if (is_dynamic()) {
      *context.output_values()[0] = *context.input_values()[0];
    } else {
      copy_elements(context.input(0), context.output());
    }
  }

 private:
  ValueKind kind_;
};

}  // namespace

void add_control_flow_kernels(KernelRegistry& registry) {
  registry.add("If", 1, dynamic_kernel(run_if));
  add_loop_kernels(registry);
  add_sequence_kernels(registry);
}

std::unique_ptr<Kernel> make_copy_kernel(ValueKind kind) { return std::make_unique<CopyKernel>(kind); }

}  // namespace ferrule::detail
