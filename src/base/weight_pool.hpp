#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/buffer.hpp"
#include "base/function_ref.hpp"

namespace ferrule::detail {

/// Memory for the packed weights of one program. They lie one after another on huge pages, in the order in
/// which a run reads them, which spares the TLB and lets a kernel prefetch the start of the next one's.
///
/// Building a program asks for the same blocks in the same order every time, so a pool can keep those of one
/// build, and hand them out in another.
class WeightPool {
 public:
  struct Block {
    std::shared_ptr<const std::byte> data;
    std::size_t size = 0;
  };

  WeightPool() = default;
  /// Remembers all that it packs, as `blocks`.
  static WeightPool recording() { return {Mode::Recording, {}}; }
  /// Hands these out in place of packing, for as long as they have the sizes that are asked for.
  static WeightPool replaying(std::vector<Block> blocks) { return {Mode::Replaying, std::move(blocks)}; }

  /// Uninitialized, and aligned to `kAlignment`. It outlives the pool, and is never recorded.
  std::shared_ptr<std::byte> allocate(std::size_t size);
  /// A block that `fill` writes, or that it wrote in an earlier build.
  std::shared_ptr<const std::byte> pack(std::size_t size, FunctionRef<void(std::byte*)> fill);

  /// Whether it records or replays.
  bool is_cached() const { return mode_ != Mode::Plain; }
  const std::vector<Block>& blocks() const { return blocks_; }
  /// Whether it has handed out all of the blocks that it was given, and packed nothing.
  bool has_replayed_all() const { return mode_ == Mode::Replaying && next_ == blocks_.size(); }

 private:
  enum class Mode : std::uint8_t { Plain, Recording, Replaying };

  WeightPool(Mode mode, std::vector<Block> blocks) : mode_(mode), blocks_(std::move(blocks)) {}

  Mode mode_ = Mode::Plain;
  std::vector<Block> blocks_;
  std::size_t next_ = 0;
  std::shared_ptr<Buffer> chunk_;
  std::size_t used_ = 0;
  std::size_t total_ = 0;
};

}  // namespace ferrule::detail
