// GridSample takes the grid in blocks. It finds the elements and weights of a block's points once, and then
// applies them to every channel.
#include "providers/cpu/grid_sample.hpp"

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/interpolation.hpp"

namespace ferrule::detail::cpu {
namespace {

using Padding = GridSampleParams::Padding;

/// So many taps stay in the second-level cache while the channels pass by.
constexpr std::int64_t kTapsPerBlock = 4096;
/// Taps multiply with each spatial axis. This allows ten cubic ones.
constexpr std::int64_t kMaxTapsPerPoint = 1 << 20;
constexpr double kCubicCoefficient = -0.75;

/// An element's share in a result.
template <typename Real>
struct Tap {
  std::int64_t offset;
  Real weight;
};

/// The taps along one axis, without those that read the zeros around the input.
struct AxisTaps {
  std::array<Tap<double>, 4> taps;
  std::int64_t count = 0;
};

constexpr int taps_per_axis(Interpolation mode) {
  return mode == Interpolation::Nearest ? 1 : 2 * filter_radius(mode);
}

class SampledAxis {
 public:
  SampledAxis(const GridSampleParams& params, std::int64_t size, std::int64_t stride)
      : params_(params),
        size_(size),
        stride_(stride),
        period_(2 * (params.align_corners ? size - 1 : size)) {}

  /// A coordinate that has no place, a NaN or an infinity that is reflected, has no taps.
  template <typename G>
  AxisTaps taps_at(G coordinate) const {
    // The grid's own precision decides which points lie halfway between two elements.
    const G position = params_.align_corners ? (coordinate + 1) / 2 * static_cast<G>(size_ - 1)
                                             : ((coordinate + 1) * static_cast<G>(size_) - 1) / 2;
    const double x = position;
    if (params_.mode != Interpolation::Linear || !(x >= 0 && x < static_cast<double>(size_ - 1)))
      return padded_taps(brought_near(x));
    const auto low = static_cast<std::int64_t>(x);
    const double share = x - static_cast<double>(low);
    return {{{{low * stride_, 1 - share}, {(low + 1) * stride_, share}}}, 2};
  }

 private:
  AxisTaps padded_taps(double x) const {
    AxisTaps result;
    if (std::isnan(x)) return result;
    const int count = taps_per_axis(params_.mode);
    const double lowest = count == 1 ? std::rint(x) : std::floor(x) - (filter_radius(params_.mode) - 1);
    for (int i = 0; i < count; ++i) {
      const std::int64_t index = padded(static_cast<std::int64_t>(lowest) + i);
      if (index < 0) continue;
      const double weight = count == 1 ? 1 : filter_weight(params_.mode, lowest + i - x, kCubicCoefficient);
      result.taps[result.count++] = {index * stride_, weight};
    }
    return result;
  }

  /// A position with the same result that is not far from the input.
  double brought_near(double x) const {
    const auto last = static_cast<double>(size_ - 1);
    if (x >= 0 && x <= last) return x;
    if (params_.padding == Padding::Reflection)
      return std::fmod(x, static_cast<double>(std::max<std::int64_t>(period_, 1)));
    const double reach = taps_per_axis(params_.mode) + 1;
    return std::clamp(x, -reach, last + reach);
  }

  /// The element that stands at an index, or -1 for a zero.
  std::int64_t padded(std::int64_t index) const {
    if (index >= 0 && index < size_) return index;
    if (params_.padding == Padding::Zeros) return -1;
    if (params_.padding == Padding::Border || size_ == 1) return index < 0 ? 0 : size_ - 1;
    const std::int64_t phase = (index % period_ + period_) % period_;
    return phase < size_ ? phase : period_ - phase - (params_.align_corners ? 0 : 1);
  }

  GridSampleParams params_;
  std::int64_t size_;
  std::int64_t stride_;
  /// Reflections repeat after this distance.
  std::int64_t period_;
};

struct GridSamplePlan {
  Interpolation mode = Interpolation::Linear;
  /// Innermost first, as the grid lists them.
  std::vector<SampledAxis> axes{};
  std::int64_t channels = 0;
  /// The elements of one channel, of the input and of the output.
  std::int64_t input_plane = 0;
  std::int64_t points = 0;
  std::int64_t taps_per_point = 1;
  std::int64_t block_points = 1;
  /// Scratch, with a part for each thread.
  std::size_t taps_place = 0;
  std::size_t counts_place = 0;
};

/// Some adjacent points of one image. Each has room for `taps_per_point` taps, and uses `counts` of them.
template <typename Real>
struct PointBlock {
  std::int64_t image;
  std::int64_t first;
  std::int64_t size;
  Tap<Real>* taps;
  std::int64_t* counts;
};

template <typename Real, typename G>
void find_taps(const GridSamplePlan& plan, const G* grid, const PointBlock<Real>& block) {
  grid += (block.image * plan.points + block.first) * std::ssize(plan.axes);
  for (std::int64_t point = 0; point < block.size; ++point) {
    Tap<Real>* taps = block.taps + point * plan.taps_per_point;
    taps[0] = {0, 1};
    std::int64_t count = 1;
    for (const SampledAxis& axis : plan.axes) {
      const AxisTaps along = axis.taps_at(*grid++);
      // Backwards, since the products with the first tap replace their own factors.
      for (std::int64_t i = along.count; i-- > 0;) {
        const auto [offset, weight] = along.taps[i];
        for (std::int64_t j = 0; j < count; ++j)
          taps[i * count + j] = {taps[j].offset + offset, taps[j].weight * static_cast<Real>(weight)};
      }
      count *= along.count;
    }
    block.counts[point] = count;
  }
}

template <typename Real>
void for_each_block(const KernelContext& context, FunctionRef<void(const PointBlock<Real>&)> body) {
  const auto& plan = context.plan<GridSamplePlan>();
  const Tensor& grid = context.input(1);
  const std::int64_t blocks = ceil_div(plan.points, plan.block_points);
  context.threads().for_each(grid.shape()[0] * blocks, [&](std::int64_t task, std::size_t thread) {
    const std::int64_t first = task % blocks * plan.block_points;
    const std::int64_t room = static_cast<std::int64_t>(thread) * plan.block_points;
    const PointBlock<Real> block{task / blocks, first, std::min(plan.block_points, plan.points - first),
                                 context.scratch<Tap<Real>>(plan.taps_place) + room * plan.taps_per_point,
                                 context.scratch<std::int64_t>(plan.counts_place) + room};
    dispatch(kFloats, grid.dtype(), [&]<typename G>(G) { find_taps(plan, grid.data<G>(), block); });
    body(block);
  });
}

/// Sets each element of a block to `sample(channel's input, taps, count)`. Elements have `parts` of `T`.
template <typename T, typename Real, typename Sample>
void sample_block(const KernelContext& context, const PointBlock<Real>& block, std::int64_t parts,
                  const Sample& sample) {
  const auto& plan = context.plan<GridSamplePlan>();
  const std::int64_t stride = plan.taps_per_point;
  for (std::int64_t plane = block.image * plan.channels; plane < (block.image + 1) * plan.channels; ++plane) {
    for (std::int64_t part = 0; part < parts; ++part) {
      const T* x = elements_as<T>(context.input(0)) + plane * plan.input_plane * parts + part;
      T* y = elements_as<T>(context.output()) + (plane * plan.points + block.first) * parts + part;
      for (std::int64_t point = 0, size = block.size; point < size; ++point)
        y[point * parts] = sample(x, block.taps + point * stride, block.counts[point]);
    }
  }
}

void copy_nearest(const KernelContext& context) {
  for_each_block<float>(context, [&](const PointBlock<float>& block) {
    dispatch_movable(context.output().dtype(), [&]<typename T>(const T& zero) {
      sample_block<T>(context, block, 1,
                      [&](const T* x, const Tap<float>* taps, std::int64_t count) -> const T& {
                        return count == 0 ? zero : x[taps->offset];
                      });
    });
  });
}

template <typename T>
T mix_taps(const T* x, const Tap<MixedAs<T>>* taps, std::int64_t count) {
  const auto term = [&](std::int64_t i) {
    return taps[i].weight * static_cast<MixedAs<T>>(x[taps[i].offset]);
  };
  if (count == 4) return from_mixed<T>((term(0) + term(1)) + (term(2) + term(3)));
  MixedAs<T> sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += term(i);
  return from_mixed<T>(sum);
}

void run_grid_sample(const KernelContext& context) {
  if (context.input(0).element_count() == 0)
    return fill_all(context.plan<Tensor>(), context.output(), context.threads());
  if (context.plan<GridSamplePlan>().mode == Interpolation::Nearest) return copy_nearest(context);
  const ElementParts parts(context.output().dtype());
  dispatch(kMixedTypes, parts.type, [&]<typename T>(T) {
    for_each_block<MixedAs<T>>(context, [&](const PointBlock<MixedAs<T>>& block) {
      sample_block<T>(context, block, parts.count,
                      [](auto... arguments) { return mix_taps<T>(arguments...); });
    });
  });
}

void prepare_grid_sample(KernelContext& context) {
  const GridSampleParams params = grid_sample_params(context.node());
  const Shape& shape = context.input(0).shape();
  if (shape.element_count() == 0) {
    if (params.padding != Padding::Zeros)
      fail(ErrorCode::InvalidArgument, "an empty image has no border to repeat or reflect");
    context.set_plan(Tensor::zeros(context.output().dtype(), {}));
    return;
  }
  const bool copies = params.mode == Interpolation::Nearest;
  const ElementParts parts(context.input(0).dtype());
  GridSamplePlan plan{.mode = params.mode,
                      .channels = shape[1],
                      .input_plane = shape.element_count(2, shape.rank()),
                      .points = context.output().shape().element_count(2, shape.rank())};
  for (std::size_t axis = shape.rank(); axis-- > 2;) {
    const std::int64_t stride = shape.element_count(axis + 1, shape.rank()) * (copies ? 1 : parts.count);
    plan.axes.emplace_back(params, shape[axis], stride);
    plan.taps_per_point *= taps_per_axis(params.mode);
  }
  if (plan.taps_per_point > kMaxTapsPerPoint) {
    fail(ErrorCode::Unsupported, "each result would mix {} elements, and the limit is {}",
         plan.taps_per_point, kMaxTapsPerPoint);
  }
  plan.block_points = std::max<std::int64_t>(kTapsPerBlock / plan.taps_per_point, 1);
  const std::int64_t points = plan.block_points * static_cast<std::int64_t>(context.threads().count());
  plan.taps_place = context.reserve_scratch<Tap<long double>>(points * plan.taps_per_point);
  plan.counts_place = context.reserve_scratch<std::int64_t>(points);
  context.set_plan(std::move(plan));
}

std::optional<std::string> check_grid_sample(const Node& node) {
  if (auto reason = check_sampled_type(node, grid_sample_params(node).mode)) return reason;
  return input_types(data_types(kFloats), 1)(node);
}

}  // namespace

void add_grid_sample_kernel(KernelRegistry& registry) {
  registry.add("GridSample", 16, plain_kernel(run_grid_sample, prepare_grid_sample), check_grid_sample);
}

}  // namespace ferrule::detail::cpu
