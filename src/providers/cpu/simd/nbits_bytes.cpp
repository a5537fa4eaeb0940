// Products of an `NBitsMatrix` with rows that are rounded to bytes.
//
// A lane is a column, so no sum crosses lanes. A tile's bytes are [groups][rows][group size], and
// its `ByteGroup`s [groups][rows].
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/nbits_bytes.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/nbits-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

#if FERRULE_HAS_QUAD_PRODUCTS
namespace {

/// Both sets of sums fit in the registers.
constexpr int64_t kByteTileRows = HWY_TARGET == HWY_AVX2 ? kTileRows / 2 : kTileRows;

// The ways to multiply quads. Each sums over a group with `start`, then `add`, then `finish`.

template <int kBits>
struct QuadProducts {
  /// Whether `add` takes q - 128 in place of q.
  static constexpr bool kIsSigned = kLeftQuadsAreSigned && kBits == 8;

  static HWY_INLINE IntVector start(IntVector correction) { return correction; }
  static HWY_INLINE void add(IntVector& sum, IntVector q, IntVector a) { add_quad_products(sum, q, a); }
  static HWY_INLINE IntVector finish(IntVector sum, IntVector /*correction*/) { return sum; }
};

#if HWY_ARCH_X86
/// Half of a group is summed in each 16 bits of a lane: 16 * 15 * 127 fits.
template <int kBits>
struct PairProducts {
  static constexpr bool kIsSigned = false;

  static HWY_INLINE IntVector start(IntVector /*correction*/) { return hn::Zero(kIntTag); }
  static HWY_INLINE void add(IntVector& sum, IntVector q, IntVector a) { add_short_products(sum, q, a); }
  static HWY_INLINE IntVector finish(IntVector sum, IntVector correction) {
    return hn::Add(sum_of_shorts(sum), correction);
  }
};

template <>
struct PairProducts<8> : QuadProducts<8> {
  static constexpr bool kIsSigned = true;

  static HWY_INLINE void add(IntVector& sum, IntVector q, IntVector a) {
    add_signed_quad_products(sum, q, a);
  }
};
#endif

/// The same bits of each byte of a word make a quad. For 4 bits, the first has rows 0, 2, 4 and 6.
template <int kBits, bool kIsSigned>
HWY_INLINE IntVector quad_of(IntVector words, int field) {
  const auto repeated = [](unsigned byte) HWY_ATTR {
    return hn::Set(kIntTag, static_cast<std::int32_t>(byte * 0x01010101U));
  };
  if constexpr (kBits == 8) return kIsSigned ? hn::Xor(words, repeated(0x80)) : words;
  return hn::And(field == 0 ? words : hn::ShiftRightSame(words, field * kBits), repeated((1U << kBits) - 1));
}

/// Calls `body` with the number of bits and the size of a group as types.
template <typename Body>
HWY_INLINE void with_sizes(const NBitsMatrix& b, const ByteRows& a, const Body& body) {
  with_bits(b.bits, [&](auto bits) {
    if (a.group_size == kMaxGroupSize) return body(bits, std::integral_constant<int64_t, kMaxGroupSize>());
    body(bits, std::integral_constant<int64_t, kMaxGroupSize / 2>());
  });
}

/// Brings bytes into the order of those quads.
template <int kBits>
void reorder_bytes(std::int8_t* bytes, int64_t count) {
  static constexpr auto kOrder = [] {
    constexpr int kFields = 8 / kBits;
    std::array<std::int8_t, 16> order{};
    for (int i = 0; i < std::ssize(order); ++i)
      order[i] =
          static_cast<std::int8_t>(i / (4 * kFields) * 4 * kFields + i % 4 * kFields + i / 4 % kFields);
    return order;
  }();
  const hn::Full128<std::int8_t> tag;
  const auto order = hn::LoadU(tag, kOrder.data());
  for (int64_t i = 0; i < count; i += std::ssize(kOrder))
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(tag, bytes + i), order), tag, bytes + i);
}

/// As integers, magnitudes keep their order, and NaN is the largest.
template <int64_t kGroup>
HWY_INLINE float largest_magnitude(const float* x) {
  IntVector largest = hn::BitCast(kIntTag, hn::Abs(load(x)));
  FERRULE_UNROLL for (int64_t i = kLanes; i < kGroup; i += kLanes) {
    largest = hn::Max(largest, hn::BitCast(kIntTag, hn::Abs(load(x + i))));
  }
  return hn::GetLane(hn::BitCast(kTag, hn::MaxOfLanes(kIntTag, largest)));
}

/// Returns the sum of the bytes.
template <int64_t kGroup>
HWY_INLINE std::int32_t round_group(const float* x, float factor, std::int8_t* bytes) {
  const hn::Rebind<std::int8_t, Tag> byte_tag;
  IntVector sums = hn::Zero(kIntTag);
  FERRULE_UNROLL for (int64_t i = 0; i < kGroup; i += kLanes) {
    const IntVector steps = hn::NearestInt(hn::Mul(load(x + i), splat(factor)));
    sums = hn::Add(sums, steps);
    hn::StoreU(hn::DemoteTo(byte_tag, steps), byte_tag, bytes + i);
  }
  return hn::GetLane(hn::SumOfLanes(kIntTag, sums));
}

/// Rounds one group in each row of a tile. The two loops are apart, so that the rows' latencies overlap.
template <int64_t kGroup>
void round_groups(const float* x, int64_t stride, int64_t rows, std::int32_t middle, std::int8_t* bytes,
                  ByteGroup* groups) {
  // Below this, the factor would be infinite.
  constexpr float kTiny = 0x1p-120F;
  std::array<float, kByteTileRows> factors;
  for (int64_t r = 0; r < rows; ++r) {
    const float largest = largest_magnitude<kGroup>(x + r * stride);
    groups[r].scale = largest / 127;
    factors[r] = 127 / std::max(largest, kTiny);
  }
  for (int64_t r = 0; r < rows; ++r) {
    const std::int32_t sum = round_group<kGroup>(x + r * stride, factors[r], bytes + r * kGroup);
    if (std::isfinite(groups[r].scale)) {
      groups[r] = {groups[r].scale, static_cast<float>(sum), -middle * sum};
    } else {
      groups[r] = {std::numeric_limits<float>::quiet_NaN(), 0, 0};
    }
  }
}

template <int64_t kGroup>
void round_tile(const float* a, int64_t rows, int64_t depth, std::int32_t middle, const ByteRows& tile) {
  const auto round = [&](int64_t group, const float* x, int64_t stride) {
    round_groups<kGroup>(x, stride, rows, middle, tile.bytes + group * rows * kGroup,
                         tile.groups + group * rows);
  };
  const int64_t whole = depth / kGroup;
  for (int64_t group = 0; group < whole; ++group) round(group, a + group * kGroup, depth);
  if (whole == tile.group_count) return;
  std::array<float, kByteTileRows * kGroup> padded{};
  for (int64_t r = 0; r < rows; ++r)
    std::copy_n(a + r * depth + whole * kGroup, depth % kGroup, &padded[r * kGroup]);
  round(whole, padded.data(), kGroup);
}

template <template <int> typename Products>
void round_rows(const float* a, int64_t rows, const NBitsMatrix& b, const ByteRows& rounded) {
  with_sizes(b, rounded, [&](auto bits, auto group) {
    const std::int32_t middle = Products<bits()>::kIsSigned ? 0 : b.middle();
    for (int64_t row = 0; row < rows; row += kByteTileRows) {
      const ByteRows tile = rounded.from_row(row);
      const int64_t tile_rows = std::min(kByteTileRows, rows - row);
      round_tile<group()>(a + row * b.depth, tile_rows, b.depth, middle, tile);
      if constexpr (bits() < 8) reorder_bytes<bits()>(tile.bytes, tile_rows * tile.group_count * group());
    }
  });
}

template <int64_t kRows>
using GroupSums = std::array<StripWords, kRows>;

/// For group number `group` of each row.
template <typename Products, int kBits, int64_t kGroup, int64_t kRows>
HWY_INLINE void sum_groups(GroupSums<kRows>& sums, const StripReader& reader, const ByteRows& a,
                           int64_t group) {
  constexpr int kWords = kGroup * kBits / 32;
  const std::int8_t* bytes = a.bytes + group * kRows * kGroup;
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) {
      sums[r][v] = Products::start(hn::Set(kIntTag, a.groups[group * kRows + r].correction));
    }
  }
  FERRULE_UNROLL for (int word = 0; word < kWords; ++word) {
    StripWords words = reader.words(group * kWords + word);
    FERRULE_UNROLL for (int field = 0; field < 8 / kBits; ++field, bytes += 4) {
      StripWords quads;
      FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) {
        quads[v] = quad_of<kBits, Products::kIsSigned>(words[v], field);
      }
      FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
        const IntVector quad = splat_quad(bytes + r * kGroup);
        FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) Products::add(sums[r][v], quads[v], quad);
      }
    }
  }
}

/// Adds the sums of the groups that start at row `k` of the strip.
template <typename Products, int kBits, bool kHasZeroPoints, int64_t kRows>
HWY_INLINE void add_scaled(Tile<kRows>& totals, const GroupSums<kRows>& sums, const ByteGroup* groups,
                           const StripReader& reader, int64_t k) {
  StripRow scales = reader.scales(k);
  StripRow zero_points = kHasZeroPoints ? reader.zero_points(k) : scales;
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) {
      Vector steps =
          hn::ConvertTo(kTag, Products::finish(sums[r][v], hn::Set(kIntTag, groups[r].correction)));
      if constexpr (kHasZeroPoints)
        add_product(steps, hn::Sub(splat(1 << (kBits - 1)), zero_points[v]), splat(groups[r].sum));
      add_product(totals[r][v], steps, hn::Mul(scales[v], splat(groups[r].scale)));
    }
  }
}

template <typename Products, int kBits, int64_t kGroup, int64_t kRows>
void multiply_tile(const NBitsProduct& product, int64_t strip, int64_t row, float* result) {
  const StripReader reader(product.b, strip);
  const ByteRows a = product.rounded_a.from_row(row);
  Tile<kRows> totals;
  clear_tile<kRows>(totals);
  for (int64_t group = 0; group < a.group_count; ++group) {
    GroupSums<kRows> sums;
    sum_groups<Products, kBits, kGroup, kRows>(sums, reader, a, group);
    if (reader.has_zero_points()) {
      add_scaled<Products, kBits, true, kRows>(totals, sums, a.groups + group * kRows, reader,
                                               group * kGroup);
    } else {
      add_scaled<Products, kBits, false, kRows>(totals, sums, a.groups + group * kRows, reader,
                                                group * kGroup);
    }
  }
  store_tile<kRows>(totals, result);
}

template <typename Products, int kBits, int64_t kGroup, std::size_t... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> tile_functions(
    std::index_sequence<kIndex...> /*rows*/) {
  return {&multiply_tile<Products, kBits, kGroup, kIndex + 1>...};
}

template <template <int> typename Products>
void multiply_bytes(const NBitsProduct& product) {
  with_sizes(product.b, product.rounded_a, [&](auto bits, auto group) {
    constexpr auto kRows = std::make_index_sequence<kByteTileRows>();
    multiply_strips(product, tile_functions<Products<bits()>, bits(), group()>(kRows));
  });
}

template <template <int> typename Products>
void use_products(NBitsKernels& kernels) {
  kernels.round_rows = round_rows<Products>;
  kernels.multiply_bytes = multiply_bytes<Products>;
}

}  // namespace

void add_nbits_bytes(NBitsKernels& kernels) {
  if (has_quad_products()) return use_products<QuadProducts>(kernels);
#if HWY_ARCH_X86
  use_products<PairProducts>(kernels);
#endif
}
#else
void add_nbits_bytes(NBitsKernels& /*kernels*/) {}
#endif

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
