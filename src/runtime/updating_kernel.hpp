#pragma once

#include <cstddef>
#include <optional>

#include "runtime/kernel.hpp"

namespace ferrule::detail {

/// A kernel on the host with an output that is one of its inputs after a small change, as a decoder's cache
/// is. Where a caller gives one buffer for both, the kernel finds them at one address and copies nothing.
class UpdatingKernel : public Kernel {
 public:
  /// The input whose memory this output may have.
  virtual std::optional<std::size_t> updated_input(std::size_t output) const = 0;
};

}  // namespace ferrule::detail
