#include "base/memory_ledger.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

// What a tensor takes besides its elements: its shape, its owner and its place in a list.
constexpr std::size_t kTensorOverhead = 512;

thread_local MemoryLedger* current_ledger = nullptr;

}  // namespace

MemoryLedger::Scope::Scope(MemoryLedger* ledger) : outer_(std::exchange(current_ledger, ledger)) {}
MemoryLedger::Scope::~Scope() { current_ledger = outer_; }

MemoryLedger* MemoryLedger::current() { return current_ledger; }

void MemoryLedger::require_room(std::size_t size) {
  if (current_ledger != nullptr && size > current_ledger->limit_) const Charge refused(size);
}

void MemoryLedger::require_room_for_tensors(std::int64_t count) {
  require_room(static_cast<std::size_t>(std::min(count, std::int64_t{1} << 48U)) * kTensorOverhead);
}

void MemoryLedger::keep(std::size_t size) {
  if (current_ledger == nullptr) return;
  current_ledger->kept_ += size;
  current_ledger->check();
}

void MemoryLedger::begin_run() {
  if (*of_run_ > 0) of_run_ = std::make_shared<Counter>(0);
}

void MemoryLedger::check() {
  const std::size_t total = kept_ + *of_run_;
  if (total <= limit_) return;
  refused_total_ = total;
  fail(ErrorCode::OutOfMemory, "{} bytes are past the memory limit", total);
}

MemoryLedger::Charge::Charge(std::size_t size) {
  if (current_ledger == nullptr) return;
  size += kTensorOverhead;
  *current_ledger->of_run_ += size;
  entry_ = {current_ledger, [counter = current_ledger->of_run_, size](const void*) { *counter -= size; }};
  current_ledger->check();
}

void MemoryLedger::Charge::attach_to(std::shared_ptr<const void>& owner) {
  if (entry_)
    owner = std::make_shared<std::pair<std::shared_ptr<const void>, std::shared_ptr<const void>>>(
        std::move(entry_), std::move(owner));
}

}  // namespace ferrule::detail
