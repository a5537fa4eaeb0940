// Kernels that move elements and never look at them. Sizes and strides count units of `unit` bytes, which
// hold several elements where those stay together.
#pragma once

#include "providers/cuda/seam/elementwise.hpp"

namespace ferrule::detail::cuda {

struct Movement {
  Grid grid{};
  Index unit = 1;
  const void* source = nullptr;
  void* result = nullptr;
};

template <typename Body>
void with_types(const Movement& args, const Body& body) {
  with_unit(args.unit, body);
}

/// The walk has the strides of the source, and then those of the result.
struct Copy : Movement {
  Walk<2> walk{};
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Copy& args, Index item, const Team& /*team*/) {
  Index offsets[2];
  args.walk.find(item, offsets);
  pack_at<1>(static_cast<T*>(args.result) + offsets[1]) = fetch<T, 1>(args.source, offsets[0]);
}

inline constexpr Index kTile = 32;

/// A copy whose source is contiguous along the columns, and whose result along the rows. An item is a tile,
/// which passes through shared memory so that both sides are coalesced.
struct TiledCopy : Movement {
  Walk<2> batch{};
  Index rows = 0;
  Index columns = 0;
  Divisor row_tiles{};
  Divisor column_tiles{};
  Index source_row_stride = 0;
  Index result_column_stride = 0;
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const TiledCopy& args, Index item, const Team& team) {
  // One more than a tile's width puts a column's elements in different banks.
  constexpr Index kPitch = kTile + 1;
  T* tile = team.template shared<T, kTile * kPitch>();
  const Index first_column = args.column_tiles.split(item) * kTile;
  const Index first_row = args.row_tiles.split(item) * kTile;
  Index offsets[2];
  args.batch.find(item, offsets);
  const T* source = static_cast<const T*>(args.source) + offsets[0];
  T* result = static_cast<T*>(args.result) + offsets[1];
  for (Index i = team.lane; i < kTile * kTile; i += team.lanes) {
    const Index row = first_row + i / kTile;
    const Index column = first_column + i % kTile;
    if (row < args.rows && column < args.columns)
      tile[i / kTile * kPitch + i % kTile] = source[row * args.source_row_stride + column];
  }
  team.synchronize();
  for (Index i = team.lane; i < kTile * kTile; i += team.lanes) {
    const Index row = first_row + i % kTile;
    const Index column = first_column + i / kTile;
    if (row < args.rows && column < args.columns)
      result[column * args.result_column_stride + row] = tile[i % kTile * kPitch + i / kTile];
  }
}

enum class Border : std::uint8_t { Constant, Reflect, Edge, Wrap };

/// A dense result, in which a strided source lies at an offset. With no source, all of it is the constant.
struct Pad : Movement {
  struct Axis {
    Divisor size;
    Index before;
    Index source_size;
    Index source_stride;
  };

  Index rank = 0;
  /// The innermost first.
  Axis axes[kMaxAxes]{};
  Border border = Border::Constant;
  /// The constant is at `fill` if that is not null.
  const void* fill = nullptr;
  std::uint64_t fill_bits[2]{};
};

/// The position inside an axis of `size` that stands for one outside it.
FERRULE_PORTABLE Index folded(Index position, Index size, Border border) {
  if (border == Border::Edge || size == 1) return position < 0 ? 0 : size - 1;
  const std::int64_t period = border == Border::Wrap ? size : 2 * (std::int64_t{size} - 1);
  const std::int64_t phase = (position % period + period) % period;
  return static_cast<Index>(phase < size ? phase : period - phase);
}

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Pad& args, Index item, const Team& /*team*/) {
  bool is_inside = args.source != nullptr;
  Index offset = 0;
  Index rest = item;
  for (Index a = 0; a < args.rank && is_inside; ++a) {
    const Pad::Axis& axis = args.axes[a];
    Index position = axis.size.split(rest) - axis.before;
    if (position < 0 || position >= axis.source_size) {
      is_inside = args.border != Border::Constant;
      position = is_inside ? folded(position, axis.source_size, args.border) : 0;
    }
    offset += position * axis.source_stride;
  }
  Pack<T, 1> value;
  memcpy(&value, args.fill_bits, sizeof(T));
  if (is_inside || args.fill != nullptr)
    value = is_inside ? fetch<T, 1>(args.source, offset) : fetch<T, 1>(args.fill, 0);
  pack_at<1>(static_cast<T*>(args.result) + item) = value;
}

/// From [outer, size, inner] to [outer, indices, inner]. A negative index counts from the end.
struct Gather : Movement {
  const void* indices = nullptr;
  Element index_type = Element::Int64;
  Divisor index_count{};
  Divisor inner{};
  Index size = 0;
  Fault* fault = nullptr;
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Gather& args, Index item, const Team& /*team*/) {
  Index outer = item;
  const Index within = args.inner.split(outer);
  auto index = load_any<std::int64_t>(args.indices, args.index_type, args.index_count.split(outer));
  if (index < 0) index += args.size;
  Pack<T, 1> value{};
  if (index >= 0 && index < args.size) {
    value =
        fetch<T, 1>(args.source, (outer * args.size + static_cast<Index>(index)) * args.inner.value + within);
  } else {
    *args.fault = Fault::IndexOutOfRange;
  }
  pack_at<1>(static_cast<T*>(args.result) + item) = value;
}

}  // namespace ferrule::detail::cuda
