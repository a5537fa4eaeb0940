// Memory that the host cannot read, and the queue of work that uses it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>

#include "base/buffer.hpp"
#include "base/function_ref.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::detail {

enum class CopyKind : std::uint8_t { Upload, Download, Within };

/// Queued work that can be queued again, with the same arguments, at the cost of one launch.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() const = 0;
};

/// One session's queue on a device. Its copies and its provider's kernels run in order, at any time before
/// `synchronize` returns. It serves one caller at a time.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceId id() const = 0;

  /// What the offsets of values in an arena are multiples of. A power of two, and at least `kAlignment`.
  virtual std::size_t alignment() const { return kAlignment; }

  /// Uninitialized, and aligned to `alignment`. The memory outlives the device, and any thread may release
  /// it, also while queued work uses it.
  virtual std::shared_ptr<std::byte> allocate(std::size_t size) = 0;
  /// The host memory that the device copies fastest.
  virtual std::shared_ptr<std::byte> allocate_pinned(std::size_t size);

  /// An upload from memory that is not pinned has read it when it returns.
  virtual void copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) = 0;
  /// Waits for the queue, and raises the errors of its work.
  virtual void synchronize() = 0;
  /// Makes the queue wait for the work that produces or still reads the caller's own device tensors.
  virtual void await_caller() {}

  /// Absent if `record` may be called.
  virtual std::optional<std::string> why_no_recording() const { return "the device cannot record its work"; }
  /// Keeps the work that `enqueue` queues, and does not run it. After an error the queue is usable.
  virtual std::unique_ptr<Recording> record(FunctionRef<void()> enqueue);
};

/// One for the process, whichever module drives CUDA. Setup, capture and teardown hold it exclusively, since
/// an allocation can break another thread's capture. Replays share it.
std::shared_mutex& capture_mutex();

/// A tensor with no elements, whose type the executor sets later.
Tensor placeholder_on(DeviceId device);
/// Uninitialized tensors: in the device's memory, and in the host memory that it copies fastest.
Tensor allocate_on(Device& device, DataType type, const Shape& shape);
Tensor allocate_pinned(Device& device, DataType type, const Shape& shape);

/// Queues a copy between tensors of one size, of which at least one is on the device.
void enqueue_copy(Device& device, const Tensor& from, Tensor& to);
/// A copy of a host tensor on the device.
Tensor upload(Device& device, const Tensor& tensor);

}  // namespace ferrule::detail
