#pragma once

#include <span>
#include <vector>

#include "runtime/frame.hpp"

namespace ferrule::detail {

/// Joins a frame's inputs and outputs to a caller's tensors, which may be on the host or on any of the
/// program's devices. It never keeps a caller's tensor alive.
class Boundary {
 public:
  Boundary(const Program& program, Frame& frame);

  /// It is an error if the program does not use the device.
  MemoryId memory_of(DeviceId device) const {
    return device == DeviceId{} ? kHostMemory : find_memory(device);
  }
  /// Whether steps can use a caller's tensor in that memory as it is.
  bool can_bind(SlotId slot, MemoryId memory) const {
    return memory == kHostMemory || memory == program_.slots[slot].caller_memory;
  }

  /// Makes the queues of these values' devices wait for the caller's own work.
  void await_caller(std::span<const Value* const> values) const;

  /// A null input takes its default.
  void bind_inputs(std::span<const Value* const> inputs);
  /// Has an output written to `target`, which has its type and can be bound.
  void bind_output(SlotId slot, const Tensor& target);
  /// Has an output written to a tensor of the boundary's own: in that memory if it can be, else on the host.
  void stage_output(SlotId slot, MemoryId memory);
  /// Copies a staged or dynamic output, and waits for that.
  void copy_output(SlotId slot, Tensor target) const;

  /// Lets go of the dynamic outputs and of the caller's containers.
  void release();

 private:
  MemoryId find_memory(DeviceId device) const;
  void download_input(std::size_t index, const Tensor& given);
  void copy_now(const Tensor& from, Tensor& to) const;

  const Program& program_;
  Frame& frame_;
  /// For each input, a copy for when it comes on a device and the host needs it.
  std::vector<Tensor> downloaded_;
  /// For each output, where it goes when it cannot go to the caller at once.
  std::vector<Tensor> staged_;
};

}  // namespace ferrule::detail
