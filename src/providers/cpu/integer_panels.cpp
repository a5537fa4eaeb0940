#include "providers/cpu/integer_panels.hpp"

#include "providers/cpu/gemm.hpp"
#include "providers/cpu/simd/tiles.hpp"

namespace ferrule::detail::cpu {
namespace {

// An outlier costs as much as quads save on so many pairs of weights.
constexpr int64_t kPairsPerOutlier = 200;
constexpr int64_t kSampledColumns = 32;
// Below this depth, storing the tiles costs more than they save.
constexpr int64_t kMinTileDepth = 24;

/// From a sample, since only the speed depends on it.
bool has_few_outliers(const IntegerWeights& weights, int max_pair_sum) {
  int64_t pairs = 0;
  int64_t outliers = 0;
  for (int64_t n = 0; n < weights.columns; n += ceil_div(weights.columns, kSampledColumns)) {
    const auto at = [&](int64_t k) { return weights.at(n, k % weights.channels, k / weights.channels); };
    for (int64_t k = 1; k < weights.taps * weights.channels; k += 2, ++pairs)
      outliers += std::abs(at(k - 1) + at(k)) > max_pair_sum ? 1 : 0;
  }
  return outliers * kPairsPerOutlier <= pairs;
}

const WordProducts& choose_products(const QuantizedKernels& kernels, const IntegerWeights& weights) {
  if (!kernels.quads) return kernels.pairs;
  const std::optional<int> limit = kernels.quads->max_pair_sum;
  const bool fits =
      !limit || (weights.taps * weights.channels <= INT32_MAX && has_few_outliers(weights, *limit));
  return fits ? *kernels.quads : kernels.pairs;
}

/// Fills in the panel that starts at a column of the layer, and adds up its columns.
template <typename Number>
void pack_panel(const IntegerWeights& weights, int64_t first, int64_t columns, int64_t width, Number* panel,
                std::int32_t* sums) {
  constexpr int64_t kWordDepth = sizeof(float) / sizeof(Number);
  for (int64_t tap = 0, k = 0; tap < weights.taps; ++tap) {
    for (int64_t channel = 0; channel < weights.channels; ++channel, ++k) {
      Number* row = panel + k / kWordDepth * kWordDepth * width + k % kWordDepth;
      for (int64_t n = 0; n < columns; ++n) {
        const std::int8_t weight = weights.at(first + n, channel, tap);
        row[n * kWordDepth] = weight;  // NOLINT(bugprone-signed-char-misuse)
        sums[n] = wrapped(int64_t{sums[n]} + weight);
      }
    }
  }
}

std::vector<Outlier> take_outliers(std::span<std::int8_t> panel, int64_t width, int max_pair_sum) {
  constexpr int64_t kQuad = 4;
  std::vector<Outlier> outliers;
  for (int64_t i = 1; i < std::ssize(panel); i += 2) {
    if (std::abs(panel[i - 1] + panel[i]) <= max_pair_sum) continue;
    outliers.push_back({static_cast<std::int32_t>(i / (kQuad * width) * kQuad + i % kQuad),
                        static_cast<std::int16_t>(i / kQuad % width), std::exchange(panel[i], 0)});
  }
  return outliers;
}

}  // namespace

IntegerPanels::IntegerPanels(KernelSetup& setup, const Microkernels& simd, const IntegerWeights& weights)
    : products(choose_products(*simd.quantized, weights)),
      groups(weights.groups),
      columns(weights.columns / groups),
      depth(weights.taps * weights.channels),
      tiles(depth >= kMinTileDepth ? simd.tiles : nullptr),
      words(ceil_div(depth, products.word_depth)),
      panel_words(round_up(words, tiles != nullptr ? kTileSide : 1)),
      outliers(groups * ceil_div(columns, simd.panel_width)),
      sums(weights.zeros.size()),
      has_zeros(std::ranges::any_of(weights.zeros, [](std::int32_t zero) { return zero != 0; })) {
  const int64_t size = checked_mul(groups, packed_size(simd, panel_words, columns));
  const auto fill = [&](float* packed) { pack_all(weights, simd.panel_width, setup.threads(), packed); };
  if (products.max_pair_sum) {
    // Only packing finds the outliers.
    const std::shared_ptr<float> own = setup.allocate_weights<float>(size);
    fill(own.get());
    data = own;
    return;
  }
  data = setup.pack<float>(size, fill);
  const auto kept =
      setup.pack<std::int32_t>(std::ssize(sums), [&](std::int32_t* to) { std::ranges::copy(sums, to); });
  std::copy_n(kept.get(), sums.size(), sums.begin());
}

void IntegerPanels::pack_all(const IntegerWeights& weights, int64_t width, const Threads& threads,
                             float* packed) {
  const int64_t panels = ceil_div(columns, width);
  threads.for_ranges(groups * panels, depth * width, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t column = index % panels * width;
      const int64_t first = index / panels * columns + column;
      const auto pack = [&](auto* panel) {
        pack_panel(weights, first, std::min(width, columns - column), width, panel, sums.data() + first);
      };
      float* panel = packed + index * panel_words * width;
      std::fill_n(panel, panel_words * width, 0.0F);
      const std::span bytes(reinterpret_cast<std::int8_t*>(panel), words * width * sizeof(float));
      products.word_depth == 2 ? pack(reinterpret_cast<std::int16_t*>(panel)) : pack(bytes.data());
      if (products.max_pair_sum) outliers[index] = take_outliers(bytes, width, *products.max_pair_sum);
    }
  });
}

void add_outliers(std::span<const Outlier> outliers, const GemmPanel& product) {
  const int64_t rows = product.rows;
  const int64_t row_bytes = product.a.stride * int64_t{sizeof(float)};
  const int64_t stride = product.c_stride;
  for (const Outlier outlier : outliers) {
    const std::uint8_t* x = reinterpret_cast<const std::uint8_t*>(product.a.data) + outlier.k;
    std::int32_t* sums = reinterpret_cast<std::int32_t*>(product.c) + outlier.column;
    for (int64_t row = 0; row < rows; ++row)
      sums[row * stride] = wrapped(sums[row * stride] + int64_t{x[row * row_bytes]} * outlier.weight);
  }
}

}  // namespace ferrule::detail::cpu
