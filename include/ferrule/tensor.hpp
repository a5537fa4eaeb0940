#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ferrule/data_type.hpp"
#include "ferrule/device.hpp"
#include "ferrule/shape.hpp"

namespace ferrule {
namespace detail {
struct TensorAccess;
}

/// A dense, row-major array on a device. It is a handle: a copy shares the elements, and `clone` does not.
/// It either owns its elements or views someone else's.
class Tensor {
 public:
  /// No tensor: its type is `Undefined`.
  Tensor() = default;

  /// A new tensor on the CPU whose elements are not initialized (strings are empty).
  static Tensor empty(DataType type, const Shape& shape);
  static Tensor zeros(DataType type, const Shape& shape);

  /// A new tensor that holds a copy of `values`.
  template <typename T>
  static Tensor from(const std::vector<T>& values, const Shape& shape) {
    check_count(values.size(), shape);
    Tensor tensor = empty(data_type_of<T>(), shape);
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  /// Views memory that is aligned for its type. It must outlive the tensor, or be kept alive by `owner`.
  /// A view of const memory is read-only: it serves as an input and is refused as an output.
  static Tensor view(void* data, DataType type, const Shape& shape, std::shared_ptr<const void> owner = {},
                     DeviceId device = {});
  static Tensor view(const void* data, DataType type, const Shape& shape,
                     std::shared_ptr<const void> owner = {}, DeviceId device = {});

  template <typename T>
  static Tensor view(T* data, const Shape& shape) {
    static_assert(data_type_of<T>() != DataType::Undefined, "name the element type with a DataType");
    return view(data, data_type_of<T>(), shape);
  }

  /// Views a vector, array or span, which must hold exactly the elements of `shape`.
  template <std::ranges::contiguous_range Range>
  static Tensor view(Range&& values, const Shape& shape)
    requires(std::ranges::borrowed_range<Range> && !std::is_array_v<std::remove_reference_t<Range>>)
  {
    check_count(std::ranges::size(values), shape);
    return view(std::ranges::data(values), shape);
  }

  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  DeviceId device() const { return device_; }
  std::int64_t element_count() const { return count_; }
  std::size_t byte_size() const { return byte_size_; }
  bool is_read_only() const { return read_only_; }

  const std::byte* bytes() const { return data_; }
  std::byte* bytes() { return data_; }

  /// The elements. It is an error if `T` is not the tensor's type.
  template <typename T>
  const T* data() const {
    if (dtype_ != data_type_of<T>()) throw_wrong_type(data_type_of<T>());
    return reinterpret_cast<const T*>(data_);
  }
  template <typename T>
  T* data() {
    if (dtype_ != data_type_of<T>()) throw_wrong_type(data_type_of<T>());
    return reinterpret_cast<T*>(data_);
  }
  template <typename T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<std::size_t>(count_)};
  }
  template <typename T>
  std::span<T> values() {
    return {data<T>(), static_cast<std::size_t>(count_)};
  }

  /// A copy that owns its elements.
  Tensor clone() const;
  /// The same elements under another shape with the same count.
  Tensor reshaped(const Shape& shape) const;

 private:
  friend struct detail::TensorAccess;

  static void check_count(std::size_t count, const Shape& shape);
  [[noreturn]] void throw_wrong_type(DataType wanted) const;

  std::byte* data_ = nullptr;
  std::int64_t count_ = 0;
  std::size_t byte_size_ = 0;
  DataType dtype_ = DataType::Undefined;
  bool read_only_ = false;
  DeviceId device_;
  std::shared_ptr<const void> owner_;
  Shape shape_;
};

/// The type and shape, such as "float32[1,3,224,224]".
std::string to_string(const Tensor& tensor);

/// Reads a serialized ONNX `TensorProto`, the content of a `.pb` file, into a tensor that owns its elements.
Tensor parse_tensor_proto(std::span<const std::byte> bytes);

}  // namespace ferrule
