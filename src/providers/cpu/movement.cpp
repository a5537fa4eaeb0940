// Concat, Split, Slice, Expand and Tile, each as one or more strided copies.
#include "providers/cpu/movement.hpp"

#include <algorithm>
#include <vector>

#include "ops/movement.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

/// A tensor seen as rows that are cut into the same pieces: the output of a Concat or the input of a Split.
class Pieces {
 public:
  enum class Direction : std::uint8_t { Join, Cut };

  Pieces(const Shape& whole, std::size_t axis, Direction direction)
      : rows_(whole.element_count(0, axis)),
        row_length_(whole.element_count(axis, whole.rank())),
        axis_(axis),
        direction_(direction) {}

  void add(const Shape& piece) {
    const std::int64_t start = pieces_.empty() ? 0 : pieces_.back().start + pieces_.back().length;
    const std::int64_t length = piece.element_count(axis_, piece.rank());
    Placement from{.strides = {length, 1}};
    Placement to{.strides = {row_length_, 1}, .offset = start};
    if (direction_ == Direction::Cut) std::swap(from, to);
    pieces_.push_back({StridedCopy({rows_, length}, from, to), start, length});
  }

  /// Calls `body(piece, copy, begin, end)` for shares of the pieces' copies. Threads divide the whole rather
  /// than each piece, so there is one job however many pieces there are.
  template <typename Body>
  void for_each_share(const Threads& threads, const Body& body) const {
    threads.for_ranges(rows_ * row_length_, 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::size_t i = 0; i < pieces_.size(); ++i) {
        body(i, pieces_[i].copy, count_before(pieces_[i], begin), count_before(pieces_[i], end));
      }
    });
  }

 private:
  struct Piece {
    StridedCopy copy;
    std::int64_t start;
    std::int64_t length;
  };

  /// How many of the piece's elements lie before this position of the whole.
  std::int64_t count_before(const Piece& piece, std::int64_t position) const {
    const std::int64_t in_row =
        std::clamp<std::int64_t>(position % row_length_ - piece.start, 0, piece.length);
    return position / row_length_ * piece.length + in_row;
  }

  std::int64_t rows_;
  std::int64_t row_length_;
  std::size_t axis_;
  Direction direction_;
  std::vector<Piece> pieces_;
};

void prepare_concat(KernelContext& context) {
  const Shape& whole = context.output().shape();
  Pieces& pieces =
      context.set_plan(Pieces(whole, concat_axis(context.node(), whole.rank()), Pieces::Direction::Join));
  for (std::size_t i = 0; i < context.input_count(); ++i) pieces.add(context.input(i).shape());
}

void run_concat(const KernelContext& context) {
  context.plan<Pieces>().for_each_share(context.threads(), [&](std::size_t piece, const StridedCopy& copy,
                                                               std::int64_t begin, std::int64_t end) {
    copy.run(context.input(piece), context.output(), begin, end);
  });
}

void prepare_split(KernelContext& context) {
  const Shape& whole = context.input(0).shape();
  Pieces& pieces =
      context.set_plan(Pieces(whole, split_axis(context.node(), whole.rank()), Pieces::Direction::Cut));
  for (std::size_t i = 0; i < context.output_count(); ++i) pieces.add(context.output(i).shape());
}

void run_split(const KernelContext& context) {
  context.plan<Pieces>().for_each_share(context.threads(), [&](std::size_t piece, const StridedCopy& copy,
                                                               std::int64_t begin, std::int64_t end) {
    copy.run(context.input(0), context.output(piece), begin, end);
  });
}

void run_strided_copy(const KernelContext& context) {
  context.plan<StridedCopy>().run(context.input(0), context.output(), context.threads());
}

void prepare_slice(KernelContext& context) {
  const Shape& input = context.input(0).shape();
  const auto ranges = slice_ranges(context.node(), input,
                                   {.starts = optional_input(context, 1),
                                    .ends = optional_input(context, 2),
                                    .axes = optional_input(context, 3),
                                    .steps = optional_input(context, 4)});
  Placement from{.strides = dense_strides(input)};
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    from.offset += ranges[axis].start * from.strides[axis];
    from.strides[axis] *= ranges[axis].step;
  }
  const Shape& output = context.output().shape();
  context.set_plan(StridedCopy(output, from, {dense_strides(output)}));
}

void prepare_expand(KernelContext& context) {
  const Shape& output = context.output().shape();
  context.set_plan(
      StridedCopy(output, {broadcast_strides(context.input(0).shape(), output)}, {dense_strides(output)}));
}

/// Tiling is a broadcast in which each axis has become two: the repeats, and the input's axis. That can be
/// more than a shape holds, so the outermost are walked separately.
struct TilePlan {
  StridedLoop outer;
  StridedCopy inner;
};

void prepare_tile(KernelContext& context) {
  struct Axes {
    Shape shape;
    Strides strides{};
  };
  const Shape& input = context.input(0).shape();
  const Shape& output = context.output().shape();
  const Strides dense = dense_strides(input);
  std::vector<std::pair<std::int64_t, std::int64_t>> sizes_and_strides;
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    if (output[axis] != input[axis]) sizes_and_strides.emplace_back(output[axis] / input[axis], 0);
    if (input[axis] != 1) sizes_and_strides.emplace_back(input[axis], dense[axis]);
  }

  Axes outer;
  Axes inner;
  std::size_t remaining = sizes_and_strides.size();
  for (const auto& [size, stride] : sizes_and_strides) {
    Axes& axes = remaining-- > kMaxRank ? outer : inner;
    axes.strides[axes.shape.rank()] = stride;
    axes.shape.push_back(size);
  }
  context.set_plan(TilePlan{StridedLoop(outer.shape, {outer.strides}),
                            StridedCopy(inner.shape, {inner.strides}, {dense_strides(inner.shape)})});
}

void run_tile(const KernelContext& context) {
  const auto& [outer, inner] = context.plan<TilePlan>();
  for (std::int64_t i = 0; i < outer.count(); ++i) {
    inner.shifted(outer.offsets_at(i)[0], i * inner.count())
        .run(context.input(0), context.output(), context.threads());
  }
}

}  // namespace

void add_movement_kernels(KernelRegistry& registry, const Microkernels& simd) {
  registry.add("Concat", 1, plain_kernel(run_concat, prepare_concat), check_movable);
  registry.add("Split", 1, plain_kernel(run_split, prepare_split), check_movable);
  registry.add("Slice", 1, plain_kernel(run_strided_copy, prepare_slice), check_movable);
  registry.add("Expand", 1, plain_kernel(run_strided_copy, prepare_expand), check_movable);
  registry.add("Tile", 6, plain_kernel(run_tile, prepare_tile), check_movable);
  add_pad_kernels(registry);
  add_transpose_kernels(registry, simd);
}

}  // namespace ferrule::detail::cpu
