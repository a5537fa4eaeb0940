#include "runtime/gpu/plan.hpp"

#include "base/arithmetic.hpp"

namespace ferrule::detail::gpu {

void* Addresses::operator()(const Place& place) const {
  const std::byte* base = place.fixed;
  if (place.kind == Place::Kind::Input) base = context->input(place.index).bytes();
  if (place.kind == Place::Kind::Output) base = context->output(place.index).bytes();
  if (place.kind == Place::Kind::Scratch) base = context->scratch<std::byte>(place.index);
  return const_cast<std::byte*>(base) + place.offset;
}

Place Plan::input(std::size_t index) const {
  if (!context_->has_input(index)) return {};
  return {Place::Kind::Input, index, context_->input(index).byte_size()};
}

Place Plan::output(std::size_t index) const {
  if (!context_->has_output(index)) return {};
  return {Place::Kind::Output, index, result(index).byte_size()};
}

Place Plan::scratch(DataType type, std::int64_t count) {
  const auto alignment = static_cast<std::int64_t>(device_->alignment());
  const std::int64_t size = checked_mul(count, width_of(type));
  return {Place::Kind::Scratch,
          context_->reserve_scratch<std::byte>(checked_mul(ceil_div(size, alignment), alignment)),
          static_cast<std::size_t>(size)};
}

Place Plan::upload(const Tensor& table) {
  return Place::of(tables_.emplace_back(detail::upload(*device_, table)));
}

void Plan::run() const {
  for (const auto& call : calls_) call({context_});
}

void fail_for_index(DeviceId device) {
  fail(
      ErrorCode::InvalidArgument,
      "an index of a Gather on {} is out of range. Check the model's inputs; a run on the CPU names the node "
      "and the index.",
      device);
}

}  // namespace ferrule::detail::gpu
