#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Transpose's permutation for an input of `rank`: output axis `i` is input axis `result[i]`. It is checked.
Ints transpose_permutation(const Node& node, std::size_t rank);

/// The axis of a Concat or a Split, counted from the front. It is checked.
std::size_t concat_axis(const Node& node, std::size_t rank);
std::size_t split_axis(const Node& node, std::size_t rank);

/// The elements `start`, `start + step` and so on of one axis, all inside it.
struct SliceRange {
  std::int64_t start = 0;
  /// It is 1 if there are fewer than two elements.
  std::int64_t step = 1;
  std::int64_t count = 0;
};

/// The values of Slice's inputs after the data; null where they are omitted.
struct SliceInputs {
  const Tensor* starts = nullptr;
  const Tensor* ends = nullptr;
  const Tensor* axes = nullptr;
  const Tensor* steps = nullptr;
};

/// The range of each axis, for any version of a Slice that its rule has accepted.
std::array<SliceRange, kMaxRank> slice_ranges(const Node& node, const Shape& shape,
                                              const SliceInputs& inputs);

enum class PadMode : std::uint8_t { Constant, Reflect, Edge, Wrap };

/// Negative pads remove elements, and do so first: the other modes than `Constant` repeat what is left.
struct PadParams {
  PadMode mode = PadMode::Constant;
  std::array<std::int64_t, kMaxRank> before{};
  std::array<std::int64_t, kMaxRank> after{};
  /// The constant, unless the node has a third input.
  float value = 0;
};

/// For any version of a Pad that its rule has accepted. `pads` and `axes` are the values of the second and
/// fourth inputs, or null where they are omitted.
PadParams pad_params(const Node& node, std::size_t rank, const Tensor* pads, const Tensor* axes);

}  // namespace ferrule::detail
