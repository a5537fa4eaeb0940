#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

namespace ferrule {

inline constexpr std::size_t kMaxRank = 16;

/// The sizes of a tensor's dimensions, held inline. The default is a scalar's. More than `kMaxRank`
/// dimensions are an error.
class Shape {
 public:
  Shape() = default;
  Shape(std::span<const std::int64_t> dims);
  Shape(std::initializer_list<std::int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  Shape(const std::vector<std::int64_t>& dims) : Shape(std::span(dims)) {}

  std::size_t rank() const { return rank_; }
  std::int64_t operator[](std::size_t axis) const { return dims_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return dims_[axis]; }
  std::int64_t back() const { return dims_[rank_ - 1]; }
  const std::int64_t* begin() const { return dims_.data(); }
  const std::int64_t* end() const { return dims_.data() + rank_; }
  void push_back(std::int64_t size);

  /// The product of the sizes of axes `first` to `last`, excluding `last`. It is an error if a size is
  /// negative or the product overflows.
  std::int64_t element_count(std::size_t first, std::size_t last) const;
  std::int64_t element_count() const { return element_count(0, rank_); }

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::size_t rank_ = 0;
  std::array<std::int64_t, kMaxRank> dims_{};
};

/// Such as "[1,3,224,224]".
std::string to_string(const Shape& shape);

}  // namespace ferrule
