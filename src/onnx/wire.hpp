// Protobuf's wire format, for bytes that nobody has checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ferrule::detail {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

enum class WireType : std::uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

/// Walks the fields of one message: `for (FieldReader field(bytes, "NodeProto"); field.next();)`. Malformed
/// bytes, or asking a field for a type that it does not have, are an `InvalidModel` error.
///
/// It stands in for `protozero::pbf_reader`, which cuts lengths to 32 bits and asserts on a wrong wire type.
class FieldReader {
 public:
  /// `message_type` is for errors.
  FieldReader(Bytes message, std::string_view message_type) : rest_(message), message_type_(message_type) {}

  /// Moves to the next field; false at the end.
  bool next();

  std::uint64_t number() const { return number_; }
  std::int64_t integer() const;
  float real() const;
  Bytes bytes() const { return payload(WireType::Delimited); }
  std::string_view text() const { return as_text(bytes()); }

  /// The encoded elements of a repeated number, back to back: one, or any number if the field is packed.
  Bytes elements(WireType element) const;
  void append_to(std::vector<std::int64_t>& values) const;
  void append_to(std::vector<float>& values) const;

  /// Whether the message is well formed up to a field that runs past its end.
  static bool is_cut_short(Bytes message);

 private:
  enum class Step { Field, End, CutShort, Malformed };

  Step advance();
  Bytes payload(WireType wanted) const;
  [[noreturn]] void throw_damaged(std::string_view fault) const;

  Bytes rest_;
  std::string_view message_type_;
  std::uint64_t number_ = 0;
  WireType type_ = WireType::Varint;
  Bytes payload_;
};

/// The number of varints that end inside `bytes`.
std::size_t count_varints(Bytes bytes);

/// Removes the first varint from `bytes`, and returns it.
std::uint64_t take_varint(Bytes& bytes);

}  // namespace ferrule::detail
