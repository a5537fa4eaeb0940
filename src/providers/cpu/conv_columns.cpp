// Convolution as the weights times a matrix with one column for each window, [channels][taps]. Only one
// narrow panel of that matrix exists at a time, and DeformConv differs only in how it is filled.
#include <algorithm>
#include <cmath>

#include "ops/conv.hpp"
#include "ops/epilogue.hpp"
#include "providers/cpu/conv_general.hpp"
#include "providers/cpu/gemm.hpp"
#include "providers/cpu/type_dispatch.hpp"
#include "providers/cpu/window_walk.hpp"

namespace ferrule::detail::cpu {
namespace {

// The sums of this many float64 columns fit in the baseline's registers.
constexpr int64_t kDoublePanelWidth = 16;
// DeformConv works out the samples of this many windows at once, and uses them for every channel.
constexpr int64_t kSampleBatch = 64;

struct Plan {
  WindowWalk walk;
  int64_t groups;
  /// In a group.
  int64_t input_channels;
  int64_t output_channels;
  int64_t offset_groups;
  int64_t panel_width;
  int64_t panel_size = 0;
  std::size_t panels = 0;

  int64_t depth() const { return input_channels * walk.taps(); }
};

/// `count` windows from `window` on, for some channels of one image.
template <typename T>
struct Panel {
  int64_t window;
  int64_t count;
  int64_t channels;
  /// The first of those channels, and its rows in the panel.
  const T* x;
  T* data;
};

template <typename T>
void copy_windows(const Plan& plan, const Panel<T>& panel) {
  const WindowWalk& walk = plan.walk;
  const int64_t step = walk.step();
  walk.for_each_run(panel.window, panel.window + panel.count, [&](const WindowWalk::Run& run) {
    for (int64_t channel = 0; channel < panel.channels; ++channel) {
      const T* from = panel.x + channel * walk.pixels() + run.pixel;
      T* to = panel.data + (channel * walk.taps() + run.tap) * plan.panel_width + (run.window - panel.window);
      for (int64_t i = 0; i < run.count; ++i) to[i] = from[i * step];
    }
  });
}

/// Where one tap of some windows lies, between the pixels.
class TapSamples {
 public:
  /// `offsets` are this tap's, [axes][windows], from the first of the `count` windows on.
  template <typename T>
  TapSamples(const WindowWalk& walk, std::span<const WindowWalk::Position> windows, int64_t tap,
             const T* offsets)
      : axes_(walk.axes()), count_(windows.size()) {
    for (std::size_t axis = axes_.size(); axis-- > 0; tap /= axes_[axis].kernel) {
      const ImageAxis& sizes = axes_[axis];
      const T* axis_offsets = offsets + static_cast<int64_t>(axis) * walk.windows();
      const int64_t axis_tap = tap % sizes.kernel;
      for (std::size_t i = 0; i < count_; ++i) {
        const double place = static_cast<double>(sizes.source(windows[i][axis], axis_tap)) + axis_offsets[i];
        // What is outside, or NaN, moves to where it touches no pixel.
        const double bounded = place > -1 && place < static_cast<double>(sizes.input) ? place : -1;
        below_[axis][i] = static_cast<int64_t>(bounded) - (bounded < 0 ? 1 : 0);
        fractions_[axis][i] = bounded - static_cast<double>(below_[axis][i]);
      }
    }
  }

  struct Share {
    int64_t column;
    int64_t pixel;
    double weight;
  };

  /// A corner has a bit for each axis, set for the pixel above. Gives its shares that count.
  std::span<Share> shares(unsigned corner, std::span<Share> room) const {
    std::size_t found = 0;
    for (std::size_t i = 0; i < count_; ++i) {
      Share share{static_cast<int64_t>(i), 0, 1};
      for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
        const bool above = (corner >> axis & 1U) != 0;
        const int64_t place = below_[axis][i] + (above ? 1 : 0);
        share.weight *= !axes_[axis].contains(place) ? 0
                        : above                      ? fractions_[axis][i]
                                                     : 1 - fractions_[axis][i];
        share.pixel = share.weight == 0 ? 0 : share.pixel * axes_[axis].input + place;
      }
      if (share.weight != 0) room[found++] = share;
    }
    return room.first(found);
  }

 private:
  std::span<const ImageAxis> axes_;
  std::size_t count_;
  std::array<std::array<int64_t, kSampleBatch>, kMaxRank> below_;
  std::array<std::array<double, kSampleBatch>, kMaxRank> fractions_;
};

/// For at most `kSampleBatch` windows, and channels that share `offsets` and `mask`, which may be null.
template <typename T>
void sample_windows(const Plan& plan, const Panel<T>& panel, const T* offsets, const T* mask) {
  const WindowWalk& walk = plan.walk;
  std::array<WindowWalk::Position, kSampleBatch> positions;
  for (int64_t i = 0; i < panel.count; ++i) positions[i] = walk.position(panel.window + i);
  std::array<TapSamples::Share, kSampleBatch> room;
  for (int64_t tap = 0; tap < walk.taps(); ++tap) {
    const TapSamples samples(walk, std::span(positions).first(panel.count), tap,
                             offsets + tap * std::ssize(walk.axes()) * walk.windows() + panel.window);
    for (unsigned corner = 0; corner < 1U << walk.axes().size(); ++corner) {
      const std::span shares = samples.shares(corner, room);
      if (mask != nullptr) {
        for (auto& share : shares) share.weight *= mask[tap * walk.windows() + panel.window + share.column];
      }
      for (int64_t channel = 0; channel < panel.channels; ++channel) {
        const T* from = panel.x + channel * walk.pixels();
        T* to = panel.data + (channel * walk.taps() + tap) * plan.panel_width;
        for (const auto& share : shares) to[share.column] += static_cast<T>(share.weight) * from[share.pixel];
      }
    }
  }
}

/// `first_channel` is the panel's, counted through the whole batch.
template <typename T>
void sample_deformed(const KernelContext& context, const Plan& plan, const Panel<T>& panel,
                     int64_t first_channel) {
  const WindowWalk& walk = plan.walk;
  const int64_t sharing = plan.input_channels * plan.groups / plan.offset_groups;
  const T* mask = context.optional_data<T>(kDeformMask);
  for (int64_t done = 0; done < panel.channels;) {
    const int64_t channels = std::min(panel.channels - done, sharing - (first_channel + done) % sharing);
    const int64_t start = (first_channel + done) / sharing * walk.taps() * walk.windows();
    for (int64_t column = 0; column < panel.count; column += kSampleBatch) {
      sample_windows<T>(
          plan,
          {panel.window + column, std::min(kSampleBatch, panel.count - column), channels,
           panel.x + done * walk.pixels(), panel.data + done * walk.taps() * plan.panel_width + column},
          context.input(kDeformOffsets).data<T>() + start * std::ssize(walk.axes()),
          mask != nullptr ? mask + start : nullptr);
    }
    done += channels;
  }
}

class ColumnConv final : public Kernel {
 public:
  ColumnConv(const Node& node, const Microkernels& simd) : simd_(simd), is_deformed_(node.is("DeformConv")) {}

  std::string name() const override { return is_deformed_ ? "conv.deformed" : "conv.general"; }

  void prepare(KernelContext& context) const override {
    const Tensor& weights = context.input(1);
    const ConvParams params = conv_params(context.node(), weights.shape());
    Plan plan{.walk = WindowWalk(params.window, context.input(0).shape()),
              .groups = params.groups,
              .input_channels = params.input_channels / params.groups,
              .output_channels = params.output_channels / params.groups,
              .offset_groups = offset_groups(context.node()),
              .panel_width = weights.dtype() == DataType::Float32 ? simd_.panel_width : kDoublePanelWidth};
    plan.panel_size = checked_mul(plan.depth(), plan.panel_width);
    plan.panels = context.reserve_scratch<std::byte>(checked_mul(
        plan.panel_size, byte_width(weights.dtype()) * static_cast<int64_t>(context.threads().count())));
    context.set_plan(std::move(plan));
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const int64_t panels = ceil_div(plan.walk.windows(), plan.panel_width);
    dispatch(kFloats, context.output().dtype(), [&]<typename T>(T) {
      context.threads().for_each(
          context.input(0).shape()[0] * plan.groups * panels, [&](int64_t task, std::size_t thread) {
            convolve(context, task / panels, task % panels * plan.panel_width,
                     context.scratch<T>(plan.panels) + static_cast<int64_t>(thread) * plan.panel_size);
          });
    });
  }

 private:
  /// One panel of a group, which is counted through the whole batch.
  template <typename T>
  void convolve(const KernelContext& context, int64_t group, int64_t window, T* room) const {
    const Plan& plan = context.plan<Plan>();
    const int64_t windows = plan.walk.windows();
    const int64_t first_channel = group * plan.input_channels;
    const Panel<T> panel{window, std::min(plan.panel_width, windows - window), plan.input_channels,
                         context.input(0).data<T>() + first_channel * plan.walk.pixels(), room};
    std::fill_n(room, plan.panel_size, T{0});
    if (is_deformed_) {
      sample_deformed(context, plan, panel, first_channel);
    } else {
      copy_windows(plan, panel);
    }

    const int64_t first_filter = group % plan.groups * plan.output_channels;
    const T* bias = context.optional_data<T>(is_deformed_ ? kDeformBias : kBiasInput);
    T* y = context.output().data<T>() + group * plan.output_channels * windows + window;
    for (int64_t filter = 0; filter < plan.output_channels; ++filter)
      std::fill_n(y + filter * windows, panel.count, bias != nullptr ? bias[first_filter + filter] : 0);
    add_products(plan, context.input(1).data<T>() + first_filter * plan.depth(), panel, y);
  }

  void add_products(const Plan& plan, const float* weights, const Panel<float>& panel, float* y) const {
    multiply(simd_, {.a = {.data = weights, .stride = plan.depth()},
                     .rows = plan.output_channels,
                     .b = {panel.data, plan.depth(), panel.count},
                     .c = y,
                     .c_stride = plan.walk.windows(),
                     .accumulate = true});
  }

  static void add_products(const Plan& plan, const double* weights, const Panel<double>& panel, double* y) {
    const int64_t depth = plan.depth();
    for (int64_t filter = 0; filter < plan.output_channels; ++filter, weights += depth) {
      std::array<double, kDoublePanelWidth> sums{};
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < kDoublePanelWidth; ++i)
          sums[i] += weights[k] * panel.data[k * kDoublePanelWidth + i];
      }
      for (int64_t i = 0; i < panel.count; ++i) y[filter * plan.walk.windows() + i] += sums[i];
    }
  }

  const Microkernels& simd_;
  bool is_deformed_;
};

}  // namespace

std::unique_ptr<Kernel> make_column_conv(const Node& node, const Microkernels& simd) {
  return std::make_unique<ColumnConv>(node, simd);
}

}  // namespace ferrule::detail::cpu
