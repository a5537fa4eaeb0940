#pragma once

#include <cstddef>
#include <memory>

#include "base/buffer.hpp"

namespace ferrule::detail {

/// Memory for the packed weights of one program. They lie one after another on huge pages, in the order in
/// which a run reads them, which spares the TLB and lets a kernel prefetch the start of the next one's.
class WeightPool {
 public:
  /// Uninitialized, and aligned to `kAlignment`. It outlives the pool.
  std::shared_ptr<std::byte> allocate(std::size_t size);

 private:
  std::shared_ptr<Buffer> chunk_;
  std::size_t used_ = 0;
  std::size_t total_ = 0;
};

}  // namespace ferrule::detail
