// RoiAlign and MaxRoiPool cut each region of an image into bins. What a bin covers is found once for each row
// and column of bins, and then serves a group of channels.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/arithmetic.hpp"
#include "ops/detection.hpp"
#include "providers/cpu/detection.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Enough channels to repay a region's tables, and few enough that one region can occupy several threads.
constexpr std::int64_t kChannelsPerTask = 64;
/// Scaled coordinates beyond this are refused, so that counts of pixels and samples fit their types.
constexpr double kMaxCoordinate = 0x1p40;

struct Interval {
  std::int64_t begin;
  std::int64_t end;
};

/// A place between two pixels of an axis, which are given as offsets.
template <typename T>
struct Sample {
  std::int64_t low;
  std::int64_t high;
  T low_weight;
  T high_weight;
};

/// One spatial axis, with the places of its tables in scratch. Each thread has its own part of those.
struct PooledAxis {
  std::int64_t size = 0;
  std::int64_t stride = 1;
  std::int64_t bins = 0;
  std::int64_t max_samples = 0;
  std::size_t bins_place = 0;
  std::size_t samples_place = 0;
};

struct RegionPlan {
  /// MaxRoiPool has only the scale.
  RoiAlignParams params;
  PooledAxis rows;
  PooledAxis columns;
};

template <typename T>
struct RegionTask {
  std::int64_t region;
  std::size_t thread;
  /// The first of the task's channels, in its image and in the output.
  const T* x;
  T* y;
  std::int64_t channels;
};

template <typename T>
void for_each_region(const KernelContext& context, FunctionRef<double(std::int64_t)> image_of,
                     FunctionRef<void(const RegionTask<T>&)> body) {
  const Shape& input = context.input(0).shape();
  const Shape& output = context.output().shape();
  const std::int64_t channels = input[1];
  const std::int64_t groups = ceil_div(channels, kChannelsPerTask);
  context.threads().for_each(output[0] * groups, [&](std::int64_t task, std::size_t thread) {
    const std::int64_t region = task / groups;
    const std::int64_t first = task % groups * kChannelsPerTask;
    const double image = image_of(region);
    if (!(image >= 0 && image < static_cast<double>(input[0]))) {
      fail(ErrorCode::InvalidArgument, "region {} has the batch index {}, but there are {} images", region,
           image, input[0]);
    }
    const std::int64_t plane = static_cast<std::int64_t>(image) * channels + first;
    body({region, thread, context.input(0).data<T>() + plane * input[2] * input[3],
          context.output().data<T>() + (region * channels + first) * output[2] * output[3],
          std::min(kChannelsPerTask, channels - first)});
  });
}

/// The left, top, right and bottom of a region, in pixels. They are the last four of its row.
template <typename T>
std::array<T, 4> scaled_corners(const Tensor& rois, std::int64_t region, float scale) {
  const T* given = rois.data<T>() + (region + 1) * rois.shape()[1] - 4;
  std::array<T, 4> corners{};
  for (std::size_t i = 0; i < corners.size(); ++i) {
    corners[i] = given[i] * scale;
    if (!(std::fabs(corners[i]) <= kMaxCoordinate))
      fail(ErrorCode::InvalidArgument, "region {} has a corner at {}, which is out of range", region,
           corners[i]);
  }
  return corners;
}

std::span<Interval> bins_of(const KernelContext& context, const PooledAxis& axis, std::size_t thread) {
  const auto count = static_cast<std::size_t>(axis.bins);
  return {context.scratch<Interval>(axis.bins_place) + thread * count, count};
}

/// Sets each element of a task's output to `pool(channel's input, row of bins, column of bins)`.
template <typename T, typename Pool>
void pool_bins(const RegionPlan& plan, const RegionTask<T>& task, std::span<const Interval> rows,
               std::span<const Interval> columns, const Pool& pool) {
  T* y = task.y;
  for (std::int64_t channel = 0; channel < task.channels; ++channel) {
    const T* x = task.x + channel * plan.rows.size * plan.columns.size;
    for (const Interval row : rows) {
      for (const Interval column : columns) *y++ = pool(x, row, column);
    }
  }
}

/// RoiAlign's samples along one axis of one region. Those more than a pixel outside the image count as zero,
/// and are not listed.
template <typename T>
struct AxisSamples {
  AxisSamples(const KernelContext& context, const PooledAxis& axis, std::size_t thread, T start, T end)
      : bins(bins_of(context, axis, thread)),
        samples(context.scratch<Sample<T>>(axis.samples_place) + thread * axis.max_samples) {
    const RoiAlignParams& params = context.plan<RegionPlan>().params;
    const T shift = params.half_pixel ? T{0.5} : T{0};
    start -= shift;
    const T length = params.half_pixel ? end - shift - start : std::max<T>(end - start, 1);
    const T bin_size = length / static_cast<T>(axis.bins);
    const bool adapts = params.sampling_ratio == 0;
    per_bin = adapts ? static_cast<std::int64_t>(std::ceil(std::max<T>(bin_size, 0))) : params.sampling_ratio;
    const double step = static_cast<double>(bin_size) / static_cast<double>(per_bin);

    std::int64_t count = 0;
    for (std::int64_t bin = 0; bin < axis.bins; ++bin) {
      const double first = start + static_cast<double>(bin) * bin_size + step / 2;
      Interval near{0, per_bin};
      if (adapts && per_bin > 1) {
        // A region may be far larger than the image, and must not take longer for that.
        near.begin = std::max(near.begin, static_cast<std::int64_t>((-1 - first) / step));
        near.end = std::min(near.end,
                            static_cast<std::int64_t>((static_cast<double>(axis.size) - first) / step) + 2);
      }
      bins[bin].begin = count;
      for (std::int64_t i = near.begin; i < near.end; ++i) {
        const double at = first + static_cast<double>(i) * step;
        if (at >= -1 && at <= static_cast<double>(axis.size)) samples[count++] = sample_at(axis, at);
      }
      bins[bin].end = count;
    }
  }

  static Sample<T> sample_at(const PooledAxis& axis, double at) {
    at = std::clamp(at, 0.0, static_cast<double>(axis.size - 1));
    const auto low = static_cast<std::int64_t>(at);
    const auto share = static_cast<T>(at - static_cast<double>(low));
    return {low * axis.stride, std::min(low + 1, axis.size - 1) * axis.stride, 1 - share, share};
  }

  std::span<Interval> bins;
  Sample<T>* samples;
  /// Listed or not.
  std::int64_t per_bin = 0;
};

/// Folds the four weighted pixels of every sample of a bin into `result`.
template <typename T, typename Fold>
T fold_bin(const T* x, const Sample<T>* rows, Interval row, const Sample<T>* columns, Interval column,
           T result, const Fold& fold) {
  for (const Sample<T>* v = rows + row.begin; v < rows + row.end; ++v) {
    for (const Sample<T>* h = columns + column.begin; h < columns + column.end; ++h) {
      const auto across = [&](const T* line) {
        return fold(h->low_weight * line[h->low], h->high_weight * line[h->high]);
      };
      result = fold(result, fold(v->low_weight * across(x + v->low), v->high_weight * across(x + v->high)));
    }
  }
  return result;
}

template <typename T>
void align_region(const KernelContext& context, const RegionTask<T>& task) {
  const auto& plan = context.plan<RegionPlan>();
  const auto [left, top, right, bottom] =
      scaled_corners<T>(context.input(1), task.region, plan.params.spatial_scale);
  const AxisSamples<T> rows(context, plan.rows, task.thread, top, bottom);
  const AxisSamples<T> columns(context, plan.columns, task.thread, left, right);
  if (!plan.params.takes_maximum) {
    const T count = std::max<T>(static_cast<T>(rows.per_bin) * static_cast<T>(columns.per_bin), 1);
    return pool_bins(plan, task, rows.bins, columns.bins, [&](const T* x, Interval row, Interval column) {
      return fold_bin(x, rows.samples, row, columns.samples, column, T{0}, scalar::add) / count;
    });
  }
  // The standard's test case takes the largest weighted pixel, not the largest interpolated sample.
  const auto is_whole = [](Interval bin, std::int64_t size) {
    return size > 0 && bin.end - bin.begin == size;
  };
  pool_bins(plan, task, rows.bins, columns.bins, [&](const T* x, Interval row, Interval column) {
    const bool is_inside = is_whole(row, rows.per_bin) && is_whole(column, columns.per_bin);
    const T least = is_inside ? -std::numeric_limits<T>::infinity() : 0;
    return fold_bin(x, rows.samples, row, columns.samples, column, least, scalar::maximum);
  });
}

/// MaxRoiPool's bins along one axis, as whole pixels. The region includes the pixel at its end.
template <typename T>
std::span<const Interval> pixel_bins(const KernelContext& context, const PooledAxis& axis, std::size_t thread,
                                     T start, T end) {
  const std::int64_t first = std::llround(start);
  const std::int64_t length = std::max<std::int64_t>(std::llround(end) - first + 1, 1);
  const T bin_size = static_cast<T>(length) / static_cast<T>(axis.bins);
  const auto pixel = [&](T distance) {
    return std::clamp<std::int64_t>(first + static_cast<std::int64_t>(distance), 0, axis.size);
  };
  const std::span<Interval> bins = bins_of(context, axis, thread);
  for (std::size_t i = 0; i < bins.size(); ++i)
    bins[i] = {pixel(static_cast<T>(i) * bin_size), pixel(std::ceil(static_cast<T>(i + 1) * bin_size))};
  return bins;
}

template <typename T>
void max_pool_region(const KernelContext& context, const RegionTask<T>& task) {
  const auto& plan = context.plan<RegionPlan>();
  const auto [left, top, right, bottom] =
      scaled_corners<T>(context.input(1), task.region, plan.params.spatial_scale);
  const std::int64_t width = plan.columns.size;
  pool_bins(plan, task, pixel_bins(context, plan.rows, task.thread, top, bottom),
            pixel_bins(context, plan.columns, task.thread, left, right),
            [&](const T* x, Interval row, Interval column) {
              if (row.begin >= row.end || column.begin >= column.end) return T{0};
              T largest = -std::numeric_limits<T>::infinity();
              for (const T* line = x + row.begin * width; line < x + row.end * width; line += width) {
                for (std::int64_t i = column.begin; i < column.end; ++i)
                  largest = scalar::maximum(largest, line[i]);
              }
              return largest;
            });
}

PooledAxis plan_axis(KernelContext& context, const RoiAlignParams& params, std::size_t index,
                     std::int64_t stride) {
  PooledAxis axis{
      .size = context.input(0).shape()[index], .stride = stride, .bins = context.output().shape()[index]};
  if (context.node().is("RoiAlign")) {
    // Where a bin has several adaptive samples, they are more than half a pixel apart.
    axis.max_samples = params.sampling_ratio > 0 ? checked_mul(axis.bins, params.sampling_ratio)
                                                 : checked_add(axis.bins, checked_mul(axis.size + 2, 2));
  }
  const auto threads = static_cast<std::int64_t>(context.threads().count());
  axis.bins_place = context.reserve_scratch<Interval>(checked_mul(axis.bins, threads));
  axis.samples_place = context.reserve_scratch<Sample<double>>(checked_mul(axis.max_samples, threads));
  return axis;
}

void prepare_regions(KernelContext& context) {
  const Tensor& x = context.input(0);
  if (x.element_count() == 0) fail(ErrorCode::InvalidArgument, "regions cannot be taken from an empty image");
  const RoiAlignParams params = roi_align_params(context.node());
  context.set_plan(
      RegionPlan{params, plan_axis(context, params, 2, x.shape()[3]), plan_axis(context, params, 3, 1)});
}

void run_roi_align(const KernelContext& context) {
  const auto* images = context.input(2).data<std::int64_t>();
  dispatch(kFloats, context.output().dtype(), [&]<typename T>(T) {
    for_each_region<T>(
        context, [&](std::int64_t region) { return static_cast<double>(images[region]); },
        [&](const RegionTask<T>& task) { align_region(context, task); });
  });
}

void run_max_roi_pool(const KernelContext& context) {
  const Tensor& rois = context.input(1);
  dispatch(kFloats, rois.dtype(), [&]<typename T>(T) {
    for_each_region<T>(
        context, [&](std::int64_t region) { return double{rois.data<T>()[region * rois.shape()[1]]}; },
        [&](const RegionTask<T>& task) { max_pool_region(context, task); });
  });
}

}  // namespace

void add_region_pooling_kernels(KernelRegistry& registry) {
  const KernelCheck check = input_types(data_types(kFloats));
  registry.add("RoiAlign", 10, plain_kernel(run_roi_align, prepare_regions), check);
  registry.add("MaxRoiPool", 1, plain_kernel(run_max_roi_pool, prepare_regions), check);
}

}  // namespace ferrule::detail::cpu
