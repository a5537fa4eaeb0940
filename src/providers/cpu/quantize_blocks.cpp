// DequantizePacked. The comment on each decoder lists the fields of its block, with their sizes in bytes.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/float16.hpp"
#include "ops/quantize_packing.hpp"
#include "providers/cpu/cast_numbers.hpp"
#include "providers/cpu/cast_small_floats.hpp"
#include "providers/cpu/quantize.hpp"

namespace ferrule::detail::cpu {
namespace {

using Bytes = const std::uint8_t*;
using Decoder = void (*)(Bytes block, float* y);

template <std::size_t kCount>
using Codes = std::array<std::uint8_t, kCount>;

float half_at(Bytes bytes) {
  return Float16{static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8)}.to_float();
}

float float_at(Bytes bytes) {
  std::uint32_t bits = 0;
  for (unsigned i = 0; i < sizeof bits; ++i) bits |= std::uint32_t{bytes[i]} << 8 * i;
  return std::bit_cast<float>(bits);
}

/// Codes of `kBits` bits. Each stripe of `kStripe` bytes gives the lowest field of all its bytes, then the
/// next field of all, and so on.
template <std::size_t kCount, unsigned kBits, unsigned kStripe>
Codes<kCount> fields(Bytes bytes) {
  Codes<kCount> codes;
  for (std::size_t done = 0; done < kCount; bytes += kStripe) {
    for (unsigned shift = 0; shift < 8; shift += kBits, done += kStripe) {
      for (unsigned i = 0; i < kStripe; ++i) codes[done + i] = bytes[i] >> shift & ((1U << kBits) - 1);
    }
  }
  return codes;
}

/// Codes whose upper bits are stored apart from their `low_bits`.
template <std::size_t kCount>
Codes<kCount> joined(Codes<kCount> low, unsigned low_bits, const Codes<kCount>& high) {
  for (std::size_t i = 0; i < kCount; ++i) low[i] |= high[i] << low_bits;
  return low;
}

/// Sets `y[i] = scale(group) * level(codes[i])`, for groups of `kGroup` elements.
template <std::size_t kGroup, std::size_t kCount, typename Scale, typename Level>
void scale_groups(const Codes<kCount>& codes, const Scale& scale, const Level& level, float* y) {
  for (std::size_t first = 0; first < kCount; first += kGroup) {
    const float factor = scale(first / kGroup);
    for (std::size_t i = first; i < first + kGroup; ++i) y[i] = factor * static_cast<float>(level(codes[i]));
  }
}

template <std::size_t kCount, typename Level>
void scale_all(const Codes<kCount>& codes, float scale, const Level& level, float* y) {
  scale_groups<kCount>(codes, [=](std::size_t) { return scale; }, level, y);
}

void shift(float* y, std::size_t count, float distance) {
  for (std::size_t i = 0; i < count; ++i) y[i] += distance;
}

// What a code stands for, before it is scaled.
template <int kZero>
constexpr auto kLess = [](int code) { return code - kZero; };
constexpr auto kSigned = [](std::uint8_t code) { return static_cast<std::int8_t>(code); };
constexpr auto kNonLinear = [](std::uint8_t code) {
  static constexpr std::array<float, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                    1,    13,   25,  38,  53,  69,  89,  113};
  return kLevels[code];
};
/// Twice the float4, but with one zero. The scales that go with it are halved.
constexpr auto kDoubledFloat4 = [](std::uint8_t code) {
  static constexpr std::array<float, 16> kLevels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return kLevels[code];
};

/// A scale for each group, which is a code times the float16 at `base`.
template <std::size_t kCount, typename Level>
auto group_scales(Bytes base, const Codes<kCount>& codes, Level level) {
  return
      [=, unit = half_at(base)](std::size_t group) { return unit * static_cast<float>(level(codes[group])); };
}

/// Scale 2, signs 16.
void q1_0(Bytes b, float* y) {
  scale_all(fields<128, 1, 1>(b + 2), half_at(b), [](int code) { return 2 * code - 1; }, y);
}

/// Scale 2, codes 16.
void q2_0(Bytes b, float* y) { scale_all(fields<64, 2, 1>(b + 2), half_at(b), kLess<1>, y); }
void q4_0(Bytes b, float* y) { scale_all(fields<32, 4, 16>(b + 2), half_at(b), kLess<8>, y); }
void iq4_nl(Bytes b, float* y) { scale_all(fields<32, 4, 16>(b + 2), half_at(b), kNonLinear, y); }

/// Scale 2, offset 2, codes 16.
void q4_1(Bytes b, float* y) {
  scale_all(fields<32, 4, 16>(b + 4), half_at(b), kLess<0>, y);
  shift(y, 32, half_at(b + 2));
}

/// High bits 4, low bits 16.
Codes<32> five_bit_codes(Bytes b) { return joined(fields<32, 4, 16>(b + 4), 4, fields<32, 1, 1>(b)); }

/// Scale 2, codes 20.
void q5_0(Bytes b, float* y) { scale_all(five_bit_codes(b + 2), half_at(b), kLess<16>, y); }

/// Scale 2, offset 2, codes 20.
void q5_1(Bytes b, float* y) {
  scale_all(five_bit_codes(b + 4), half_at(b), kLess<0>, y);
  shift(y, 32, half_at(b + 2));
}

/// Scale 2, codes 32.
void q8_0(Bytes b, float* y) { scale_all(fields<32, 8, 32>(b + 2), half_at(b), kSigned, y); }
/// Scale 2, a sum that only products need 2, codes 32.
void q8_1(Bytes b, float* y) { scale_all(fields<32, 8, 32>(b + 4), half_at(b), kSigned, y); }
/// Scale 4, codes 256, sums 32.
void q8_k(Bytes b, float* y) { scale_all(fields<256, 8, 256>(b + 4), float_at(b), kSigned, y); }

/// Groups with a scale and a minimum each. `units` holds the float16 unit of the one, then of the other.
template <std::size_t kGroups>
void scale_and_lower(const Codes<256>& codes, Bytes units, const Codes<kGroups>& scales,
                     const Codes<kGroups>& minimums, float* y) {
  constexpr std::size_t kGroup = 256 / kGroups;
  scale_groups<kGroup>(codes, group_scales(units, scales, kLess<0>), kLess<0>, y);
  const auto minimum = group_scales(units + 2, minimums, kLess<0>);
  for (std::size_t group = 0; group < kGroups; ++group) shift(y + group * kGroup, kGroup, -minimum(group));
}

/// Scales and minimums 16, codes 64, units 4.
void q2_k(Bytes b, float* y) {
  const Codes<32> nibbles = fields<32, 4, 16>(b);
  scale_and_lower(fields<256, 2, 32>(b + 16), b + 80, fields<16, 8, 16>(nibbles.data()),
                  fields<16, 8, 16>(nibbles.data() + 16), y);
}

/// High bits 32, low bits 64, the scales' low bits 8 and high bits 4, unit 2.
void q3_k(Bytes b, float* y) {
  const Codes<16> scales = joined(fields<16, 4, 8>(b + 96), 4, fields<16, 2, 4>(b + 104));
  scale_groups<16>(joined(fields<256, 2, 32>(b + 32), 2, fields<256, 1, 32>(b)),
                   group_scales(b + 108, scales, kLess<32>), kLess<4>, y);
}

/// Units 4, then eight 6-bit scales and minimums in 12. The first four of each have a byte of their own.
/// The others have their low bits in the last four bytes, and their high bits in what those bytes leave.
void scale_with_six_bits(const Codes<256>& codes, Bytes b, float* y) {
  const auto six_bits = [&](Bytes own, unsigned nibble) {
    Codes<8> result;
    for (std::size_t i = 0; i < 4; ++i) {
      result[i] = own[i] & 0x3FU;
      result[i + 4] = (b[12 + i] >> 4 * nibble & 0xFU) | (own[i] >> 6U) << 4U;
    }
    return result;
  };
  scale_and_lower(codes, b, six_bits(b + 4, 0), six_bits(b + 8, 1), y);
}

/// Scales 16, codes 128.
void q4_k(Bytes b, float* y) { scale_with_six_bits(fields<256, 4, 32>(b + 16), b, y); }

/// Scales 16, high bits 32, low bits 128.
void q5_k(Bytes b, float* y) {
  scale_with_six_bits(joined(fields<256, 4, 32>(b + 48), 4, fields<256, 1, 32>(b + 16)), b, y);
}

/// Low bits 128, high bits 64, scales 16, unit 2.
void q6_k(Bytes b, float* y) {
  scale_groups<16>(joined(fields<256, 4, 64>(b), 4, fields<256, 2, 32>(b + 128)),
                   group_scales(b + 208, fields<16, 8, 16>(b + 192), kSigned), kLess<32>, y);
}

/// Unit 2, the scales' high bits 2 and low bits 4, codes 128.
void iq4_xs(Bytes b, float* y) {
  const Codes<8> scales = joined(fields<8, 4, 1>(b + 4), 4, fields<8, 2, 1>(b + 2));
  scale_groups<32>(fields<256, 4, 16>(b + 8), group_scales(b, scales, kLess<32>), kNonLinear, y);
}

/// Stripes of 32, 16 and 4, scale 2. A byte is a fraction of 256, whose ternary digits are the codes.
void tq1_0(Bytes b, float* y) {
  Codes<256> codes;
  Codes<52> fractions = fields<52, 8, 52>(b);
  std::uint8_t* stripe = fractions.data();
  std::uint8_t* next = codes.data();
  for (const auto& [width, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
    for (int digit = 0; digit < digits; ++digit) {
      for (int i = 0; i < width; ++i) {
        const unsigned tripled = 3U * stripe[i];
        *next++ = static_cast<std::uint8_t>(tripled >> 8U);
        stripe[i] = static_cast<std::uint8_t>(tripled);
      }
    }
    stripe += width;
  }
  scale_all(codes, half_at(b + 52), kLess<1>, y);
}

/// Codes 64, scale 2.
void tq2_0(Bytes b, float* y) { scale_all(fields<256, 2, 32>(b), half_at(b + 64), kLess<1>, y); }

/// Exponent 1, codes 16. Unlike in float8_e8m0fnu, the highest exponent is a number.
void mxfp4(Bytes b, float* y) {
  scale_all(fields<32, 4, 16>(b + 1), std::ldexp(1.0F, b[0] - 128), kDoubledFloat4, y);
}

/// Scales 4, codes 32. A scale is a float8_e4m3fn without its sign, and its NaN counts as zero.
void nvfp4(Bytes b, float* y) {
  const auto scale = [&](std::size_t group) {
    // With the unused sign bit set, the code of NaN is the number that would follow the largest.
    if ((b[group] & 0x7FU) == 0x7F) return b[group] == 0x7F ? 0.0F : 240.0F;
    float value = 0;
    decode_small_floats(DataType::Float8E4M3FN, b + group, &value, 1);
    return std::fabs(value) / 2;
  };
  scale_groups<16>(fields<64, 4, 8>(b + 4), scale, kDoubledFloat4, y);
}

/// Null for the formats that index large codebooks: iq1, iq2 and iq3.
Decoder find_decoder(const BlockFormat& format) {
  static constexpr auto kDecoders = std::to_array<std::pair<std::string_view, Decoder>>({
      {"gguf:q1_0", q1_0},   {"gguf:q2_0", q2_0},   {"gguf:q4_0", q4_0},     {"gguf:q4_1", q4_1},
      {"gguf:q5_0", q5_0},   {"gguf:q5_1", q5_1},   {"gguf:q8_0", q8_0},     {"gguf:q8_1", q8_1},
      {"gguf:q2_k", q2_k},   {"gguf:q3_k", q3_k},   {"gguf:q4_k", q4_k},     {"gguf:q5_k", q5_k},
      {"gguf:q6_k", q6_k},   {"gguf:q8_k", q8_k},   {"gguf:iq4_nl", iq4_nl}, {"gguf:iq4_xs", iq4_xs},
      {"gguf:tq1_0", tq1_0}, {"gguf:tq2_0", tq2_0}, {"gguf:mxfp4", mxfp4},   {"gguf:nvfp4", nvfp4},
  });
  for (const auto& [name, decoder] : kDecoders) {
    if (name == format.name) return decoder;
  }
  return nullptr;
}

class DequantizePackedKernel final : public Kernel {
 public:
  explicit DequantizePackedKernel(const BlockFormat& format)
      : format_(format), decode_(find_decoder(format)) {}

  // A chunk holds whole blocks of any format.
  void run(const KernelContext& context) const override {
    Bytes x = context.input(0).data<std::uint8_t>();
    Tensor& y = context.output();
    const NumberCast store(DataType::Float32, y.dtype());
    for_each_chunk(context.threads(), y.element_count(), [&](std::int64_t first, std::int64_t count) {
      Chunk<float> values;
      Bytes block = x + first / format_.elements * format_.bytes;
      for (std::int64_t done = 0; done < count; done += format_.elements, block += format_.bytes)
        decode_(block, values.data() + done);
      store(values.data(), element_address(y, first), count);
    });
  }

 private:
  BlockFormat format_;
  Decoder decode_;
};

std::optional<std::string> check_format(const Node& node) {
  const BlockFormat& format = block_format(node);
  if (find_decoder(format) != nullptr) return std::nullopt;
  return fmt::format("DequantizePacked is not implemented for {}", format.name);
}

}  // namespace

void add_block_format_kernels(KernelRegistry& registry) {
  const auto create = [](KernelSetup& setup) {
    return std::make_unique<DequantizePackedKernel>(block_format(setup.node()));
  };
  registry.add("DequantizePacked", 29, create, check_format);
}

}  // namespace ferrule::detail::cpu
