#include "base/memory_ledger.hpp"

#include <utility>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

thread_local MemoryLedger* current_ledger = nullptr;

}  // namespace

MemoryLedger::Scope::Scope(MemoryLedger* ledger) : outer_(std::exchange(current_ledger, ledger)) {}
MemoryLedger::Scope::~Scope() { current_ledger = outer_; }

MemoryLedger* MemoryLedger::current() { return current_ledger; }

void MemoryLedger::require_room(std::size_t size) {
  if (current_ledger != nullptr && size > current_ledger->limit_) const Charge refused(size);
}

MemoryLedger::Charge::Charge(std::size_t size) {
  if (current_ledger == nullptr) return;
  const std::size_t total = current_ledger->total_ += size;
  entry_ = {current_ledger,
            [ledger = current_ledger->shared_from_this(), size](const void*) { ledger->total_ -= size; }};
  if (total <= current_ledger->limit_) return;
  current_ledger->refused_total_ = total;
  fail(ErrorCode::OutOfMemory, "{} more bytes are past the memory limit", size);
}

void MemoryLedger::Charge::attach_to(std::shared_ptr<const void>& owner) {
  if (entry_)
    owner = std::make_shared<std::pair<std::shared_ptr<const void>, std::shared_ptr<const void>>>(
        std::move(entry_), std::move(owner));
}

}  // namespace ferrule::detail
