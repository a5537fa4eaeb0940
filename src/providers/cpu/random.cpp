// Each node has one endless sequence of draws, in which any place can be computed directly. A run takes the
// next stretch of it, so callers need no lock, and threads can share the work without changing the result.
#include "ops/random.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "base/arithmetic.hpp"
#include "providers/cpu/cast.hpp"
#include "providers/cpu/dropout.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kDrawnTypes = kFloats + kHalfFloats;

/// Roughly the elements that could be copied in the time of a draw, or of a call to `exp` or `log`.
constexpr std::int64_t kDrawCost = 16;

/// The generator is SplitMix64: it scrambles a counter that advances by an odd number.
constexpr std::uint64_t kCounterStep = 0x9E3779B97F4A7C15;

std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27U) * 0x94D049BB133111EB;
  return bits ^ bits >> 31U;
}

/// At least 0 and below 1.
double fraction_of(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11U)) * 0x1p-53;
}

/// The stretch of a sequence that one run has taken.
struct Draws {
  std::uint64_t counter;

  std::uint64_t bits(std::int64_t index) const {
    return scramble(counter + static_cast<std::uint64_t>(index) * kCounterStep);
  }
  double fraction(std::int64_t index) const { return fraction_of(bits(index)); }
};

std::uint64_t first_counter(const Node& node) {
  if (const auto* seed = node.attributes.find<float>("seed")) {
    return scramble(std::bit_cast<std::uint32_t>(*seed) + kCounterStep);
  }
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

/// Fills the output from one draw for each of its elements, and one more if their number is odd.
using Sampler = void (*)(const KernelContext& context, Draws draws);

class RandomKernel final : public Kernel {
 public:
  RandomKernel(const Node& node, Sampler sampler, PrepareFunction prepare_function)
      : sampler_(sampler), prepare_(prepare_function), counter_(first_counter(node)) {}

  void prepare(KernelContext& context) const override { prepare_(context); }

  void run(const KernelContext& context) const override {
    const auto count = static_cast<std::uint64_t>(round_up(context.output().element_count(), 2));
    sampler_(context, {counter_.fetch_add(count * kCounterStep, std::memory_order_relaxed)});
  }

 private:
  Sampler sampler_;
  PrepareFunction prepare_;
  mutable std::atomic<std::uint64_t> counter_;
};

template <typename T>
T narrowed(double value) {
  if constexpr (HalfFloat<T>) {
    return T::from(round_to_odd(value));
  } else {
    return static_cast<T>(value);
  }
}

template <typename T>
double widened(T value) {
  if constexpr (HalfFloat<T>) {
    return value.to_float();
  } else {
    return value;
  }
}

/// A value that rounding takes to the upper end is drawn again. That cannot help if the type has no value
/// between the ends, so the attempts are limited.
template <typename T>
T uniform_value(std::uint64_t bits, double low, double high) {
  constexpr int kAttempts = 8;
  for (int attempt = 1;; ++attempt, bits = scramble(bits)) {
    const T value = narrowed<T>(low + (high - low) * fraction_of(bits));
    if (widened(value) < high || attempt == kAttempts) return value;
  }
}

void prepare_distribution(KernelContext& context) { context.set_plan(distribution_params(context.node())); }

void sample_uniform(const KernelContext& context, Draws draws) {
  const DistributionParams ends = context.plan<DistributionParams>();
  Tensor& output = context.output();
  context.threads().for_ranges(output.element_count(), kDrawCost, [&](std::int64_t begin, std::int64_t end) {
    dispatch(kDrawnTypes, output.dtype(), [&]<typename T>(T) {
      T* y = elements_as<T>(output);
      for (std::int64_t i = begin; i < end; ++i)
        y[i] = uniform_value<T>(draws.bits(i), ends.first, ends.second);
    });
  });
}

/// The Box-Muller transform makes a pair of values from a pair of draws.
template <typename T>
void fill_normal_pairs(Draws draws, DistributionParams params, T* y, std::int64_t count, std::int64_t begin,
                       std::int64_t end) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  for (std::int64_t i = 2 * begin; i < 2 * end; i += 2) {
    const Real radius = params.second * std::sqrt(-2 * std::log(static_cast<Real>(1 - draws.fraction(i))));
    const auto angle = static_cast<Real>(2 * std::numbers::pi * draws.fraction(i + 1));
    const Real along = radius * std::cos(angle);
    const Real across = radius * std::sin(angle);
    y[i] = narrowed<T>(params.first + along);
    if (i + 1 < count) y[i + 1] = narrowed<T>(params.first + across);
  }
}

void sample_normal(const KernelContext& context, Draws draws) {
  Tensor& output = context.output();
  const std::int64_t count = output.element_count();
  context.threads().for_ranges(ceil_div(count, 2), 4 * kDrawCost, [&](std::int64_t begin, std::int64_t end) {
    dispatch(kDrawnTypes, output.dtype(), [&]<typename T>(T) {
      fill_normal_pairs(draws, context.plan<DistributionParams>(), elements_as<T>(output), count, begin, end);
    });
  });
}

/// Turns a row of unnormalized log-probabilities into the running sum of their weights.
void accumulate_weights(std::span<double> row) {
  const double largest = std::accumulate(row.begin(), row.end(), row.front(), scalar::maximum);
  if (std::isnan(largest) || largest == -std::numeric_limits<double>::infinity()) {
    fail(ErrorCode::InvalidArgument, "a row of log-probabilities has {}",
         std::isnan(largest) ? "a NaN" : "no possible class");
  }
  double sum = 0;
  // Classes at infinity share all of the probability.
  for (double& value : row) value = sum += value == largest ? 1 : std::exp(value - largest);
}

/// The plan is the place of the running sums in the scratch.
void prepare_multinomial(KernelContext& context) {
  context.set_plan(context.reserve_scratch<double>(context.input(0).element_count()));
}

void sample_multinomial(const KernelContext& context, Draws draws) {
  const Tensor& x = context.input(0);
  Tensor& output = context.output();
  const std::int64_t classes = x.shape()[1];
  const std::int64_t samples = output.shape()[1];
  auto* sums = context.scratch<double>(context.plan<std::size_t>());
  convert(context.threads(), x.dtype(), x.bytes(), DataType::Float64, sums, x.element_count());
  const auto sample_rows = [&](std::int64_t begin, std::int64_t end) {
    dispatch(TypeList<std::int32_t, std::int64_t>(), output.dtype(), [&]<typename T>(T) {
      T* y = output.data<T>();
      for (std::int64_t index = begin; index < end; ++index) {
        const std::span row(sums + index * classes, static_cast<std::size_t>(classes));
        accumulate_weights(row);
        for (std::int64_t i = index * samples; i < (index + 1) * samples; ++i) {
          y[i] = static_cast<T>(std::ranges::upper_bound(row, draws.fraction(i) * row.back()) - row.begin());
        }
      }
    });
  };
  context.threads().for_ranges(x.shape()[0], (classes + samples) * kDrawCost, sample_rows);
}

KernelFactory random_kernel(Sampler sampler, PrepareFunction prepare) {
  return [=](KernelSetup& setup) { return std::make_unique<RandomKernel>(setup.node(), sampler, prepare); };
}

}  // namespace

void add_random_kernels(KernelRegistry& registry) {
  for (const char* type : {"RandomNormal", "RandomNormalLike"}) {
    registry.add(type, 1, random_kernel(sample_normal, prepare_distribution));
  }
  for (const char* type : {"RandomUniform", "RandomUniformLike"}) {
    registry.add(type, 1, random_kernel(sample_uniform, prepare_distribution));
  }
  registry.add("Multinomial", 7, random_kernel(sample_multinomial, prepare_multinomial),
               input_types(data_types(kDrawnTypes)));
  add_dropout_kernel(registry);
}

}  // namespace ferrule::detail::cpu
