#include "providers/cpu/nbits_matrix.hpp"

#include <algorithm>

#include "base/float16.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

using Format = BlockValues::Format;

// Deep enough that reading and writing the sums again for each piece costs little.
constexpr int64_t kMaxPieceDepth = 256;

int64_t columns_in(const Microkernels& simd, const NBitsMatrix& b, int64_t strip) {
  return std::min(simd.nbits->strip_width, b.columns - strip * simd.nbits->strip_width);
}

/// `value(column, block)` gives an element.
template <typename T, typename Value>
void fill_strip(const Microkernels& simd, const NBitsMatrix& b, int64_t strip, void* values,
                const Value& value) {
  const int64_t width = simd.nbits->strip_width;
  const int64_t columns = columns_in(simd, b, strip);
  const int64_t blocks = b.blocks();
  T* to = static_cast<T*>(values) + strip * blocks * width;
  for (int64_t block = 0; block < blocks; ++block, to += width) {
    for (int64_t n = 0; n < columns; ++n) to[n] = value(strip * width + n, block);
    std::fill(to + columns, to + width, T{});
  }
}

}  // namespace

void pack_words(const Microkernels& simd, const NBitsMatrix& b, const void* source, int64_t strip,
                void* words) {
  const int64_t width = simd.nbits->strip_width;
  const int64_t columns = columns_in(simd, b, strip);
  const int64_t size = b.column_words() * width;
  float* to = static_cast<float*>(words) + strip * size;
  if (columns < width) std::fill_n(to, size, 0.0F);
  simd.transpose(static_cast<const float*>(source) + strip * size, b.column_words(), to, width, columns,
                 b.column_words());
}

bool fit_in_halves(const float* values, int64_t count) {
  return std::all_of(values, values + count, [](float value) {
    return std::isfinite(value) && Float16::from(value).to_float() == value;
  });
}

int64_t format_size(Format format) { return format == Format::Float ? 4 : format == Format::Half ? 2 : 1; }

void pack_block_values(const Microkernels& simd, const NBitsMatrix& b, const void* source, int64_t strip,
                       Format format, void* values) {
  const auto* floats = static_cast<const float*>(source);
  const auto* bytes = static_cast<const std::uint8_t*>(source);
  const int64_t stride = format == Format::Byte ? b.packed_zero_point_bytes() : b.blocks();
  if (format == Format::Float) {
    fill_strip<float>(simd, b, strip, values, [=](int64_t n, int64_t i) { return floats[n * stride + i]; });
  } else if (format == Format::Half) {
    fill_strip<Float16>(simd, b, strip, values,
                        [=](int64_t n, int64_t i) { return Float16::from(floats[n * stride + i]); });
  } else {
    fill_strip<std::uint8_t>(simd, b, strip, values, [=, bits = b.bits](int64_t n, int64_t i) {
      return static_cast<std::uint8_t>(bytes[n * stride + i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1));
    });
  }
}

int64_t dequantizing_size(const Microkernels& simd) { return kMaxPieceDepth * simd.panel_width; }

void multiply_dequantized(const Microkernels& simd, const NBitsProduct& product, float* panel) {
  const NBitsMatrix& b = product.b;
  const int64_t width = simd.nbits->strip_width;
  const int64_t panel_strips = simd.panel_width / width;
  const int64_t pieces = std::max<int64_t>(ceil_div(b.depth, kMaxPieceDepth), 1);
  const int64_t piece_depth = round_up(ceil_div(b.depth, pieces), 16);
  for (int64_t first = product.first_strip; first < product.last_strip; first += panel_strips) {
    const int64_t last = std::min(first + panel_strips, product.last_strip);
    const int64_t column = first * width;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t k = piece * piece_depth;
      const int64_t depth = std::min(piece_depth, b.depth - k);
      for (int64_t strip = first; strip < last; ++strip)
        simd.nbits->dequantize(b, strip, k, depth, panel + (strip - first) * width, simd.panel_width);
      const Epilogue epilogue =
          piece + 1 == pieces ? product.epilogue : Epilogue{.bias = product.epilogue.bias};
      simd.gemm_panel({.a = {.data = product.a, .stride = b.depth, .offset = k},
                       .rows = product.rows,
                       .depth = depth,
                       .b = panel,
                       .columns = std::min(last * width, b.columns) - column,
                       .c = product.c + column,
                       .c_stride = b.columns,
                       .accumulate = piece > 0,
                       .epilogue = shifted(epilogue, column, column),
                       .next_b = panel});
    }
  }
}

}  // namespace ferrule::detail::cpu
