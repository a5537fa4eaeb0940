// The activations that are built on one exponential. For float32 a microkernel computes it, and the rest is
// arithmetic that a compiler vectorizes.
#include <algorithm>
#include <array>
#include <cmath>

#include "providers/cpu/elementwise.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Exponentials are computed this many at a time, and stay in the L1 cache.
constexpr std::int64_t kChunk = 512;

/// exp(x) - 1, where `e` is exp(x). Near zero the difference would cancel, so the series takes over.
float exp_minus_one(float x, float e) {
  float sum = 0;
#pragma GCC unroll 8
  for (int power = 8; power > 1; --power) sum = (sum + 1) * (x * (1 / static_cast<float>(power)));
  return std::fabs(x) < 0.5F ? x + x * sum : e - 1;
}
double exp_minus_one(double x, double /*e*/) { return std::expm1(x); }

/// log(1 + e), for `e` from 0 to 1.
float log_of_one_plus(float e) {
  const float t = e / (2 + e);
  return 2 * odd_series(t, t * t);
}
double log_of_one_plus(double e) { return std::log1p(e); }

// What an activation needs the exponential of.
constexpr auto itself = [](auto x, Coefficients /*c*/) { return x; };
constexpr auto over_alpha = [](auto x, Coefficients c) { return x / c.alpha; };
constexpr auto negative_magnitude = [](auto x, Coefficients /*c*/) { return -std::fabs(x); };

// The activations, from an element and that exponential.
constexpr auto elu = [](auto x, auto e, Coefficients c) { return x < 0 ? c.alpha * exp_minus_one(x, e) : x; };
constexpr auto selu = [](auto x, auto e, Coefficients c) { return c.beta * elu(x, e, c); };
constexpr auto celu = [](auto x, auto e, Coefficients c) {
  return x < 0 ? c.alpha * exp_minus_one(x / c.alpha, e) : x;
};
constexpr auto softplus = []<typename T>(T x, T e, Coefficients /*c*/) {
  return scalar::maximum(x, T{0}) + log_of_one_plus(e);
};

/// x * tanh(log(1 + e)).
constexpr auto mish = []<typename T>(T x, T e, Coefficients /*c*/) {
  // From here on the factor is 1 even in float64, and further on the square overflows.
  constexpr T kSaturated = 20;
  const T n = e * (e + 2);
  return x > kSaturated ? x : x * (n / (n + 2));
};

template <typename Exponent, typename Formula>
void run_floats(const InnerLoop& loop, const Block& block) {
  const Coefficients c = loop.coefficients;
  std::array<float, kChunk> e;
  for (std::int64_t done = 0; done < block.count; done += kChunk) {
    const std::int64_t count = std::min(kChunk, block.count - done);
    const float* x = static_cast<const float*>(block.inputs[0]) + done;
    float* y = static_cast<float*>(block.output) + done;
    for (std::int64_t i = 0; i < count; ++i) e[i] = Exponent{}(x[i], c);
    loop.simd->unary({UnaryOp::Exp}, e.data(), e.data(), count);
    for (std::int64_t i = 0; i < count; ++i) y[i] = Formula{}(x[i], e[i], c);
  }
}

template <typename Exponent, typename Formula>
InnerLoops exponential_loops(const Microkernels& simd, Exponent /*exponent*/, Formula /*formula*/) {
  const InnerLoop floats{.function = run_floats<Exponent, Formula>,
                         .inputs = {DataType::Float32},
                         .output = DataType::Float32,
                         .simd = &simd};
  return {floats, plain_loop<double, double>(
                      [](double x, Coefficients c) { return Formula{}(x, std::exp(Exponent{}(x, c)), c); })};
}

}  // namespace

void add_exponential_kernels(KernelRegistry& registry, const Microkernels& simd) {
  add_loop_kernel(registry, "Elu", 1, exponential_loops(simd, itself, elu));
  add_loop_kernel(registry, "Selu", 6, exponential_loops(simd, itself, selu));
  add_loop_kernel(registry, "Celu", 12, exponential_loops(simd, over_alpha, celu));
  add_loop_kernel(registry, "Softplus", 1, exponential_loops(simd, negative_magnitude, softplus));
  add_loop_kernel(registry, "Mish", 18, exponential_loops(simd, itself, mish));
}

}  // namespace ferrule::detail::cpu
