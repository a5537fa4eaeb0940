// The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), on the points 0, 1, -1, infinity and, for the
// second, 2 and -2. Each is applied to the columns of a square and then to its rows. Transforms along one
// axis are given as matrices.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

template <std::size_t kCount>
using Line = std::array<Vector, kCount>;

HWY_INLINE Line<4> transform_input(const Line<4>& x) {
  return {hn::Sub(x[0], x[2]), hn::Add(x[1], x[2]), hn::Sub(x[2], x[1]), hn::Sub(x[1], x[3])};
}

HWY_INLINE Line<2> transform_output(const Line<4>& m) {
  return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Sub(hn::Sub(m[1], m[2]), m[3])};
}

HWY_INLINE Line<6> transform_input(const Line<6>& x) {
  const Vector even_one = hn::NegMulAdd(splat(4), x[2], x[4]);
  const Vector odd_one = hn::NegMulAdd(splat(4), x[1], x[3]);
  const Vector even_two = hn::Sub(x[4], x[2]);
  const Vector odd_two = hn::Sub(x[3], x[1]);
  return {hn::MulAdd(splat(4), hn::Sub(x[0], x[2]), even_two),
          hn::Add(even_one, odd_one),
          hn::Sub(even_one, odd_one),
          hn::MulAdd(splat(2), odd_two, even_two),
          hn::NegMulAdd(splat(2), odd_two, even_two),
          hn::NegMulAdd(splat(4), odd_two, hn::Sub(x[5], x[3]))};
}

HWY_INLINE Line<4> transform_output(const Line<6>& m) {
  const Vector even_one = hn::Add(m[1], m[2]);
  const Vector odd_one = hn::Sub(m[1], m[2]);
  const Vector even_two = hn::Add(m[3], m[4]);
  const Vector odd_two = hn::Sub(m[3], m[4]);
  return {hn::Add(m[0], hn::Add(even_one, even_two)), hn::MulAdd(splat(2), odd_two, odd_one),
          hn::MulAdd(splat(4), even_two, even_one), hn::Add(hn::MulAdd(splat(8), odd_two, odd_one), m[5])};
}

template <int64_t kSide>
void transform_pixels(const WinogradInput& arguments) {
  const WinogradInput tile = arguments;
  for_each_vector(tile.channels, [&](int64_t channel, auto access) HWY_ATTR {
    std::array<Line<kSide>, kSide> columns;
    FERRULE_UNROLL for (int64_t c = 0; c < kSide; ++c) {
      Line<kSide> line;
      FERRULE_UNROLL for (int64_t r = 0; r < kSide; ++r) line[r] =
          access.load(tile.pixels[r * kSide + c] + channel);
      columns[c] = transform_input(line);
    }
    float* result = tile.result + channel;
    FERRULE_UNROLL for (int64_t r = 0; r < kSide; ++r) {
      Line<kSide> line;
      FERRULE_UNROLL for (int64_t c = 0; c < kSide; ++c) line[c] = columns[c][r];
      line = transform_input(line);
      FERRULE_UNROLL for (int64_t c = 0; c < kSide; ++c, result += tile.position_stride)
          access.store(line[c], result);
    }
  });
}

template <int64_t kSide>
void transform_products(const WinogradOutput& arguments) {
  constexpr int64_t kTile = kSide - 2;
  const WinogradOutput tile = arguments;
  const SplitEpilogue epilogue(tile.epilogue);
  for_each_vector(tile.channels, [&](int64_t channel, auto access) HWY_ATTR {
    std::array<Line<kTile>, kSide> rows;
    const float* product = tile.products + channel;
    FERRULE_UNROLL for (int64_t r = 0; r < kSide; ++r) {
      Line<kSide> line;
      FERRULE_UNROLL for (int64_t c = 0; c < kSide; ++c, product += tile.position_stride) line[c] =
          access.load(product);
      rows[r] = transform_output(line);
    }
    const Vector bias = tile.epilogue.bias != nullptr ? access.load(tile.epilogue.bias + channel) : zero();
    FERRULE_UNROLL for (int64_t c = 0; c < kTile; ++c) {
      Line<kSide> line;
      FERRULE_UNROLL for (int64_t r = 0; r < kSide; ++r) line[r] = rows[r][c];
      const Line<kTile> pixels = transform_output(line);
      FERRULE_UNROLL for (int64_t r = 0; r < kTile; ++r) {
        if (r >= tile.rows || c >= tile.columns) continue;
        const int64_t offset = r * tile.row_stride + c * tile.pixel_stride + channel;
        access.store(epilogue.in_registers(hn::Add(pixels[r], bias), offset, access), tile.y + offset);
      }
    }
  });
  for (int64_t r = 0; r < tile.rows; ++r) {
    epilogue.after_store(tile.y, r * tile.row_stride, tile.pixel_stride, tile.columns, tile.channels);
  }
}

void winograd_input(const WinogradInput& tile) {
  tile.tile == 4 ? transform_pixels<6>(tile) : transform_pixels<4>(tile);
}

void winograd_output(const WinogradOutput& tile) {
  tile.tile == 4 ? transform_products<6>(tile) : transform_products<4>(tile);
}

void mix_rows(const MixedRows& arguments) {
  const MixedRows mix = arguments;
  const SplitEpilogue epilogue(mix.epilogue);
  for_each_vector(mix.channels, [&](int64_t channel, auto access) HWY_ATTR {
    Line<kMaxMixedRows> line;
    FERRULE_UNROLL for (int64_t i = 0; i < kMaxMixedRows; ++i) line[i] = access.load(mix.inputs[i] + channel);
    const Vector bias = mix.epilogue.bias != nullptr ? access.load(mix.epilogue.bias + channel) : zero();
    for (int64_t row = 0; row < mix.rows; ++row) {
      Vector sum = bias;
      FERRULE_UNROLL for (int64_t i = 0; i < kMaxMixedRows; ++i) sum =
          hn::MulAdd(line[i], splat(mix.factors[row * kMaxMixedRows + i]), sum);
      const int64_t offset = row * mix.row_stride + channel;
      access.store(epilogue.in_registers(sum, offset, access), mix.y + offset);
    }
  });
  epilogue.after_store(mix.y, 0, mix.row_stride, mix.rows, mix.channels);
}

}  // namespace

void add_winograd(Microkernels& table) {
  table.winograd_input = winograd_input;
  table.winograd_output = winograd_output;
  table.mix_rows = mix_rows;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
