#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace ferrule::detail {

/// Counts the bytes of the tensors that threads allocate while it is theirs, until those are freed or the
/// next run begins.
class MemoryLedger {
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

  /// A tensor that counts on this thread's ledger, if it has one. Past the limit it is an `OutOfMemory`
  /// error.
  class Charge {
   public:
    explicit Charge(std::size_t size);
    /// Makes it count for as long as the memory has an owner.
    void attach_to(std::shared_ptr<const void>& owner);

   private:
    std::shared_ptr<const void> entry_;
  };

  /// The same for bytes that stay from run to run, and so count for as long as the ledger lives.
  static void keep(std::size_t size);

  /// Refuses what could never be charged, before any work is spent on it.
  static void require_room(std::size_t size);
  static void require_room_for_tensors(std::int64_t count);

  /// Forgets the tensors of earlier runs, which are the user's now.
  void begin_run();

  /// The total that a refused charge would have made, or 0 if none was refused.
  std::size_t refused_total() const { return refused_total_; }

 private:
  using Counter = std::atomic<std::size_t>;

  void check();

  const std::size_t limit_;
  Counter kept_ = 0;
  std::shared_ptr<Counter> of_run_ = std::make_shared<Counter>(0);
  Counter refused_total_ = 0;
};

}  // namespace ferrule::detail
