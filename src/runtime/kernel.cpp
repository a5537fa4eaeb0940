#include "runtime/kernel.hpp"

#include "base/arithmetic.hpp"
#include "base/buffer.hpp"

namespace ferrule::detail {

std::size_t KernelContext::reserve_scratch_bytes(std::int64_t count, std::size_t element_size) {
  const auto place = static_cast<std::int64_t>(scratch_size_);
  const std::int64_t end = checked_add(place, checked_mul(count, static_cast<std::int64_t>(element_size)));
  scratch_size_ = static_cast<std::size_t>(checked_mul(ceil_div(end, kAlignment), kAlignment));
  return static_cast<std::size_t>(place);
}

}  // namespace ferrule::detail
