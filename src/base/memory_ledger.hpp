#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace ferrule::detail {

/// Counts the bytes of the tensors that threads allocate while it is theirs, until those are freed.
class MemoryLedger : public std::enable_shared_from_this<MemoryLedger> {
 public:
  explicit MemoryLedger(std::size_t limit) : limit_(limit) {}

  /// Makes a ledger, or none, this thread's for a while.
  class Scope {
   public:
    explicit Scope(MemoryLedger* ledger);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    MemoryLedger* outer_;
  };
  /// This thread's, or null.
  static MemoryLedger* current();

  /// Bytes that count on this thread's ledger, if it has one. Past the limit it is an `OutOfMemory` error.
  class Charge {
   public:
    explicit Charge(std::size_t size);
    /// Makes them count for as long as the memory has an owner.
    void attach_to(std::shared_ptr<const void>& owner);

   private:
    std::shared_ptr<const void> entry_;
  };

  /// Refuses a tensor that could never be charged, before any work is spent on it.
  static void require_room(std::size_t size);

  /// The total that a refused charge would have made, or 0 if none was refused.
  std::size_t refused_total() const { return refused_total_; }

 private:
  const std::size_t limit_;
  std::atomic<std::size_t> total_ = 0;
  std::atomic<std::size_t> refused_total_ = 0;
};

}  // namespace ferrule::detail
