#include "providers/cuda/plan.hpp"

#include <algorithm>

namespace ferrule::detail::cuda {
namespace {

class FunctionKernel final : public PlannedKernel {
 public:
  FunctionKernel(std::shared_ptr<CudaDevice> device, void (*function)(Plan&))
      : PlannedKernel(std::move(device)), function_(function) {}

 private:
  void write(Plan& plan) const override { function_(plan); }

  void (*function_)(Plan&);
};

}  // namespace

void* Addresses::operator()(const Place& place) const {
  const std::byte* base = place.fixed;
  if (place.kind == Place::Kind::Input) base = context->input(place.index).bytes();
  if (place.kind == Place::Kind::Output) base = context->output(place.index).bytes();
  if (place.kind == Place::Kind::Scratch) base = context->scratch<std::byte>(place.index);
  return const_cast<std::byte*>(base) + place.offset;
}

Place Plan::input(std::size_t index) const {
  return context_->has_input(index) ? Place{Place::Kind::Input, index} : Place{};
}

Place Plan::output(std::size_t index) const {
  return context_->has_output(index) ? Place{Place::Kind::Output, index} : Place{};
}

Place Plan::scratch(DataType type, std::int64_t count) {
  return {Place::Kind::Scratch, context_->reserve_scratch<std::byte>(to_index(count) * width_of(type))};
}

Place Plan::upload(const Tensor& table) {
  return Place::of(tables_.emplace_back(detail::upload(*device_, table)));
}

Choice Plan::choice_for(double multiply_adds) const {
  // Below this, any kernel is done in the time that launching it takes.
  constexpr double kWorthTiming = 1 << 20;
  const bool is_fixed = std::ranges::all_of(
      node().inputs, [](const Edge* input) { return input == nullptr || input->type.static_shape(); });
  return is_fixed && multiply_adds >= kWorthTiming ? Choice::Timed : Choice::Estimated;
}

void Plan::run() const {
  for (const auto& call : calls_) call({context_});
}

void PlannedKernel::prepare(KernelContext& context) const {
  for (const Value* value : context.input_values())
    to_index(value != nullptr ? value->tensor().element_count() : 0);
  for (const Value* value : context.output_values())
    to_index(value != nullptr ? value->tensor().element_count() : 0);
  Plan plan(*device_, &context);
  write(plan);
  context.set_plan(std::move(plan));
}

Tensor PlannedKernel::pack_constant(KernelSetup& setup, std::size_t input, std::int64_t count,
                                    Packing pack) const {
  const Tensor written = upload(*device_, setup.take_constant(input));
  Tensor packed = allocate_on(*device_, written.dtype(), {count});
  if (count == 0) return packed;
  Plan plan(*device_, nullptr);
  pack(plan, Place::of(written), Place::of(packed));
  plan.run();
  device_->synchronize();
  return packed;
}

void Kernels::add(std::string_view type, void (*write)(Plan&), KernelCheck check, std::string_view domain) {
  const auto create = [own = device, write](KernelSetup& /*setup*/) {
    return std::make_unique<FunctionKernel>(own, write);
  };
  registry.add(type, domain, 1, {create, std::move(check)});
}

std::optional<std::string> check_floats(const Node& node) {
  static const KernelCheck kCheck = input_types({DataType::Float32, DataType::Float16});
  return kCheck(node);
}

std::string not_implemented(const Node& node, std::string_view how) {
  return fmt::format("{} is not implemented {}", qualified_type(node), how);
}

}  // namespace ferrule::detail::cuda
