#include "providers/cpu/cast_numbers.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "providers/cpu/cast_small_floats.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The fewest elements of a width that fill whole bytes.
template <int kBits>
struct Group {
  static constexpr int kCodes = 8 / std::gcd(kBits, 8);
  static constexpr int kBytes = kBits / std::gcd(kBits, 8);
  static constexpr unsigned kMask = (1U << kBits) - 1;

  static void unpack(const std::uint8_t* bytes, std::uint8_t* codes, int count) {
    unsigned word = 0;
    for (int i = 0; 8 * i < count * kBits; ++i) word |= unsigned{bytes[i]} << 8 * i;
    for (int i = 0; i < count; ++i) codes[i] = static_cast<std::uint8_t>(word >> kBits * i & kMask);
  }

  static void pack(const std::uint8_t* codes, std::uint8_t* bytes, int count) {
    unsigned word = 0;
    for (int i = 0; i < count; ++i) word |= (codes[i] & kMask) << kBits * i;
    for (int i = 0; 8 * i < count * kBits; ++i) bytes[i] = static_cast<std::uint8_t>(word >> 8 * i);
  }
};

/// Calls `body(group, first_code, first_byte, codes)` for the whole groups, and then for what remains.
template <typename Body>
void for_each_group(DataType type, std::int64_t count, const Body& body) {
  const auto visit = [&]<typename G>(G group) {
    const std::int64_t whole = count / G::kCodes;
    for (std::int64_t i = 0; i < whole; ++i) body(group, i * G::kCodes, i * G::kBytes, G::kCodes);
    body(group, whole * G::kCodes, whole * G::kBytes, static_cast<int>(count % G::kCodes));
  };
  switch (bit_width(type)) {
    case 2: return visit(Group<2>{});
    case 4: return visit(Group<4>{});
    case 6: return visit(Group<6>{});
    default: return visit(Group<8>{});
  }
}

/// Of a 4- or 2-bit integer; 0 if it is unsigned.
int sign_bit(DataType type) { return type == DataType::Int4 ? 8 : type == DataType::Int2 ? 2 : 0; }

/// A chunk of a type that is not convertible, in one that is and that holds all its values.
union Widened {
  Chunk<float> floats;
  Chunk<std::int32_t> integers;

  static DataType type_for(DataType type) {
    if (is_convertible(type)) return type;
    return is_small_float(type) ? DataType::Float32 : DataType::Int32;
  }

  void decode(DataType type, const std::uint8_t* bytes, std::int64_t count) {
    Chunk<std::uint8_t> codes;
    for_each_group(type, count, [&](auto group, std::int64_t code, std::int64_t byte, int length) {
      group.unpack(bytes + byte, codes.data() + code, length);
    });
    if (is_small_float(type)) return decode_small_floats(type, codes.data(), floats.data(), count);
    const int sign = sign_bit(type);
    for (std::int64_t i = 0; i < count; ++i) integers[i] = (codes[i] ^ sign) - sign;
  }

  void clear_out_of_range(DataType type, std::int64_t count) {
    const int low = -sign_bit(type);
    const int end = low + (1 << bit_width(type));
    for (std::int64_t i = 0; i < count; ++i)
      integers[i] = integers[i] >= low && integers[i] < end ? integers[i] : 0;
  }

  void encode(DataType type, const Float8Rounding& rounding, std::uint8_t* bytes, std::int64_t count) const {
    Chunk<std::uint8_t> codes;
    if (is_small_float(type)) {
      encode_small_floats(type, rounding, floats.data(), codes.data(), count);
    } else {
      for (std::int64_t i = 0; i < count; ++i) codes[i] = static_cast<std::uint8_t>(integers[i]);
    }
    for_each_group(type, count, [&](auto group, std::int64_t code, std::int64_t byte, int length) {
      group.pack(codes.data() + code, bytes + byte, length);
    });
  }
};

template <typename From>
void to_odd_floats(const void* x, void* y, std::int64_t count) {
  const auto* from = static_cast<const From*>(x);
  auto* to = static_cast<float*>(y);
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (std::integral<From>) {
      to[i] = round_to_odd(to_odd_double(from[i]));
    } else {
      to[i] = round_to_odd(from[i]);
    }
  }
}

Converter widened_converter(DataType from, DataType to) {
  // On the way to a small float, the nearest float32 could make a tie where there was none.
  if (is_small_float(to) && bit_width(from) >= 32 && from != DataType::Float32)
    return dispatch(kWideNumbers, from, []<typename From>(From) -> Converter { return to_odd_floats<From>; });
  return converter(Widened::type_for(from), Widened::type_for(to));
}

}  // namespace

void for_each_chunk(const Threads& threads, std::int64_t count,
                    FunctionRef<void(std::int64_t, std::int64_t)> body) {
  threads.for_ranges(ceil_div(count, kChunkSize), 2 * kChunkSize, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin * kChunkSize; first < end * kChunkSize; first += kChunkSize)
      body(first, std::min(kChunkSize, count - first));
  });
}

NumberCast::NumberCast(DataType from, DataType to, const Float8Rounding& rounding)
    : from_(from),
      to_(to),
      rounding_(rounding),
      decodes_(!is_convertible(from)),
      encodes_(!is_convertible(to)),
      convert_(widened_converter(from, to)) {}

void NumberCast::operator()(const void* x, void* y, std::int64_t count) const {
  Widened source;
  Widened result;
  if (decodes_) source.decode(from_, static_cast<const std::uint8_t*>(x), count);
  convert_(decodes_ ? &source : x, encodes_ ? &result : y, count);
  if (!encodes_) return;
  if (is_floating_point(from_) && is_integer(to_)) result.clear_out_of_range(to_, count);
  result.encode(to_, rounding_, static_cast<std::uint8_t*>(y), count);
}

void NumberCast::run(const Threads& threads, const void* x, void* y, std::int64_t count) const {
  if (!decodes_ && !encodes_) return convert(threads, from_, x, to_, y, count);
  for_each_chunk(threads, count, [&](std::int64_t first, std::int64_t length) {
    (*this)(element_address(static_cast<const std::byte*>(x), from_, first),
            element_address(static_cast<std::byte*>(y), to_, first), length);
  });
}

}  // namespace ferrule::detail::cpu
