#include "onnx/wire.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied from the file as they are");

constexpr std::string_view kDamaged = "it is damaged, or not in ONNX's format";
constexpr std::string_view kRemedy = "Download or export it again.";

/// Throws protozero's exceptions.
std::uint64_t decode_varint(Bytes& bytes) {
  const std::string_view text = as_text(bytes);
  const char* position = text.data();
  const std::uint64_t value = protozero::decode_varint(&position, text.data() + text.size());
  bytes = bytes.subspan(static_cast<std::size_t>(position - text.data()));
  return value;
}

std::size_t first_varint_size(Bytes bytes) {
  Bytes rest = bytes;
  decode_varint(rest);
  return bytes.size() - rest.size();
}

bool ends_varint(std::byte byte) { return byte < std::byte{0x80}; }

}  // namespace

FieldReader::Step FieldReader::advance() try {
  if (rest_.empty()) return Step::End;
  const std::uint64_t key = decode_varint(rest_);
  number_ = key >> 3U;
  type_ = static_cast<WireType>(key & 7U);
  if (number_ == 0) return Step::Malformed;

  std::uint64_t size = 0;
  switch (type_) {
    case WireType::Varint: size = first_varint_size(rest_); break;
    case WireType::Fixed64: size = 8; break;
    case WireType::Delimited: size = decode_varint(rest_); break;
    case WireType::Fixed32: size = 4; break;
    default: return Step::Malformed;
  }
  if (size > rest_.size()) return Step::CutShort;
  payload_ = rest_.first(size);
  rest_ = rest_.subspan(size);
  return Step::Field;
} catch (const protozero::end_of_buffer_exception&) {
  return Step::CutShort;
} catch (const protozero::varint_too_long_exception&) {
  return Step::Malformed;
}

bool FieldReader::next() {
  const Step step = advance();
  if (step == Step::CutShort) throw_damaged("runs past the end");
  if (step == Step::Malformed) throw_damaged("is malformed");
  return step == Step::Field;
}

bool FieldReader::is_cut_short(Bytes message) {
  FieldReader reader(message, {});
  Step step = Step::Field;
  while (step == Step::Field) step = reader.advance();
  return step == Step::CutShort;
}

Bytes FieldReader::payload(WireType wanted) const {
  if (type_ != wanted) throw_damaged("has the wrong wire type");
  return payload_;
}

std::int64_t FieldReader::integer() const {
  Bytes encoded = payload(WireType::Varint);
  return static_cast<std::int64_t>(take_varint(encoded));
}

float FieldReader::real() const {
  float value = 0;
  std::memcpy(&value, payload(WireType::Fixed32).data(), sizeof value);
  return value;
}

Bytes FieldReader::elements(WireType element) const {
  if (type_ != WireType::Delimited) return payload(element);
  const bool whole = element == WireType::Varint
                         ? payload_.empty() || ends_varint(payload_.back())
                         : payload_.size() % (element == WireType::Fixed32 ? 4 : 8) == 0;
  if (!whole) throw_damaged("ends inside a number");
  return payload_;
}

void FieldReader::append_to(std::vector<std::int64_t>& values) const {
  for (Bytes rest = elements(WireType::Varint); !rest.empty();) {
    values.push_back(static_cast<std::int64_t>(take_varint(rest)));
  }
}

void FieldReader::append_to(std::vector<float>& values) const {
  const Bytes encoded = elements(WireType::Fixed32);
  values.resize(values.size() + encoded.size() / sizeof(float));
  std::ranges::copy(encoded, std::as_writable_bytes(std::span(values)).last(encoded.size()).begin());
}

void FieldReader::throw_damaged(std::string_view fault) const {
  fail(ErrorCode::InvalidModel, "{} ({} field {} {}). {}", kDamaged, message_type_, number_, fault, kRemedy);
}

std::size_t count_varints(Bytes bytes) {
  return static_cast<std::size_t>(std::ranges::count_if(bytes, ends_varint));
}

std::uint64_t take_varint(Bytes& bytes) {
  try {
    return decode_varint(bytes);
  } catch (const protozero::exception&) {
    fail(ErrorCode::InvalidModel, "{} (an integer is malformed). {}", kDamaged, kRemedy);
  }
}

}  // namespace ferrule::detail
