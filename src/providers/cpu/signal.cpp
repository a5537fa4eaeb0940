// Windows and mel filters. They are computed in float64, and converted to their output's type.
#include "ops/signal.hpp"

#include <cmath>
#include <numbers>

#include "base/tensor_access.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/signal.hpp"
#include "providers/cpu/working_copy.hpp"

namespace ferrule::detail::cpu {
namespace {

// What a cosine costs, in the elements that `for_ranges` counts.
constexpr int64_t kCosineCost = 16;

struct WindowPlan {
  CosineWindow window;
  WorkingCopy output;
};

void prepare_window(KernelContext& context) {
  context.set_plan(WindowPlan{cosine_window(context.node()), {context, context.output(), DataType::Float64}});
}

void run_window(const KernelContext& context) {
  const auto& plan = context.plan<WindowPlan>();
  const std::array<double, 3>& a = plan.window.a;
  const int64_t size = context.output().element_count();
  const auto period = static_cast<double>(plan.window.is_periodic ? size : size - 1);
  plan.output.write(context, context.output(), [&](std::byte* bytes) {
    auto* y = reinterpret_cast<double*>(bytes);
    context.threads().for_ranges(size, kCosineCost, [&](int64_t begin, int64_t end) {
      for (int64_t n = begin; n < end; ++n) {
        const double cosine = std::cos(2 * std::numbers::pi * static_cast<double>(n) / period);
        // In this order, Blackman's window is exactly 0 at its ends and 1 at its peak.
        y[n] = a[0] + a[2] * (2 * cosine * cosine - 1) - a[1] * cosine;
      }
    });
  });
}

struct MelPlan {
  /// The bins that the sample rate spans, which the standard takes to be one more than the DFT has.
  double bins_in_rate;
  double sample_rate;
  WorkingCopy output;
  /// The place in the scratch of the bins at which the triangles start, peak and end.
  std::size_t corners;
};

void prepare_mel(KernelContext& context) {
  const auto number = [&](std::size_t index) {
    return static_cast<double>(to_int64s(context.input(index))[0]);
  };
  const WorkingCopy output(context, context.output(), DataType::Float64);
  context.set_plan(MelPlan{number(1) + 1, number(2), output,
                           context.reserve_scratch<double>(checked_add(context.output().shape()[1], 2))});
}

/// Spaces the corners evenly on the mel scale, whose constant factor cancels. As in the standard's test
/// cases, each is rounded down to a bin, and the last lies one step short of the upper edge.
void place_corners(const KernelContext& context, const MelPlan& plan, double* corners, int64_t count) {
  constexpr double kBreakHertz = 700;
  const auto hertz = [&](std::size_t index) {
    const Tensor& edge = context.input(index);
    return dispatch(kFloats, edge.dtype(), [&]<typename T>(T) { return double{*edge.data<T>()}; });
  };
  const double lower = hertz(3);
  const double upper = hertz(4);
  if (!(lower >= 0 && lower <= upper && std::isfinite(upper)))
    fail(ErrorCode::InvalidArgument,
         "the edges are {} and {} Hz, but must be finite and ascend from 0 or more", lower, upper);
  const double first = std::log1p(lower / kBreakHertz);
  const double step = (std::log1p(upper / kBreakHertz) - first) / static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) {
    const double frequency = i == 0 ? lower : kBreakHertz * std::expm1(first + static_cast<double>(i) * step);
    corners[i] = std::floor(plan.bins_in_rate * frequency / plan.sample_rate);
  }
}

double triangle(double bin, double start, double peak, double end) {
  if (bin == peak) return 1;
  if (bin <= start || bin >= end) return 0;
  return bin < peak ? (bin - start) / (peak - start) : (end - bin) / (end - peak);
}

void run_mel(const KernelContext& context) {
  const auto& plan = context.plan<MelPlan>();
  const int64_t bands = context.output().shape()[1];
  auto* corners = context.scratch<double>(plan.corners);
  place_corners(context, plan, corners, bands + 2);
  plan.output.write(context, context.output(), [&](std::byte* bytes) {
    auto* y = reinterpret_cast<double*>(bytes);
    context.threads().for_ranges(context.output().shape()[0], bands, [&](int64_t begin, int64_t end) {
      for (int64_t bin = begin; bin < end; ++bin) {
        for (int64_t i = 0; i < bands; ++i)
          y[bin * bands + i] = triangle(static_cast<double>(bin), corners[i], corners[i + 1], corners[i + 2]);
      }
    });
  });
}

}  // namespace

void add_signal_kernels(KernelRegistry& registry) {
  add_dft_kernels(registry);
  for (const std::string_view type : {"BlackmanWindow", "HammingWindow", "HannWindow"})
    registry.add(type, 17, plain_kernel(run_window, prepare_window));
  registry.add("MelWeightMatrix", 17, plain_kernel(run_mel, prepare_mel),
               input_types(data_types(kFloats), 3));
}

}  // namespace ferrule::detail::cpu
