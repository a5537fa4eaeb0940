#include "base/weight_pool.hpp"

#include <algorithm>

namespace ferrule::detail {
namespace {

// Up to here weights are allocated one by one, so that a small model does not hold a whole huge page.
constexpr std::size_t kSmallModel = std::size_t{1} << 20U;
// The end of a chunk that is never touched takes no memory.
constexpr std::size_t kChunkSize = std::size_t{64} << 20U;

}  // namespace

std::shared_ptr<std::byte> WeightPool::allocate(std::size_t size) {
  size = (size + kAlignment - 1) / kAlignment * kAlignment;
  total_ += size;
  if (!chunk_ || size > chunk_->size() - used_) {
    chunk_ = std::make_shared<Buffer>(total_ <= kSmallModel ? size : std::max(size, kChunkSize));
    used_ = 0;
  }
  used_ += size;
  return {chunk_, chunk_->data() + used_ - size};
}

std::shared_ptr<const std::byte> WeightPool::pack(std::size_t size, FunctionRef<void(std::byte*)> fill) {
  if (mode_ == Mode::Replaying) {
    if (next_ < blocks_.size() && blocks_[next_].size == size) return blocks_[next_++].data;
    mode_ = Mode::Plain;
  }
  std::shared_ptr<std::byte> block = allocate(size);
  // What `fill` leaves out must not carry the process's earlier data into a file.
  if (mode_ == Mode::Recording) std::fill_n(block.get(), size, std::byte{});
  fill(block.get());
  if (mode_ == Mode::Recording) blocks_.push_back({block, size});
  return block;
}

}  // namespace ferrule::detail
