#include "onnx/message.hpp"

#include <protozero/varint.hpp>
#include <utility>

#include "base/tensor_access.hpp"
#include "onnx/wire.hpp"

namespace ferrule::detail {
namespace {

// A longer piece, such as an engine, is moved into the message around it and not copied.
constexpr std::size_t kMaxCopiedBytes = 4096;

std::uint64_t tag(std::uint32_t field, WireType type) { return field << 3U | static_cast<unsigned>(type); }

}  // namespace

Message& Message::integer(std::uint32_t field, std::int64_t value) {
  append_varint(tag(field, WireType::Varint));
  append_varint(static_cast<std::uint64_t>(value));
  return *this;
}

Message& Message::real(std::uint32_t field, float value) {
  append_varint(tag(field, WireType::Fixed32));
  append(as_text(std::as_bytes(std::span(&value, 1))));
  return *this;
}

Message& Message::text(std::uint32_t field, std::string_view value) {
  begin_delimited(field, value.size());
  append(value);
  return *this;
}

Message& Message::message(std::uint32_t field, Message value) {
  begin_delimited(field, value.size_);
  const std::size_t total = size_ + value.size_;
  for (Piece& piece : value.pieces_) {
    if (piece.weight || piece.bytes.size() > kMaxCopiedBytes) {
      pieces_.push_back(std::move(piece));
    } else {
      append(piece.bytes);
    }
  }
  size_ = total;
  return *this;
}

Message& Message::elements(std::uint32_t field, const Weight& weight) {
  begin_delimited(field, byte_size(weight));
  pieces_.back().weight = weight;
  size_ += byte_size(weight);
  return *this;
}

std::string Message::serialize(const WeightResolver& weights) const {
  std::string result;
  result.reserve(size_);
  for (const Piece& piece : pieces_) {
    result += piece.bytes;
    if (!piece.weight) continue;
    const Tensor tensor = weights.load(*piece.weight);
    result += as_text({tensor.bytes(), tensor.byte_size()});
  }
  return result;
}

void Message::append(std::string_view bytes) {
  if (pieces_.empty() || pieces_.back().weight || pieces_.back().bytes.size() > kMaxCopiedBytes)
    pieces_.emplace_back();
  pieces_.back().bytes += bytes;
  size_ += bytes.size();
}

void Message::append_varint(std::uint64_t value) {
  char bytes[protozero::max_varint_length];
  append({bytes, static_cast<std::size_t>(protozero::add_varint_to_buffer(bytes, value))});
}

void Message::begin_delimited(std::uint32_t field, std::size_t length) {
  append_varint(tag(field, WireType::Delimited));
  append_varint(length);
}

std::size_t byte_size(const Weight& weight) { return byte_size(weight.dtype, weight.shape.element_count()); }

}  // namespace ferrule::detail
