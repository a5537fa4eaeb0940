#include "providers/cuda/layer.hpp"

namespace ferrule::detail::cuda {

Layer::Layer(Plan& plan, const Shape& sums, const Operand& result)
    : plan_(plan),
      params_(epilogue_params(plan.node().attributes)),
      sums_{result.place, result.type, sums},
      result_(result) {
  // A residual may broadcast the sums to a larger result.
  if (sums.element_count() != result.shape.element_count())
    sums_.place = plan.scratch(result.type, sums.element_count());
}

bool Layer::is_residual_first() const { return plan_.input(kResidualInput) && !params_.residual_last; }

void Layer::finish(CudaDevice::Problem problem, double multiply_adds, Place x, Place weights) {
  const Place residual = plan_.input(kResidualInput);
  Epilogue fused{.has_bias = static_cast<bool>(bias()),
                 .has_residual = is_residual_first() && plan_.shape(kResidualInput) == sums_.shape};
  fused.has_relu = to_string(params_.activation) == "relu" && fused.has_residual == is_residual_first();
  for (const Epilogue& epilogue : {fused, Epilogue{}}) {
    std::visit([&](auto& typed) { typed.epilogue = epilogue; }, problem);
    auto routine = plan_.device().plan(problem, plan_.choice_for(multiply_adds));
    if (!routine) continue;
    plan_routine(plan_, std::move(routine), x, weights, sums(), bias(), residual);
    return plan_rest(!epilogue.has_bias, !epilogue.has_residual, !epilogue.has_relu);
  }
  fail(ErrorCode::Unsupported, "NVIDIA's libraries have no kernel for these sizes");
}

void Layer::finish_zeros() {
  plan_.fill(Tensor::zeros(sums_.type, {}), sums_.shape.element_count(), sums());
  plan_rest(true, true, true);
}

Operation Layer::own_activation() const {
  return is_residual_first() ? Operation{} : operation_of(params_.activation);
}

void Layer::finish_own() { plan_rest(false, true, is_residual_first()); }

void Layer::plan_rest(bool adds_bias, bool adds_residual, bool activates) {
  std::vector<Operand> operands = {sums_};
  ElementOperations operations;
  const auto add = [&](std::size_t input) {
    if (!plan_.input(input)) return;
    operands.push_back(plan_.input_operand(input));
    operations.push_back({Function::Add});
  };
  if (adds_bias) add(kBiasInput);
  if (adds_residual && !params_.residual_last) add(kResidualInput);
  if (activates && params_.activation.kind != ActivationKind::None)
    operations.push_back(operation_of(params_.activation));
  if (adds_residual && params_.residual_last) add(kResidualInput);
  if (!operations.empty()) plan_.elementwise(operands, operations, result_);
}

void plan_routine(Plan& plan, std::shared_ptr<const Routine> routine, Place x, Place weights, Place result,
                  Place bias, Place residual) {
  plan.add([=, routine = std::move(routine)](const Addresses& at) {
    routine->launch({at(x), at(weights), at(bias), at(residual), at(result)});
  });
}

}  // namespace ferrule::detail::cuda
