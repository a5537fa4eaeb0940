// Transcendental functions on vectors. Each polynomial is a minimax fit on the stated interval. NaN gives
// NaN.
#if defined(FERRULE_SIMD_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_MATH_INL
#undef FERRULE_SIMD_MATH_INL
#else
#define FERRULE_SIMD_MATH_INL
#endif

#include <numbers>

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

/// Coefficients go from the constant term up.
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// Adding this rounds to an integer n, and leaves n + 127, the exponent field of 2^n, in the lowest bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// 2^n from `n + kRounder`, for n from -126 to 127; 0 for -127, and infinity for 128.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
}

/// 2^x for x up to 128, and 0 below -126.5. On [-1/2, 1/2] the fit's relative error is 1e-7.
HWY_INLINE Vector exp2(Vector x) {
  x = at_least(x, splat(-127));
  const Vector rounded = hn::Add(x, splat(kRounder));
  const Vector fraction = hn::Sub(x, hn::Sub(rounded, splat(kRounder)));
  return hn::Mul(
      polynomial(fraction, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151672F, 0.00132647366F),
      power_of_two(rounded));
}

/// e^x for x <= 0. Its absolute error is that of `exp`, and it takes a third less time.
HWY_INLINE Vector exp_of_negative(Vector x) { return exp2(hn::Mul(x, splat(kLog2E))); }

/// e^x over the whole range, subnormal and infinite results included.
HWY_INLINE Vector exp(Vector x) {
  // ln 2 in two parts, the first so short that its product with n is exact.
  constexpr float kLn2High = 0x1.62ep-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  x = at_most(at_least(x, splat(-105)), splat(89));
  const Vector n = hn::Sub(hn::MulAdd(x, splat(kLog2E), splat(kRounder)), splat(kRounder));
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Vector mantissa =
      polynomial(r, 1.0F, 1.0F, 0.49999994F, 0.166665211F, 0.041668389F, 0.00836871751F, 0.00138146093F);
  // 2^n itself may not be a float, so it is applied in halves.
  const Vector half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vector rest = hn::Add(hn::Sub(n, hn::Sub(half, splat(kRounder))), splat(kRounder));
  return hn::Mul(hn::Mul(mantissa, power_of_two(half)), power_of_two(rest));
}

/// 1 + 2^x, which is infinite from 127.5 on. A sigmoid, or a product with one, is one division by it.
HWY_INLINE Vector one_plus_exp2(Vector x) { return hn::Add(exp2(at_most(x, splat(128))), splat(1)); }

HWY_INLINE Vector sigmoid(Vector x) { return hn::Div(splat(1), one_plus_exp2(hn::Mul(x, splat(-kLog2E)))); }

/// x * sigmoid(alpha * x).
HWY_INLINE Vector swish(Vector x, Vector alpha) {
  return hn::Div(x, one_plus_exp2(hn::Mul(x, hn::Mul(alpha, splat(-kLog2E)))));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near_zero = hn::Mul(size, polynomial(hn::Mul(x, x), 1.0F, -0.333332807F, 0.133314416F,
                                                    -0.0537397042F, 0.0206390526F, -0.00570494635F));
  const Vector small = exp2(hn::Mul(size, splat(-2 * kLog2E)));
  const Vector beyond = hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.625F)), near_zero, beyond), x);
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = at_most(hn::Abs(x), splat(4));
  const Vector near_zero =
      hn::Mul(size, polynomial(hn::Mul(size, size), 1.12837911F, -0.37612626F, 0.112835854F, -0.026853811F,
                               0.00518832635F, -0.000801018265F, 7.8538229e-05F));
  // log2(1 - erf) on [1, 4].
  const Vector log_rest = polynomial(size, -0.000875224359F, -1.62444794F, -0.923380971F, -0.146306023F,
                                     0.0302986205F, -0.00394132175F, 0.000236154287F);
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(1)), near_zero, hn::Sub(splat(1), exp2(log_rest))),
                      x);
}

/// The library's result in the lanes of `x` beyond `limit`.
template <bool kIsCosine>
HWY_NOINLINE void mend_far_sines(const float* x, float limit, float* y) {
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    if (std::fabs(x[lane]) > limit) y[lane] = kIsCosine ? std::cos(x[lane]) : std::sin(x[lane]);
  }
}

/// The sine or the cosine, from the sine of the distance to the nearest zero. On [-pi/2, pi/2] the fit's
/// relative error is 1e-8.
template <bool kIsCosine>
HWY_INLINE Vector sine(Vector x) {
  // Up to here the distance keeps its digits. That needs products that are not rounded before their sum.
  constexpr float kLimit = HWY_NATIVE_FMA ? 0x1p16F : 0;
  constexpr std::array kPiParts = {0x1.921fb6p1F, -0x1.777a5cp-24F, -0x1.ee59dap-49F};
  constexpr float kWhole = 0x1.8p23F;
  const Vector size = hn::Abs(x);
  const Vector shift = splat(kIsCosine ? 0.5F : 0);
  const Vector rounded =
      hn::Add(hn::MulAdd(size, splat(std::numbers::inv_pi_v<float>), shift), splat(kWhole));
  const Vector half_turns = hn::Sub(hn::Sub(rounded, splat(kWhole)), shift);
  Vector r = size;
  for (const float part : kPiParts) r = hn::NegMulAdd(half_turns, splat(part), r);
  const Vector square = hn::Mul(r, r);
  const Vector fit =
      hn::MulAdd(hn::Mul(r, square),
                 polynomial(square, -0.166666582F, 0.00833304971F, -0.000198083479F, 2.60287266e-06F), r);
  // Rounding may carry it past 1, of which Acos or a root would make NaN.
  const Vector value = at_most(at_least(fit, splat(-1)), splat(1));
  const Vector sign = hn::BitCast(kTag, hn::ShiftLeft<31>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
  const Vector result = hn::Xor(value, kIsCosine ? sign : hn::Xor(sign, hn::Xor(x, size)));
  if (HWY_LIKELY(hn::AllFalse(kTag, hn::Gt(size, splat(kLimit))))) return result;
  std::array<float, kLanes> angles;
  std::array<float, kLanes> results;
  store(x, angles.data());
  store(result, results.data());
  mend_far_sines<kIsCosine>(angles.data(), kLimit, results.data());
  return load(results.data());
}

/// x * P(X < x) for a standard normal X, as max(x, 0) - |x| * P(X > |x|), which has no cancellation.
HWY_INLINE Vector gelu(Vector x) {
  // The logarithm of the tail is fitted on [0, 6], and goes on falling until the tail is 0 at 14.
  const Vector size = at_most(hn::Abs(x), splat(14));
  const Vector tail = exp2(polynomial(size, -1.0F, -1.1511277F, -0.459001809F, -0.0531052388F, 0.00788569823F,
                                      -0.000711021479F, 2.65747658e-05F));
  return hn::NegMulAdd(size, tail, at_least(x, zero()));
}

/// The tanh form, by (1 + tanh(u)) / 2 = sigmoid(2u).
HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kScale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return swish(x, polynomial(hn::Mul(x, x), kScale, kScale * 0.044715F));
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
