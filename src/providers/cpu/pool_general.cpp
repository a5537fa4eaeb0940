#include "providers/cpu/pool_general.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/pool.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/window_walk.hpp"

namespace ferrule::detail::cpu {
namespace {

// The windows that are pooled together, whose results stay in the first-level cache.
constexpr int64_t kBlockWindows = 1024;

/// The maximum of nothing.
template <typename T>
constexpr T kLeast = std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                                          : std::numeric_limits<T>::lowest();

/// The terms that an average or a norm sums, and the norm of such a sum. All is in float64, where the powers
/// of a float32 have room.
class Terms {
 public:
  Terms(const Node& node, PoolKind kind) : p_(kind == PoolKind::Norm ? pool_norm_order(node) : kAverage) {}

  /// Calls `body` with the function that makes a term of an element.
  template <typename Body>
  void visit(const Body& body) const {
    if (p_ == kAverage) return body([](double x) { return x; });
    if (p_ == 1) return body([](double x) { return std::fabs(x); });
    if (p_ == 2) return body([](double x) { return x * x; });
    body([p = p_](double x) { return std::pow(std::fabs(x), p); });
  }

  double norm(double sum) const { return p_ == 1 ? sum : p_ == 2 ? std::sqrt(sum) : std::pow(sum, 1 / p_); }

 private:
  static constexpr double kAverage = 0;

  double p_;
};

/// Some windows of one channel of one image.
struct Block {
  int64_t plane;
  int64_t begin;
  int64_t end;
};

int64_t column_major_pixel(const WindowWalk& walk, int64_t pixel) {
  int64_t result = 0;
  for (auto axis = walk.axes().rbegin(); axis != walk.axes().rend(); ++axis) {
    result = result * axis->input + pixel % axis->input;
    pixel /= axis->input;
  }
  return result;
}

class GeneralPool final : public Kernel {
 public:
  GeneralPool(const Node& node, PoolKind kind)
      : kind_(kind), params_(pool_params(node)), terms_(node, kind) {}

  std::string name() const override { return "pool.general"; }

  void prepare(KernelContext& context) const override {
    context.set_plan(WindowWalk(params_.window, context.input(0).shape()));
  }

  void run(const KernelContext& context) const override {
    const auto& walk = context.plan<WindowWalk>();
    const int64_t windows = walk.windows();
    context.threads().for_ranges(
        context.output().element_count(), walk.taps(), [&](int64_t begin, int64_t end) {
          while (begin < end) {
            const int64_t first = begin % windows;
            const int64_t count = std::min({kBlockWindows, windows - first, end - begin});
            pool(context, walk, {begin / windows, first, first + count});
            begin += count;
          }
        });
  }

 private:
  void pool(const KernelContext& context, const WindowWalk& walk, const Block& block) const {
    const int64_t start = block.plane * walk.windows();
    dispatch(kMaxPoolTypes, context.output().dtype(), [&]<typename T>(T) {
      const T* x = context.input(0).data<T>() + block.plane * walk.pixels();
      T* y = context.output().data<T>() + start;
      if constexpr (std::floating_point<T>) {
        if (kind_ != PoolKind::Max) return find_sums(walk, block, x, y);
      }
      std::fill(y + block.begin, y + block.end, kLeast<T>);
      if (!context.has_output(1)) return find_maxima(walk, block, x, y);
      locate_maxima(walk, block, x, y, context.output(1).data<int64_t>() + start);
    });
  }

  template <typename T>
  static void find_maxima(const WindowWalk& walk, const Block& block, const T* x, T* y) {
    walk.for_each_run(block.begin, block.end, [&](const WindowWalk::Run& run) {
      // In locals, since a store through a pointer to bytes might change anything else.
      const int64_t step = walk.step();
      const T* from = x + run.pixel;
      T* to = y + run.window;
      for (int64_t i = 0, count = run.count; i < count; ++i) to[i] = scalar::maximum(to[i], from[i * step]);
    });
  }

  /// The first maximum wins, or the first NaN. A window that lies wholly in the padding gets the index -1.
  template <typename T>
  void locate_maxima(const WindowWalk& walk, const Block& block, const T* x, T* y, int64_t* indices) const {
    const int64_t step = walk.step();
    std::fill(indices + block.begin, indices + block.end, -1);
    walk.for_each_run(block.begin, block.end, [&](const WindowWalk::Run& run) {
      const int64_t end = run.window + run.count;
      for (int64_t i = run.window, pixel = run.pixel; i < end; ++i, pixel += step) {
        const bool wins = (indices[i] < 0) | (!(x[pixel] <= y[i]) & !scalar::is_nan(y[i]));
        // Without a branch, which the data would make unpredictable.
        indices[i] += static_cast<int64_t>(wins) * (pixel - indices[i]);
        y[i] = x[indices[i]];
      }
    });
    for (int64_t& index : std::span(indices + block.begin, indices + block.end)) {
      if (index < 0) continue;
      index = block.plane * walk.pixels() + (params_.column_major ? column_major_pixel(walk, index) : index);
    }
  }

  template <typename T>
  void find_sums(const WindowWalk& walk, const Block& block, const T* x, T* y) const {
    const int64_t step = walk.step();
    const int64_t count = block.end - block.begin;
    std::array<double, kBlockWindows> sums;
    std::fill_n(sums.begin(), count, 0.0);
    terms_.visit([&](auto term) {
      walk.for_each_run(block.begin, block.end, [&](const WindowWalk::Run& run) {
        double* to = sums.data() + (run.window - block.begin);
        for (int64_t i = 0; i < run.count; ++i) to[i] += term(x[run.pixel + i * step]);
      });
    });
    if (kind_ == PoolKind::Average) divide_by_taps(walk, block, sums.data());
    for (int64_t i = 0; i < count; ++i)
      y[block.begin + i] = static_cast<T>(kind_ == PoolKind::Norm ? terms_.norm(sums[i]) : sums[i]);
  }

  void divide_by_taps(const WindowWalk& walk, const Block& block, double* sums) const {
    const auto counted = [&](const ImageAxis& axis, int64_t position) {
      return params_.count_include_pad
                 ? axis.taps_with_padding(position)
                 : axis.taps_before(position, axis.input) - axis.taps_before(position, 0);
    };
    const std::size_t last = walk.axes().size() - 1;
    const ImageAxis& width = walk.axes()[last];
    for (int64_t window = block.begin; window < block.end;) {
      const WindowWalk::Position first = walk.position(window);
      int64_t rows = 1;
      for (std::size_t axis = 0; axis < last; ++axis) rows *= counted(walk.axes()[axis], first[axis]);
      for (int64_t position = first[last]; position < width.output && window < block.end;
           ++position, ++window)
        *sums++ /= static_cast<double>(rows * counted(width, position));
    }
  }

  PoolKind kind_;
  PoolParams params_;
  Terms terms_;
};

class GlobalPool final : public Kernel {
 public:
  GlobalPool(const Node& node, const Microkernels& simd, PoolKind kind)
      : simd_(simd), kind_(kind), terms_(node, kind) {}

  void run(const KernelContext& context) const override {
    dispatch(kFloats, context.output().dtype(), [&]<typename T>(T) {
      const T* x = context.input(0).data<T>();
      const std::span<T> y = context.output().values<T>();
      const int64_t size = context.input(0).element_count() / std::ssize(y);
      context.threads().for_ranges(std::ssize(y), size, [&](int64_t begin, int64_t end) {
        for (int64_t plane = begin; plane < end; ++plane) y[plane] = reduce(x + plane * size, size);
      });
    });
  }

 private:
  template <typename T>
  T reduce(const T* x, int64_t size) const {
    if (kind_ == PoolKind::Max) return std::accumulate(x, x + size, kLeast<T>, scalar::maximum);
    if constexpr (std::is_same_v<T, float>) {
      if (kind_ == PoolKind::Average) return simd_.sum(x, size) / static_cast<float>(size);
    }
    double sum = 0;
    terms_.visit([&](auto term) {
      for (int64_t i = 0; i < size; ++i) sum += term(x[i]);
    });
    return static_cast<T>(kind_ == PoolKind::Norm ? terms_.norm(sum) : sum / static_cast<double>(size));
  }

  const Microkernels& simd_;
  PoolKind kind_;
  Terms terms_;
};

/// Where indices repeat, the last value stays, so one thread writes them all.
void run_max_unpool(const KernelContext& context) {
  dispatch(kFloats, context.output().dtype(), [&]<typename T>(T) {
    const std::span<T> y = context.output().values<T>();
    context.threads().for_ranges(std::ssize(y), 1, [&](int64_t begin, int64_t end) {
      std::fill(y.begin() + begin, y.begin() + end, T{0});
    });
    const T* x = context.input(0).data<T>();
    for (const int64_t index : context.input(1).values<int64_t>()) {
      if (index < 0 || index >= std::ssize(y))
        fail(ErrorCode::InvalidArgument, "the index {} is out of range for {} elements", index, y.size());
      y[index] = *x++;
    }
  });
}

}  // namespace

std::unique_ptr<Kernel> make_general_pool(const Node& node, PoolKind kind) {
  return std::make_unique<GeneralPool>(node, kind);
}

std::unique_ptr<Kernel> make_global_pool(const Node& node, const Microkernels& simd, PoolKind kind) {
  return std::make_unique<GlobalPool>(node, simd, kind);
}

void add_max_unpool_kernel(KernelRegistry& registry) {
  registry.add("MaxUnpool", 9, plain_kernel(run_max_unpool), input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
