#include "providers/cpu/element_copy.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::detail::cpu {
namespace {

/// Up to this length, finding the next run costs as much as copying one, so the runs are taken as a matrix.
constexpr std::int64_t kShortRun = 64;

/// Up to this length, even starting a run costs more than its elements, so runs are copied as columns.
constexpr std::int64_t kTinyRun = 4;

/// Columns are copied in pieces this long, which stay in the first-level cache until the last column.
constexpr std::int64_t kColumnLength = 128;

template <typename T>
void copy_run(const T* from, std::int64_t from_step, T* to, std::int64_t to_step, std::int64_t length) {
  if (to_step == 1 && from_step == 1) {
    std::copy_n(from, length, to);
  } else if (to_step == 1 && from_step == 0) {
    std::fill_n(to, length, T(*from));
  } else {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
  }
}

struct Steps {
  std::int64_t row;
  std::int64_t column;
};

template <typename T>
void copy_matrix(const T* from, const Steps from_steps, T* to, const Steps to_steps, std::int64_t rows,
                 std::int64_t columns) {
  if (columns > kTinyRun) {
    for (std::int64_t row = 0; row < rows; ++row) {
      copy_run(from + row * from_steps.row, from_steps.column, to + row * to_steps.row, to_steps.column,
               columns);
    }
    return;
  }
  for (std::int64_t row = 0; row < rows; row += kColumnLength) {
    for (std::int64_t column = 0; column < columns; ++column) {
      copy_run(from + row * from_steps.row + column * from_steps.column, from_steps.row,
               to + row * to_steps.row + column * to_steps.column, to_steps.row,
               std::min(kColumnLength, rows - row));
    }
  }
}

}  // namespace

std::optional<std::string> check_movable(const Node& node) {
  const DataType type = node.output()->type.dtype;
  if (type == DataType::Undefined || bit_width(type) % 8 == 0) return std::nullopt;
  return fmt::format("{} is not implemented for {}, whose elements are narrower than a byte", node.op_type,
                     type);
}

void copy_all(const Tensor& from, Tensor& to, const Threads& threads) {
  const auto copy = [&]<typename T>(std::int64_t count, const T* source, T* target) {
    threads.for_ranges(count, 1, [&](std::int64_t begin, std::int64_t end) {
      std::copy(source + begin, source + end, target + begin);
    });
  };
  if (bit_width(to.dtype()) % 8 != 0)
    return copy(static_cast<std::int64_t>(to.byte_size()), from.bytes(), to.bytes());
  dispatch_movable(to.dtype(), [&]<typename T>(const T&) {
    copy(to.element_count(), elements_as<T>(from), elements_as<T>(to));
  });
}

void fill_all(const Tensor& value, Tensor& to, const Threads& threads) {
  dispatch_movable(to.dtype(), [&]<typename T>(const T&) {
    threads.for_ranges(to.element_count(), 1, [&](std::int64_t begin, std::int64_t end) {
      copy_run(elements_as<T>(value), 0, elements_as<T>(to) + begin, 1, end - begin);
    });
  });
}

StridedCopy::StridedCopy(const Shape& shape, const Placement& from, const Placement& to)
    : loop_(shape, {from.strides, to.strides}), from_offset_(from.offset), to_offset_(to.offset) {
  if (loop_.run_length() > kShortRun || loop_.count() <= loop_.run_length()) return;
  group_steps_ = loop_.run_steps();
  Shape groups = shape;
  for (std::size_t axis = shape.rank(); group_size_ < loop_.run_length();) {
    group_size_ *= std::exchange(groups[--axis], 1);
  }
  loop_ = StridedLoop(groups, {from.strides, to.strides});
}

template <typename T>
void StridedCopy::copy_groups(const T* from, T* to, std::int64_t begin, std::int64_t end) const {
  const std::int64_t from_step = loop_.run_steps()[0];
  const std::int64_t to_step = loop_.run_steps()[1];
  loop_.for_each_run(begin, end, [&](std::int64_t, const StridedLoop::Offsets& at, std::int64_t length) {
    if (group_size_ == 1) return copy_run(from + at[0], from_step, to + at[1], to_step, length);
    copy_matrix(from + at[0], {from_step, group_steps_[0]}, to + at[1], {to_step, group_steps_[1]}, length,
                group_size_);
  });
}

void StridedCopy::run(const Tensor& from, Tensor& to, std::int64_t begin, std::int64_t end) const {
  if (begin == end) return;
  dispatch_movable(to.dtype(), [&]<typename T>(const T&) {
    copy_groups(elements_as<T>(from) + from_offset_, elements_as<T>(to) + to_offset_, begin / group_size_,
                end / group_size_);
  });
}

void StridedCopy::run(const Tensor& from, Tensor& to, const Threads& threads) const {
  threads.for_ranges(count(), 1, [&](std::int64_t begin, std::int64_t end) { run(from, to, begin, end); });
}

StridedCopy StridedCopy::shifted(std::int64_t from_distance, std::int64_t to_distance) const {
  StridedCopy copy = *this;
  copy.from_offset_ += from_distance;
  copy.to_offset_ += to_distance;
  return copy;
}

}  // namespace ferrule::detail::cpu
