// What a view does where it cannot share its input's memory, and Dropout.
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"
#include "runtime/control_flow.hpp"

namespace ferrule::detail::cpu {
namespace {

void run_copy(const KernelContext& context) {
  if (context.input(0).bytes() == context.output().bytes()) return;
  copy_all(context.input(0), context.output(), context.threads());
}

void run_dropout(const KernelContext& context) {
  if (context.has_output(0)) run_copy(context);
  if (!context.has_output(1)) return;
  Tensor& mask = context.output(1);
  dispatch(kBool + kFloats + kHalfFloats, mask.dtype(), [&]<typename T>(T one) {
    if constexpr (HalfFloat<T>) {
      one = T::from(1);
    } else {
      one = 1;
    }
    std::fill_n(elements_as<T>(mask), mask.element_count(), one);
  });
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
  // Before opset 10 the mask has the type of the data.
  registry.add("Dropout", 1, plain_kernel(run_dropout), input_types(data_types(kFloats + kHalfFloats)));
  registry.add("Dropout", 10, plain_kernel(run_dropout));
}

}  // namespace ferrule::detail::cpu
