// Linear and cubic filters are separable, so resizing is one pass for each axis.
#include <algorithm>
#include <array>

#include "ops/resize_tables.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/interpolation.hpp"
#include "providers/cpu/resize.hpp"

namespace ferrule::detail::cpu {
namespace {

/// From this length on, the runs inside a resized axis are mixed as vectors.
constexpr std::int64_t kVectorRun = 8;

/// Sets `y` to a weighted sum of `count` runs that follow each other.
template <typename T, typename Real>
void mix_runs(const T* __restrict x, const Real* weights, std::int64_t count, Real* __restrict y,
              std::int64_t run) {
  // Runs go in pairs, which halves the loads and stores of `y`.
  std::int64_t done = 2 - count % 2;
  if (done == 1) {
    for (std::int64_t i = 0; i < run; ++i) y[i] = weights[0] * x[i];
  } else {
    for (std::int64_t i = 0; i < run; ++i) y[i] = weights[0] * x[i] + weights[1] * x[run + i];
  }
  for (; done < count; done += 2) {
    const T* pair = x + done * run;
    for (std::int64_t i = 0; i < run; ++i)
      y[i] += weights[done] * pair[i] + weights[done + 1] * pair[run + i];
  }
}

/// A weighted sum of `count` elements that lie `step` apart.
template <typename T, typename Real>
Real mix_elements(const T* x, const Real* weights, std::int64_t count, std::int64_t step) {
  if (count == 2) return weights[0] * x[0] + weights[1] * x[step];
  if (count == 4) {
    return (weights[0] * x[0] + weights[1] * x[step]) + (weights[2] * x[2 * step] + weights[3] * x[3 * step]);
  }
  Real sum = weights[0] * x[0];
  for (std::int64_t i = 1; i < count; ++i) sum += weights[i] * x[i * step];
  return sum;
}

/// Resizes the middle axis of [planes, size, run].
template <typename Real>
class FilterPass {
 public:
  FilterPass(const Shape& input, std::int64_t parts, const ResizeParams& params, const ResizedAxis& axis)
      : planes_(input.element_count(0, axis.axis)),
        input_size_(axis.input_size),
        run_(input.element_count(axis.axis + 1, input.rank()) * parts) {
    AxisFilter filter = axis_filter(params, axis);
    windows_ = std::move(filter.windows);
    weights_.assign(filter.weights.begin(), filter.weights.end());
    for (const FilterWindow& window : windows_)
      first_weights_.push_back(first_weights_.back() + window.count);
  }

  std::int64_t output_count() const { return planes_ * std::ssize(windows_) * run_; }

  template <typename T>
  void run(const T* x, Real* y, const Threads& threads) const {
    const std::int64_t size = std::ssize(windows_);
    const std::int64_t cost = run_ * (std::ssize(weights_) / size);
    threads.for_ranges(planes_ * size, cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t plane = begin / size; plane * size < end; ++plane) {
        run_plane(x + plane * input_size_ * run_, y + plane * size * run_,
                  std::max<std::int64_t>(begin - plane * size, 0), std::min(end - plane * size, size));
      }
    });
  }

 private:
  template <typename T>
  void run_plane(const T* x, Real* y, std::int64_t begin, std::int64_t end) const {
    const auto for_each_window = [&](std::int64_t run, const auto& mix) {
      const Real* weights = weights_.data() + first_weights_[begin];
      for (std::int64_t i = begin; i < end; ++i) {
        const FilterWindow window = windows_[i];
        mix(x + window.first * run, weights, window.count, y + i * run, run);
        weights += window.count;
      }
    };
    const auto mix_short_runs = [](const T* from, const Real* weights, std::int64_t count, Real* to,
                                   std::int64_t run) {
      for (std::int64_t i = 0; i < run; ++i) to[i] = mix_elements(from + i, weights, count, run);
    };
    // The constants let the compiler drop the innermost loop for planar and for RGB images.
    if (run_ == 1) return for_each_window(1, mix_short_runs);
    if (run_ == 3) return for_each_window(3, mix_short_runs);
    if (run_ < kVectorRun) return for_each_window(run_, mix_short_runs);
    for_each_window(run_, [](auto... arguments) { mix_runs(arguments...); });
  }

  std::int64_t planes_;
  std::int64_t input_size_;
  std::int64_t run_;
  std::vector<FilterWindow> windows_;
  std::vector<Real> weights_;
  /// For each window, where its weights begin.
  Ints first_weights_{0};
};

/// Axes that shrink go first, which keeps what lies between the passes small. The pass over the innermost
/// axis does not vectorize, so it goes where there is least: last of those that shrink, or first of the
/// others.
std::vector<ResizedAxis> in_cheapest_order(std::span<const ResizedAxis> axes) {
  std::vector<ResizedAxis> order(axes.begin(), axes.end());
  const auto others =
      std::ranges::stable_partition(order, [](const ResizedAxis& a) { return a.output_size < a.input_size; });
  std::ranges::reverse(others);
  return order;
}

/// The first pass converts integers as it reads them, and they are rounded to nearest even after the last.
template <typename Real>
class FilteredResize final : public ResizeMethod {
 public:
  FilteredResize(KernelContext& context, const ResizeParams& params, std::span<const ResizedAxis> axes) {
    const ElementParts parts(context.input(0).dtype());
    Shape shape = context.input(0).shape();
    converts_ = !is_floating_point(parts.type);
    // The passes write the two buffers in turn, but the last writes the output if it has the same type.
    std::array<std::int64_t, 2> capacities{};
    for (const ResizedAxis& axis : in_cheapest_order(axes)) {
      const FilterPass<Real>& pass = passes_.emplace_back(shape, parts.count, params, axis);
      shape[axis.axis] = axis.output_size;
      std::int64_t& capacity = capacities[(passes_.size() - 1) % 2];
      if (converts_ || passes_.size() < axes.size()) capacity = std::max(capacity, pass.output_count());
    }
    buffers_ = {context.reserve_scratch<Real>(capacities[0]), context.reserve_scratch<Real>(capacities[1])};
  }

  void run(const KernelContext& context) const override {
    const auto result_of = [&](std::size_t pass) {
      const bool is_output = !converts_ && pass + 1 == passes_.size();
      return is_output ? elements_as<Real>(context.output()) : context.scratch<Real>(buffers_[pass % 2]);
    };
    const Threads& threads = context.threads();
    dispatch(kMixedTypes, ElementParts(context.input(0).dtype()).type, [&]<typename T>(T) {
      if constexpr (std::same_as<MixedAs<T>, Real>) {
        passes_[0].run(elements_as<T>(context.input(0)), result_of(0), threads);
        for (std::size_t i = 1; i < passes_.size(); ++i)
          passes_[i].run(result_of(i - 1), result_of(i), threads);
        if constexpr (std::integral<T>)
          round_into<T>(result_of(passes_.size() - 1), context.output(), threads);
      }
    });
  }

 private:
  template <typename T>
  static void round_into(const Real* x, Tensor& output, const Threads& threads) {
    threads.for_ranges(output.element_count(), 1, [&](std::int64_t begin, std::int64_t end) {
      std::transform(x + begin, x + end, output.data<T>() + begin, [](Real value) {
        return from_mixed<T>(std::same_as<T, bool> ? value : std::rint(value));
      });
    });
  }

  std::vector<FilterPass<Real>> passes_;
  std::array<std::size_t, 2> buffers_{};
  bool converts_ = false;
};

}  // namespace

std::shared_ptr<const ResizeMethod> plan_filtered_resize(KernelContext& context, const ResizeParams& params,
                                                         std::span<const ResizedAxis> axes) {
  return dispatch(kMixedTypes, ElementParts(context.input(0).dtype()).type,
                  [&]<typename T>(T) -> std::shared_ptr<const ResizeMethod> {
                    return std::make_shared<FilteredResize<MixedAs<T>>>(context, params, axes);
                  });
}

}  // namespace ferrule::detail::cpu
