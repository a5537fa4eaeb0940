// Protobuf's wire format, for writing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/weight.hpp"

namespace ferrule::detail {

/// A message under construction. It refers to weights until it is serialized, so that nesting it copies none
/// and its size is known before any is read.
class Message {
 public:
  Message& integer(std::uint32_t field, std::int64_t value);
  Message& real(std::uint32_t field, float value);
  Message& text(std::uint32_t field, std::string_view value);
  Message& message(std::uint32_t field, Message value);
  /// The raw elements of a weight that holds no strings.
  Message& elements(std::uint32_t field, const Weight& weight);

  std::size_t size() const { return size_; }
  std::string serialize(const WeightResolver& weights) const;

 private:
  struct Piece {
    std::string bytes;
    /// Follows the bytes.
    std::optional<Weight> weight;
  };

  void append(std::string_view bytes);
  void append_varint(std::uint64_t value);
  void begin_delimited(std::uint32_t field, std::size_t length);

  std::vector<Piece> pieces_;
  std::size_t size_ = 0;
};

/// The bytes of a weight's raw elements.
std::size_t byte_size(const Weight& weight);

}  // namespace ferrule::detail
