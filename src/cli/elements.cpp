#include "elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

#include "small_floats.hpp"

namespace ferrule::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

using Bits = std::uint64_t;

Bits mask_of(std::size_t width) { return ~Bits{0} >> (64 - width); }

// A tensor is a stream of bits, so one pair of functions serves the packed types and the whole ones.
Bits load_bits(const Tensor& tensor, std::size_t width, std::size_t index) {
  const std::size_t shift = index * width % 8;
  Bits bits = 0;
  std::memcpy(&bits, tensor.bytes() + index * width / 8, (shift + width + 7) / 8);
  return bits >> shift & mask_of(width);
}

void store_bits(Tensor& tensor, std::size_t width, std::size_t index, Bits value) {
  const std::size_t shift = index * width % 8;
  const std::size_t size = (shift + width + 7) / 8;
  std::byte* place = tensor.bytes() + index * width / 8;
  Bits bits = 0;
  std::memcpy(&bits, place, size);
  bits = (bits & ~(mask_of(width) << shift)) | (value & mask_of(width)) << shift;
  std::memcpy(place, &bits, size);
}

bool is_signed_integer(DataType type) { return to_string(type).starts_with("int"); }

std::optional<DataType> complex_part(DataType type) {
  if (type == DataType::Complex64) return DataType::Float32;
  if (type == DataType::Complex128) return DataType::Float64;
  return std::nullopt;
}

double decode_float(DataType type, Bits bits) {
  if (type == DataType::Float64) return std::bit_cast<double>(bits);
  const auto narrow = static_cast<std::uint32_t>(bits);
  return type == DataType::Float32 ? std::bit_cast<float>(narrow) : decode_small_float(type, narrow);
}

std::optional<Bits> encode_float(DataType type, double value) {
  if (type == DataType::Float64) return std::bit_cast<Bits>(value);
  if (type != DataType::Float32) return encode_small_float(type, value);
  const auto narrow = static_cast<float>(value);
  if (std::isinf(narrow) && !std::isinf(value)) return std::nullopt;
  return std::bit_cast<std::uint32_t>(narrow);
}

// Bool counts as an unsigned integer of one bit.
std::optional<Bits> encode_integer(DataType type, const Element& element) {
  const bool is_signed = is_signed_integer(type);
  const Bits largest = mask_of(type == DataType::Bool ? 1 : bit_width(type)) >> (is_signed ? 1 : 0);
  if (const auto* real = std::get_if<double>(&element)) {
    // From 2^53 on, a double may be the rounding of another integer.
    if (std::abs(*real) >= 0x1p53 || *real != std::trunc(*real)) return std::nullopt;
    return encode_integer(type, static_cast<std::int64_t>(*real));
  }
  if (const auto* number = std::get_if<std::int64_t>(&element)) {
    const auto bits = static_cast<Bits>(*number);
    if (*number >= 0 ? bits <= largest : is_signed && ~bits <= largest) return bits;
  }
  if (const auto* number = std::get_if<std::uint64_t>(&element); number != nullptr && *number <= largest) {
    return *number;
  }
  if (const auto* flag = std::get_if<bool>(&element); flag != nullptr && type == DataType::Bool) return *flag;
  return std::nullopt;
}

std::optional<double> as_real(const Element& element) {
  if (const auto* number = std::get_if<double>(&element)) return *number;
  if (const auto* number = std::get_if<std::int64_t>(&element)) return static_cast<double>(*number);
  if (const auto* number = std::get_if<std::uint64_t>(&element)) return static_cast<double>(*number);
  return std::nullopt;
}

// `type` is the tensor's own, or that of the parts of its complex numbers.
bool set_real(Tensor& tensor, DataType type, std::size_t index, const Element& element) {
  std::optional<Bits> bits;
  if (!is_floating_point(type)) {
    bits = encode_integer(type, element);
  } else if (const auto real = as_real(element)) {
    bits = encode_float(type, *real);
  }
  if (bits) store_bits(tensor, bit_width(type), index, *bits);
  return bits.has_value();
}

}  // namespace

Element element_at(const Tensor& tensor, std::size_t index) {
  const DataType type = tensor.dtype();
  if (type == DataType::String) return tensor.data<std::string>()[index];
  if (const auto part = complex_part(type)) {
    const auto load = [&](std::size_t at) {
      return decode_float(*part, load_bits(tensor, bit_width(*part), at));
    };
    return std::complex(load(2 * index), load(2 * index + 1));
  }
  const std::size_t width = bit_width(type);
  const Bits bits = load_bits(tensor, width, index);
  if (type == DataType::Bool) return bits != 0;
  if (is_floating_point(type)) return decode_float(type, bits);
  if (is_signed_integer(type)) return static_cast<std::int64_t>(bits << (64 - width)) >> (64 - width);
  return bits;
}

bool set_element(Tensor& tensor, std::size_t index, const Element& element) {
  if (tensor.dtype() == DataType::String) {
    const auto* text = std::get_if<std::string>(&element);
    if (text != nullptr) tensor.data<std::string>()[index] = *text;
    return text != nullptr;
  }
  if (const auto part = complex_part(tensor.dtype())) {
    const auto* number = std::get_if<std::complex<double>>(&element);
    return set_real(tensor, *part, 2 * index, number != nullptr ? number->real() : element) &&
           set_real(tensor, *part, 2 * index + 1, number != nullptr ? number->imag() : 0.0);
  }
  return set_real(tensor, tensor.dtype(), index, element);
}

}  // namespace ferrule::cli
