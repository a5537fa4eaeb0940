// An integer layer's weights, packed for the fastest product that is exact for them.
#pragma once

#include "providers/cpu/integer_method.hpp"

namespace ferrule::detail::cpu {

/// A weight that was taken out of its panel, since a product with it and its neighbour could saturate.
struct Outlier {
  std::int32_t k;
  /// In the panel.
  std::int16_t column;
  std::int16_t weight;
};

struct IntegerPanels {
  IntegerPanels(KernelSetup& setup, const Microkernels& simd, const IntegerWeights& weights);

  const WordProducts& products;
  int64_t groups;
  /// Of a group.
  int64_t columns;
  int64_t depth;
  /// Null if only the vector kernels multiply.
  const TileKernels* tiles;
  /// In a row of the left operand, and in a column of a panel.
  int64_t words;
  int64_t panel_words;
  /// [groups][panels][panel_words][panel_width].
  std::shared_ptr<const float> data;
  /// [groups][panels].
  std::vector<std::vector<Outlier>> outliers;
  /// For each column of the layer, with its outliers.
  std::vector<std::int32_t> sums;
  bool has_zeros;

 private:
  /// Also finds the sums and the outliers.
  void pack_all(const IntegerWeights& weights, int64_t width, const Threads& threads, float* packed);
};

/// Completes the sums of a product whose left operand is unsigned bytes.
void add_outliers(std::span<const Outlier> outliers, const GemmPanel& product);

}  // namespace ferrule::detail::cpu
