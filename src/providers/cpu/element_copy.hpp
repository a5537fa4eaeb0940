// Moving elements without looking at them: one piece of code for each width, and one for strings.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/thread_pool.hpp"
#include "ferrule/tensor.hpp"
#include "ir/graph.hpp"
#include "providers/cpu/strided_loop.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {

/// Calls `body(T{})` with a `T` that stands in for `type` in copies, and whose default is its zero.
template <typename Body>
void dispatch_movable(DataType type, const Body& body) {
  switch (type) {
    case DataType::String: return body(std::string());
    // A complex number is aligned only as its parts are.
    case DataType::Complex64: return body(std::array<float, 2>{});
    case DataType::Complex128: return body(std::array<double, 2>{});
    default: return dispatch_width(byte_width(type), body);
  }
}

/// The elements as a `T` of the same width, unchecked.
template <typename T>
const T* elements_as(const Tensor& tensor) {
  return reinterpret_cast<const T*>(tensor.bytes());
}
template <typename T>
T* elements_as(Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.bytes());
}

/// A `KernelCheck` that declines a node whose first output has several elements to a byte.
std::optional<std::string> check_movable(const Node& node);

/// Copies between tensors of one type and element count.
void copy_all(const Tensor& from, Tensor& to, const Threads& threads);
/// Sets every element of `to` to the one element of `value`.
void fill_all(const Tensor& value, Tensor& to, const Threads& threads);

/// Where the positions of a shape lie among a tensor's elements.
struct Placement {
  Strides strides{};
  std::int64_t offset = 0;
};

/// Copies the positions of a shape from one placement to another.
class StridedCopy {
 public:
  StridedCopy(const Shape& shape, const Placement& from, const Placement& to);

  std::int64_t count() const { return loop_.count() * group_size_; }

  void run(const Tensor& from, Tensor& to, const Threads& threads) const;
  /// Does a share of the work. Ranges that together cover `count()` copy each position once.
  void run(const Tensor& from, Tensor& to, std::int64_t begin, std::int64_t end) const;

  /// The same copy between placements that lie this much further on.
  StridedCopy shifted(std::int64_t from_distance, std::int64_t to_distance) const;

 private:
  template <typename T>
  void copy_groups(const T* from, T* to, std::int64_t begin, std::int64_t end) const;

  /// Visits groups of positions. A group is a whole run if runs are short, and otherwise one position.
  StridedLoop loop_;
  std::int64_t group_size_ = 1;
  StridedLoop::Offsets group_steps_{};
  std::int64_t from_offset_;
  std::int64_t to_offset_;
};

}  // namespace ferrule::detail::cpu
