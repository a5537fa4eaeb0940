// DFT and STFT. Both transform lines of a tensor: those along an axis, or overlapping frames.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/tensor_access.hpp"
#include "ops/signal.hpp"
#include "providers/cpu/fourier.hpp"
#include "providers/cpu/signal.hpp"
#include "providers/cpu/strided_loop.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

using std::int64_t;
using Complex = Fourier::Complex;

// Points below which a task is not worth handing to another thread.
constexpr int64_t kTaskPoints = 2048;

/// The samples or bins of one line in a tensor.
struct Line {
  int64_t count = 0;
  /// In real numbers, of which a sample has 1 or 2 `parts`.
  int64_t stride = 0;
  int64_t parts = 0;
};

struct Plan {
  DftParams params;
  int64_t length = 0;
  Line from;
  Line to;
  /// Where each line starts in the input and in the output.
  StridedLoop starts;
  bool has_window = false;
  std::shared_ptr<const Fourier> fourier{};
  /// The place of every thread's working memory in the scratch.
  std::size_t work = 0;
};

void finish_plan(KernelContext& context, Plan plan) {
  plan.fourier = Fourier::create(plan.length, plan.from.parts == 1);
  plan.work = context.reserve_scratch<Complex>(
      checked_mul(plan.fourier->work_size(), static_cast<int64_t>(context.threads().count())));
  context.set_plan(std::move(plan));
}

void prepare_dft(KernelContext& context) {
  const DftParams params = dft_params(context.node());
  const Shape& x = context.input(0).shape();
  const Shape& y = context.output().shape();
  const std::size_t axis = dft_axis(
      context.node(), context.has_input(kDftAxisInput) ? &context.input(kDftAxisInput) : nullptr, x.rank());
  const int64_t length = context.has_input(kDftLengthInput) ? to_int64s(context.input(kDftLengthInput))[0]
                         : params.inverse                   ? y[axis]
                                                            : x[axis];
  const int64_t used = params.onesided && params.inverse ? length / 2 + 1 : length;
  const int64_t inner = x.element_count(axis + 1, x.rank() - 1);
  const Line from{std::min(x[axis], used), checked_mul(inner, x.back()), x.back()};
  const Line to{y[axis], inner * y.back(), y.back()};
  const StridedLoop starts({x.element_count(0, axis), inner}, {Strides{x[axis] * from.stride, from.parts},
                                                               Strides{y[axis] * to.stride, to.parts}});
  finish_plan(context, {params, length, from, to, starts});
}

void prepare_stft(KernelContext& context) {
  const Shape& x = context.input(0).shape();
  const Shape& y = context.output().shape();
  const bool has_window = context.has_input(kFrameWindowInput);
  const int64_t length = has_window ? context.input(kFrameWindowInput).element_count()
                         : context.has_input(kFrameLengthInput)
                             ? to_int64s(context.input(kFrameLengthInput))[0]
                             : x[1];
  const int64_t parts = x.element_count(2, x.rank());
  // A longer step leaves one frame, and might overflow.
  const int64_t step = std::min(to_int64s(context.input(kFrameStepInput))[0], x[1]);
  const StridedLoop starts({y[0], y[1]}, {Strides{x[1] * parts, step * parts}, dense_strides(y)});
  finish_plan(context,
              {dft_params(context.node()), length, {length, parts, parts}, {y[2], 2, 2}, starts, has_window});
}

/// Fills `work` with a signal, windowed and padded. Between two conjugations, the forward transform is the
/// inverse; the first is done here.
template <typename T>
void load_line(const Plan& plan, const T* x, const T* window, Complex* work) {
  const auto [count, stride, parts] = plan.from;
  const auto weight = [&](int64_t i) { return window != nullptr ? double{window[i]} : 1.0; };
  if (parts == 1) {
    auto* reals = reinterpret_cast<double*>(work);
    for (int64_t i = 0; i < count; ++i) reals[i] = x[i * stride] * weight(i);
    std::fill(reals + count, reals + plan.length, 0.0);
    return;
  }
  const double sign = plan.params.inverse ? -1 : 1;
  for (int64_t i = 0; i < count; ++i) work[i] = Complex(x[i * stride], sign * x[i * stride + 1]) * weight(i);
  std::fill(work + count, work + plan.length, Complex());
  if (plan.to.parts == 2) return;
  // The spectrum of a real signal is symmetric.
  for (int64_t k = 1; 2 * k < plan.length; ++k) work[plan.length - k] = std::conj(work[k]);
}

template <typename T>
void store_line(const Plan& plan, const Complex* result, T* y) {
  const auto [count, stride, parts] = plan.to;
  const double scale = plan.params.inverse ? 1 / static_cast<double>(plan.length) : 1;
  const double imaginary_scale = plan.params.inverse ? -scale : scale;
  for (int64_t i = 0; i < count; ++i) {
    y[i * stride] = static_cast<T>(result[i].real() * scale);
    if (parts == 2) y[i * stride + 1] = static_cast<T>(result[i].imag() * imaginary_scale);
  }
}

void run_transforms(const KernelContext& context) {
  const Plan& plan = context.plan<Plan>();
  const int64_t lines = plan.starts.count();
  const int64_t group = ceil_div(kTaskPoints, plan.length);
  dispatch(kFloats, context.input(0).dtype(), [&]<typename T>(T) {
    const T* x = context.input(0).data<T>();
    const T* window = plan.has_window ? context.input(kFrameWindowInput).data<T>() : nullptr;
    T* y = context.output().data<T>();
    context.threads().for_each(ceil_div(lines, group), [&](int64_t task, std::size_t thread) {
      Complex* work =
          context.scratch<Complex>(plan.work) + static_cast<int64_t>(thread) * plan.fourier->work_size();
      for (int64_t line = task * group; line < std::min((task + 1) * group, lines); ++line) {
        const StridedLoop::Offsets start = plan.starts.offsets_at(line);
        load_line(plan, plan.from.count > 0 ? x + start[0] : nullptr, window, work);
        store_line(plan, plan.fourier->transform(work), y + start[1]);
      }
    });
  });
}

}  // namespace

void add_dft_kernels(KernelRegistry& registry) {
  registry.add("DFT", 17, plain_kernel(run_transforms, prepare_dft), input_types(data_types(kFloats)));
  registry.add("STFT", 17, plain_kernel(run_transforms, prepare_stft), input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
