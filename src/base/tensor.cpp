#include "ferrule/tensor.hpp"

#include <cstring>
#include <new>

#include "base/arithmetic.hpp"
#include "base/buffer.hpp"
#include "base/fail.hpp"
#include "base/memory_ledger.hpp"
#include "base/tensor_access.hpp"

namespace ferrule {
namespace {

using detail::fail;

std::size_t alignment_of(DataType type) {
  if (type == DataType::String) return alignof(std::string);
  if (type == DataType::Complex64) return alignof(float);
  return std::clamp<std::size_t>(bit_width(type) / 8, 1, alignof(double));
}

}  // namespace

Tensor Tensor::empty(DataType type, const Shape& shape) {
  Tensor tensor;
  detail::TensorAccess::set_type(tensor, type, shape);
  try {
    detail::MemoryLedger::Charge charge(tensor.byte_size_);
    if (type == DataType::String) {
      auto strings = std::make_shared<std::vector<std::string>>(tensor.count_);
      tensor.data_ = reinterpret_cast<std::byte*>(strings->data());
      tensor.owner_ = std::move(strings);
    } else {
      auto buffer = std::make_shared<detail::Buffer>(tensor.byte_size_);
      tensor.data_ = buffer->data();
      tensor.owner_ = std::move(buffer);
    }
    charge.attach_to(tensor.owner_);
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "could not allocate a tensor of {}", tensor);
  }
  return tensor;
}

Tensor Tensor::zeros(DataType type, const Shape& shape) {
  Tensor tensor = empty(type, shape);
  if (type != DataType::String) std::memset(tensor.data_, 0, tensor.byte_size_);
  return tensor;
}

Tensor Tensor::view(void* data, DataType type, const Shape& shape, std::shared_ptr<const void> owner,
                    DeviceId device) {
  Tensor tensor;
  detail::TensorAccess::set_type(tensor, type, shape);
  if (tensor.count_ > 0 && data == nullptr) {
    fail(ErrorCode::InvalidArgument, "a view of {} needs memory, but the pointer is null", tensor);
  }
  if (tensor.count_ > 0 && (reinterpret_cast<std::uintptr_t>(data) & (alignment_of(type) - 1)) != 0) {
    fail(ErrorCode::InvalidArgument,
         "a view of {} needs memory aligned to {} bytes. Copy the elements first.", tensor,
         alignment_of(type));
  }
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = std::move(owner);
  tensor.device_ = device;
  return tensor;
}

Tensor Tensor::view(const void* data, DataType type, const Shape& shape, std::shared_ptr<const void> owner,
                    DeviceId device) {
  Tensor tensor = view(const_cast<void*>(data), type, shape, std::move(owner), device);
  tensor.read_only_ = true;
  return tensor;
}

Tensor Tensor::clone() const {
  if (dtype_ == DataType::Undefined) return {};
  if (!device_.type.is_host_accessible()) {
    fail(ErrorCode::InvalidArgument, "a tensor on {} cannot be cloned from the host", device_);
  }
  Tensor copy = empty(dtype_, shape_);
  detail::copy_elements(*this, copy);
  return copy;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  check_count(static_cast<std::size_t>(count_), shape);
  Tensor tensor = *this;
  tensor.shape_ = shape;
  return tensor;
}

void Tensor::check_count(std::size_t count, const Shape& shape) {
  if (static_cast<std::int64_t>(count) != shape.element_count()) {
    fail(ErrorCode::InvalidArgument, "the shape {} has {} elements, but {} were given", shape,
         shape.element_count(), count);
  }
}

void Tensor::throw_wrong_type(DataType wanted) const {
  fail(ErrorCode::InvalidArgument, "a tensor of {} cannot be read as {}", *this, wanted);
}

std::string to_string(const Tensor& tensor) { return fmt::format("{}{}", tensor.dtype(), tensor.shape()); }

namespace detail {

void TensorAccess::set_type(Tensor& tensor, DataType type, const Shape& shape) {
  if (bit_width(type) == 0) fail(ErrorCode::InvalidArgument, "a tensor needs an element type");
  const std::int64_t count = shape.element_count();
  const std::size_t size = byte_size(type, count);
  if (size > kMaxTensorBytes) {
    fail(ErrorCode::OutOfMemory,
         "could not allocate a tensor of {}{}: it has {} bytes, and the limit is 4 TiB", type, shape, size);
  }
  tensor.byte_size_ = size;
  tensor.count_ = count;
  tensor.dtype_ = type;
  tensor.shape_ = shape;
}

std::size_t byte_size(DataType type, std::int64_t count) {
  return static_cast<std::size_t>(
      ceil_div(checked_mul(count, static_cast<std::int64_t>(bit_width(type))), 8));
}

void copy_elements(const Tensor& from, Tensor& to) {
  if (from.element_count() == 0 || from.bytes() == to.bytes()) return;
  if (from.dtype() == DataType::String) {
    std::ranges::copy(from.values<std::string>(), to.data<std::string>());
  } else {
    std::memmove(to.bytes(), from.bytes(), from.byte_size());
  }
}

void normalize_bools(Tensor& tensor) {
  if (tensor.dtype() != DataType::Bool) return;
  for (std::byte& byte : std::span(tensor.bytes(), tensor.byte_size())) byte = std::min(byte, std::byte{1});
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() == DataType::String)
    return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  return a.byte_size() == 0 || std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const std::less<> before;
  return a.byte_size() > 0 && b.byte_size() > 0 && before(a.bytes(), b.bytes() + b.byte_size()) &&
         before(b.bytes(), a.bytes() + a.byte_size());
}

std::vector<std::int64_t> to_int64s(const Tensor& tensor) {
  const auto widen = [](auto values) { return std::vector<std::int64_t>(values.begin(), values.end()); };
  switch (tensor.dtype()) {
    case DataType::Int64: return widen(tensor.values<std::int64_t>());
    case DataType::Int32: return widen(tensor.values<std::int32_t>());
    case DataType::Bool: return widen(tensor.values<bool>());
    default: fail(ErrorCode::InvalidModel, "a tensor of {} stands where integers are needed", tensor);
  }
}

}  // namespace detail
}  // namespace ferrule
