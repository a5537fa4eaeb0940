// What a GPU kernel's `prepare` writes: the launches of one step, with all but their addresses filled in.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/element_operations.hpp"
#include "ops/movement.hpp"
#include "runtime/device.hpp"
#include "runtime/gpu/strides.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::gpu {

/// An address on the device that is known only in a run. With no offset it has the device's alignment.
struct Place {
  enum class Kind : std::uint8_t { None, Input, Output, Scratch, Fixed };

  Kind kind = Kind::None;
  std::size_t index = 0;
  /// The bytes of the whole tensor.
  std::size_t size = 0;
  const std::byte* fixed = nullptr;
  std::int64_t offset = 0;

  static Place of(const Tensor& tensor) { return {Kind::Fixed, 0, tensor.byte_size(), tensor.bytes()}; }
  Place plus(std::int64_t bytes) const { return {kind, index, size, fixed, offset + bytes}; }
  explicit operator bool() const { return kind != Kind::None; }
};

/// Gives the addresses of places.
struct Addresses {
  const KernelContext* context;
  void* operator()(const Place& place) const;
};

/// A dense tensor.
struct Operand {
  Place place;
  DataType type;
  Shape shape;
};

struct Strided {
  Place place{};
  Ints strides{};
};

/// Places a source of `sizes` at `before` in a dense result.
struct PaddedCopy {
  Shape sizes;
  Strided from;
  Ints before;
  Operand to;
  PadMode mode = PadMode::Constant;
  /// The constant is one element on the host, or one on the device, or else zero.
  std::optional<Tensor> constant{};
  Place fill{};
};

/// A provider derives its own, which says how to launch the few primitives that shared kernels consist of.
class Plan {
 public:
  /// Without a context, all places must be fixed ones.
  Plan(Device& device, KernelContext* context) : device_(&device), context_(context) {}
  virtual ~Plan() = default;

  const KernelContext& context() const { return *context_; }
  const Node& node() const { return context_->node(); }
  const Shape& shape(std::size_t input) const { return context_->input(input).shape(); }
  DataType dtype(std::size_t input = 0) const { return context_->input(input).dtype(); }
  const Tensor& result(std::size_t output = 0) const { return context_->output(output); }
  /// An input that the shape rule reads, and that is therefore on the host; null if it is omitted.
  const Tensor* value(std::size_t input) const {
    return context_->has_input(input) ? &context_->input(input) : nullptr;
  }

  /// No place if the node omits it.
  Place input(std::size_t index) const;
  Place output(std::size_t index = 0) const;
  Operand input_operand(std::size_t index) const { return {input(index), dtype(index), shape(index)}; }
  Operand result_operand() const { return {output(), result().dtype(), result().shape()}; }
  Place scratch(DataType type, std::int64_t count);
  /// A copy on the device that lives as long as the plan.
  Place upload(const Tensor& table);

  virtual void copy(DataType type, const Shape& sizes, const Strided& from, const Strided& to) = 0;
  void copy_dense(DataType type, const Shape& shape, const Strided& from, Place to) {
    copy(type, shape, from, {to, dense_strides(shape)});
  }
  virtual void pad(const PaddedCopy& padding) = 0;
  /// Repeats a host tensor's one element.
  virtual void fill(const Tensor& element, std::int64_t count, Place to) = 0;
  /// Takes slices along an axis. An index out of range makes the next `Device::synchronize` throw.
  virtual void gather(const Operand& from, std::size_t axis, const Operand& indices, Place to) = 0;
  /// Takes the first operand through the operations. All operands broadcast to the result.
  virtual void elementwise(std::span<const Operand> operands, const ElementOperations& operations,
                           const Operand& result) = 0;

  void add(std::function<void(const Addresses&)> call) { calls_.push_back(std::move(call)); }
  void run() const;

 protected:
  Device& any_device() const { return *device_; }

 private:
  Device* device_;
  KernelContext* context_;
  std::vector<std::function<void(const Addresses&)>> calls_;
  std::vector<Tensor> tables_;
};

/// The error for a `gather` on that device whose index was out of range.
[[noreturn]] void fail_for_index(DeviceId device);

}  // namespace ferrule::detail::gpu
