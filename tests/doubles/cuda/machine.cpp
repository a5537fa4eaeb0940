#include "doubles/cuda/machine.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/fail.hpp"

namespace ferrule::detail::cuda {
namespace {

// A NaN in float32 and in float16.
constexpr int kPoison = 0xFF;
constexpr std::size_t kAlignment = 256;
const auto kPage = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

std::size_t rounded_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

/// The entry that starts at or before the address, or the end.
template <typename Map>
auto entry_before(const Map& map, const void* address) {
  const auto above = map.upper_bound(static_cast<const std::byte*>(address));
  return above == map.begin() ? map.end() : std::prev(above);
}

}  // namespace

Machine& Machine::get() {
  static auto* const kMachine = new Machine;
  return *kMachine;
}

void* Machine::allocate(std::size_t size) {
  happen("allocate", ErrorCode::OutOfMemory);
  const std::size_t mapped = rounded_up(size, kPage);
  void* pages = mmap(nullptr, mapped + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail(ErrorCode::OutOfMemory, "the double has no room for {} bytes", size);
  std::memset(pages, kPoison, mapped);
  mprotect(pages, mapped + kPage, PROT_NONE);
  std::byte* start = static_cast<std::byte*>(pages) + mapped - rounded_up(size, kAlignment);
  blocks_[start] = {static_cast<std::byte*>(pages), mapped, size};
  ++counts["blocks"];
  return start;
}

void Machine::release(void* memory) {
  auto* start = static_cast<std::byte*>(memory);
  const Block block = blocks_.at(start);
  mprotect(block.pages, block.mapped, PROT_READ);
  const auto is_written = [](std::byte byte) { return byte != std::byte{kPoison}; };
  if (std::any_of(block.pages, start, is_written) ||
      std::any_of(start + block.size, block.pages + block.mapped, is_written))
    ++counts["violation"];
  munmap(block.pages, block.mapped + kPage);
  blocks_.erase(start);
  --counts["blocks"];
}

void* Machine::allocate_pinned(std::size_t size) {
  auto* memory = new (std::align_val_t{kAlignment}) std::byte[size];
  std::memset(memory, kPoison, size);
  pinned_[memory] = size;
  return memory;
}

void Machine::release_pinned(void* memory) {
  pinned_.erase(static_cast<std::byte*>(memory));
  operator delete[](memory, std::align_val_t{kAlignment});
}

bool Machine::is_device(const void* address, std::size_t size) const {
  const auto block = entry_before(blocks_, address);
  return block != blocks_.end() &&
         static_cast<const std::byte*>(address) + size <= block->first + block->second.size;
}

bool Machine::is_pinned(const void* address) const {
  const auto block = entry_before(pinned_, address);
  return block != pinned_.end() && address < block->first + block->second;
}

void Machine::protect(int access) const {
  for (const auto& [start, block] : blocks_) mprotect(block.pages, block.mapped, access);
}

void Machine::execute(FunctionRef<void()> work) {
  protect(PROT_READ | PROT_WRITE);
  const auto close = [](const Machine* machine) { machine->protect(PROT_NONE); };
  const std::unique_ptr<const Machine, decltype(close)> open(this);
  work();
}

void Machine::happen(const std::string& event, ErrorCode code) {
  const std::int64_t count = ++counts[event];
  if (failures_[event] == count) fail(code, "the double was told to fail at this {}", event);
}

void Machine::fail_at(const std::string& event, std::int64_t occurrence) {
  failures_[event] = counts[event] + occurrence;
}

}  // namespace ferrule::detail::cuda
