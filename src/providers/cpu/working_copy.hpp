#pragma once

#include <cstddef>

#include "base/arithmetic.hpp"
#include "providers/cpu/cast.hpp"
#include "providers/cpu/type_dispatch.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// An input or output in the type that a kernel computes in: the tensor itself if it has that type, and
/// otherwise a copy in scratch memory.
class WorkingCopy {
 public:
  /// For `prepare`.
  WorkingCopy(KernelContext& context, const Tensor& tensor, DataType type) : type_(type) {
    if (tensor.dtype() == type) return;
    place_ = context.reserve_scratch<std::byte>(checked_mul(tensor.element_count(), byte_width(type)));
  }

  DataType type() const { return type_; }

  const std::byte* read(const KernelContext& context, const Tensor& input) const {
    if (input.dtype() == type_) return input.bytes();
    auto* copy = context.scratch<std::byte>(place_);
    convert(context.threads(), input.dtype(), input.bytes(), type_, copy, input.element_count());
    return copy;
  }

  /// Calls `fill(bytes)`, and makes what that wrote the elements of `output`.
  template <typename Fill>
  void write(const KernelContext& context, Tensor& output, const Fill& fill) const {
    if (output.dtype() == type_) return fill(output.bytes());
    auto* copy = context.scratch<std::byte>(place_);
    fill(copy);
    convert(context.threads(), type_, copy, output.dtype(), output.bytes(), output.element_count());
  }

 private:
  DataType type_;
  std::size_t place_ = 0;
};

}  // namespace ferrule::detail::cpu
