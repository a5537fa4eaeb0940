#include "providers/webgpu/queue.hpp"

#include <algorithm>
#include <utility>

#include "runtime/gpu/plan.hpp"

namespace ferrule::detail::webgpu {
namespace {

bool may_touch(const Command& command, const Location& start, std::size_t size) {
  const auto* copy = std::get_if<Copy>(&command);
  return copy == nullptr || std::ranges::any_of(std::array{copy->from, copy->to}, [&](const Location& own) {
           return own.buffer == start.buffer && own.offset < start.offset + size &&
                  start.offset < own.offset + copy->size;
         });
}

}  // namespace

Queue::Queue(const WebGpuOptions& options)
    : gpu_(open_gpu(options)), id_{DeviceType::WebGpu, static_cast<std::uint32_t>(options.device_id)} {}

// Writes that were never submitted, and bind groups that wait to be released, would keep buffers alive.
Queue::~Queue() {
  try {
    commands_.clear();
    gpu_.run({});
  } catch (const std::exception&) {
    // The device is lost, and its next user is told so.
  }
}

void Queue::copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) {
  if (kind == CopyKind::Download) {
    commands_.emplace_back(Download{gpu_.locate(from, size), to, size});
  } else if (kind == CopyKind::Upload) {
    // A write overtakes what is queued, which may still need that memory.
    const Location target = gpu_.locate(to, size);
    if (std::ranges::any_of(commands_,
                            [&](const Command& queued) { return may_touch(queued, target, size); }))
      submit();
    gpu_.write(from, target, size);
  } else if (Copy within{gpu_.locate(from, size), gpu_.locate(to, size), size};
             within.from.buffer != within.to.buffer) {
    commands_.emplace_back(std::move(within));
  } else {
    // WebGPU copies only from one buffer to another.
    const Location between = gpu_.locate(allocate(size).get(), size);
    commands_.emplace_back(Copy{within.from, between, size});
    commands_.emplace_back(Copy{between, within.to, size});
  }
}

void Queue::synchronize() {
  if (!commands_.empty()) submit();
  if (std::exchange(has_faulted_, false)) gpu::fail_for_index(id_);
}

const Tensor& Queue::fault() {
  // A new buffer holds zeros.
  if (!fault_) fault_ = allocate_on(*this, DataType::UInt32, {1});
  return *fault_;
}

void Queue::submit() {
  std::uint32_t word = 0;
  auto* const bytes = reinterpret_cast<std::byte*>(&word);
  std::vector<Command> commands = std::exchange(commands_, {});
  if (std::exchange(watches_fault_, false))
    commands.emplace_back(Download{gpu_.locate(fault().bytes(), sizeof(word)), bytes, sizeof(word)});
  gpu_.run(commands);
  // The next run has as many, and need not allocate.
  commands.clear();
  commands_ = std::move(commands);
  if (std::exchange(word, 0) == 0) return;
  has_faulted_ = true;
  gpu_.write(bytes, gpu_.locate(fault().bytes(), sizeof(word)), sizeof(word));
}

}  // namespace ferrule::detail::webgpu
