// What a view does where it cannot share its input's memory.
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"
#include "runtime/control_flow.hpp"

namespace ferrule::detail::cpu {
namespace {

void run_copy(const KernelContext& context) {
  if (context.input(0).bytes() == context.output().bytes()) return;
  copy_all(context.input(0), context.output(), context.threads());
}

}  // namespace

void add_view_kernels(KernelRegistry& registry) {
  for (const std::string_view type : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    registry.add(type, 1, plain_kernel(run_copy));
  }
  registry.add("Identity", 1, [copy = plain_kernel(run_copy)](KernelSetup& setup) {
    const ValueKind kind = setup.node().inputs[0]->type.kind;
    return kind == ValueKind::Tensor ? copy(setup) : make_copy_kernel(kind);
  });
}

}  // namespace ferrule::detail::cpu
