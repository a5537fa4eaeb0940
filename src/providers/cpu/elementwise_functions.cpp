// Functions of one element: rounding, the elementary functions, activations and Clip.
#include <cmath>
#include <limits>
#include <numbers>

#include "providers/cpu/broadcast_loop.hpp"
#include "providers/cpu/elementwise.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr TypeList<double> kDouble;

/// To the nearest even integer, in operations that every instruction set has for vectors.
constexpr auto nearest = []<typename T>(T x) {
  // From here on all values are whole, so adding it rounds the fraction away.
  constexpr T kWhole = 1 / std::numeric_limits<T>::epsilon();
  return std::fabs(x) < kWhole ? std::copysign(std::fabs(x) + kWhole - kWhole, x) : x;
};

constexpr auto floor_of = []<typename T>(T x) { return nearest(x) - (nearest(x) > x ? T{1} : T{0}); };
constexpr auto ceil_of = [](auto x) { return -floor_of(-x); };

constexpr auto sign = []<typename T>(T x) {
  return x > 0 ? T{1} : x == 0 || scalar::is_nan(x) ? x : static_cast<T>(-1);
};

constexpr auto clamp = [](auto x, auto low, auto high) {
  return scalar::minimum(scalar::maximum(x, low), high);
};

constexpr auto relu = []<typename T>(T x) { return scalar::maximum(x, T{0}); };
constexpr auto thresholded_relu = []<typename T>(T x, Coefficients c) { return x > c.alpha ? x : T{0}; };

/// The coefficients are `lambd` and `bias`.
constexpr auto shrink = []<typename T>(T x, Coefficients c) {
  return x < -c.alpha ? x + c.beta : x > c.alpha ? x - c.beta : T{0};
};
/// A long double holds every integer exactly.
constexpr auto shrink_integer = []<typename T>(T x, Coefficients c) {
  return scalar::saturate<T>(shrink(static_cast<long double>(x), c));
};

/// Shrink takes integers too.
InnerLoops shrink_loops() {
  return plain_loop<float, float>(shrink) +
         (plain_loop<double, double>(shrink) + unary_loops(kIntegers, shrink_integer));
}

/// Unlike the library's, it vectorizes. The series needs an argument below tan(pi / 8), so a larger one is
/// turned by an eighth or a quarter of a circle first.
constexpr auto arc_tangent = [](float x) {
  constexpr float kRoot = std::numbers::sqrt2_v<float>;
  const float a = std::fabs(x);
  const bool is_large = a > kRoot + 1;
  const bool is_small = a < kRoot - 1;
  const float t = (is_large ? -1 : is_small ? a : a - 1) / (is_large ? a : is_small ? 1 : a + 1);
  const float turn = (is_large ? 0.5F : is_small ? 0 : 0.25F) * std::numbers::pi_v<float>;
  return std::copysign(turn + odd_series(t, -t * t), x);
};

constexpr auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
constexpr auto swish = [](double x, Coefficients c) { return x * sigmoid(c.alpha * x); };
constexpr auto leaky_relu = [](double x, Coefficients c) { return x < 0 ? c.alpha * x : x; };
constexpr auto hard_sigmoid = [](double x, Coefficients c) { return clamp(c.alpha * x + c.beta, 0.0, 1.0); };
constexpr auto hard_swish = [](double x) { return x * clamp(x / 6 + 0.5, 0.0, 1.0); };
constexpr auto gelu = [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); };
constexpr auto gelu_tanh = [](double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
};

/// The microkernel for float32, and `formula` for the other `types`.
template <UnaryOp kOp, typename Formula, typename Types = TypeList<double>>
InnerLoops function_loops(const Microkernels& simd, Formula formula, Types types = {}) {
  return vector_loop<kOp>(simd) + unary_loops(types, formula);
}

LoopChoice gelu_loops(const Microkernels& simd) {
  return [exact = by_type(function_loops<UnaryOp::Gelu>(simd, gelu)),
          approximate = by_type(function_loops<UnaryOp::GeluTanh>(simd, gelu_tanh))](const Node& node) {
    return uses_tanh_approximation(node) ? approximate(node) : exact(node);
  };
}

/// Opset 9 allows integers, which go through float64.
LoopChoice erf_loops(const Microkernels& simd) {
  const InnerLoop wide = plain_loop<double, double>([](double x) { return std::erf(x); });
  return [wide, floats = by_type({vector_loop<UnaryOp::Erf>(simd), wide})](const Node& node) {
    const DataType type = node.input(0)->type.dtype;
    return is_integer(type) && is_convertible(type) ? wide : floats(node);
  };
}

/// Clip with its bounds as inputs. An omitted one is the type's lowest or largest finite value.
class ClipKernel final : public Kernel {
 public:
  ClipKernel(DataType type, const Microkernels& simd)
      : simd_(simd), defaults_{Tensor::empty(type, {}), Tensor::empty(type, {})} {
    dispatch(kNumbers + kHalfFloats, type, [&]<typename T>(T) {
      T& low = *reinterpret_cast<T*>(defaults_[0].bytes());
      T& high = *reinterpret_cast<T*>(defaults_[1].bytes());
      if constexpr (HalfFloat<T>) {
        low = T::from(-T::kLargest);
        high = T::from(T::kLargest);
      } else {
        low = std::numeric_limits<T>::lowest();
        high = std::numeric_limits<T>::max();
      }
    });
  }

  void prepare(KernelContext& context) const override {
    const ArrayType x = ArrayType::of(context.input(0));
    const ArrayType bound{x.dtype, {}};
    const InnerLoop general = dispatch(kNumbers, computed_type(x.dtype),
                                       []<typename T>(T) { return plain_loop<T, T, T, T>(clamp); });
    Plan& plan = context.set_plan(Plan{BroadcastLoop(general, std::array{x, bound, bound}, x)});
    if (x.dtype == DataType::Float32)
      plan.vector.emplace(vector_loop<UnaryOp::Clamp>(simd_), std::array{x}, x);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const std::byte* x = context.input(0).bytes();
    std::byte* y = context.output().bytes();
    const Tensor& low = context.has_input(1) ? context.input(1) : defaults_[0];
    const Tensor& high = context.has_input(2) ? context.input(2) : defaults_[1];
    // The microkernel promises nothing for a bound that is NaN.
    if (plan.vector && !std::isunordered(*low.data<float>(), *high.data<float>())) {
      plan.vector->run(context.threads(), {x}, y, {*low.data<float>(), *high.data<float>()});
    } else {
      plan.general.run(context.threads(), {x, low.bytes(), high.bytes()}, y);
    }
  }

 private:
  struct Plan {
    BroadcastLoop general;
    std::optional<BroadcastLoop> vector{};
  };

  const Microkernels& simd_;
  std::array<Tensor, 2> defaults_;
};

void add_clip_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto clamp_to_attributes = [](double x, Coefficients c) {
    return clamp(x, double{c.alpha}, double{c.beta});
  };
  add_loop_kernel(registry, "Clip", 1, function_loops<UnaryOp::Clamp>(simd, clamp_to_attributes));
  const auto create = [&simd](KernelSetup& setup) {
    return std::make_unique<ClipKernel>(setup.dtype(0), simd);
  };
  registry.add("Clip", 11, create, input_types(data_types(kNumbers + kHalfFloats)));
}

}  // namespace

void add_function_kernels(KernelRegistry& registry, const Microkernels& simd) {
  using enum UnaryOp;
  const auto add = [&](std::string_view type, std::int64_t since, auto loops) {
    add_loop_kernel(registry, type, since, std::move(loops));
  };
  add("Abs", 1, function_loops<Abs>(simd, scalar::absolute, kDouble + kIntegers));
  add("Neg", 1, function_loops<Neg>(simd, scalar::negate, kDouble + kSignedIntegers));
  add("Sign", 9, unary_loops(kNumbers, sign));
  add("Floor", 1, unary_loops(kFloats, floor_of));
  add("Ceil", 1, unary_loops(kFloats, ceil_of));
  add("Round", 11, unary_loops(kFloats, nearest));

  add("Sqrt", 1, function_loops<Sqrt>(simd, [](double x) { return std::sqrt(x); }));
  add("Reciprocal", 1, function_loops<Reciprocal>(simd, [](double x) { return 1 / x; }));
  add("Exp", 1, function_loops<Exp>(simd, [](double x) { return std::exp(x); }));
  add("Tanh", 1, function_loops<Tanh>(simd, [](double x) { return std::tanh(x); }));
  add("Erf", 9, erf_loops(simd));
  add("Log", 1, unary_loops(kFloats, [](auto x) { return std::log(x); }));
  add("Sin", 7, function_loops<Sin>(simd, [](double x) { return std::sin(x); }));
  add("Cos", 7, function_loops<Cos>(simd, [](double x) { return std::cos(x); }));
  add("Tan", 7, unary_loops(kFloats, [](auto x) { return std::tan(x); }));
  add("Asin", 7, unary_loops(kFloats, [](auto x) { return std::asin(x); }));
  add("Acos", 7, unary_loops(kFloats, [](auto x) { return std::acos(x); }));
  add("Atan", 7,
      plain_loop<float, float>(arc_tangent) + unary_loops(kDouble, [](double x) { return std::atan(x); }));
  add("Sinh", 9, unary_loops(kFloats, [](auto x) { return std::sinh(x); }));
  add("Cosh", 9, unary_loops(kFloats, [](auto x) { return std::cosh(x); }));
  add("Asinh", 9, unary_loops(kFloats, [](auto x) { return std::asinh(x); }));
  add("Acosh", 9, unary_loops(kFloats, [](auto x) { return std::acosh(x); }));
  add("Atanh", 9, unary_loops(kFloats, [](auto x) { return std::atanh(x); }));
  add("Expm1", 29, unary_loops(kFloats, [](auto x) { return std::expm1(x); }));
  add("Log1p", 29, unary_loops(kFloats, [](auto x) { return std::log1p(x); }));

  add("Relu", 1, function_loops<Clamp>(simd, relu, kDouble + kSignedIntegers));
  add("LeakyRelu", 1, function_loops<LeakyRelu>(simd, leaky_relu));
  add("Sigmoid", 1, function_loops<Sigmoid>(simd, sigmoid));
  add("HardSigmoid", 1, function_loops<HardSigmoid>(simd, hard_sigmoid));
  add("HardSwish", 14, function_loops<HardSwish>(simd, hard_swish));
  add("Swish", 24, function_loops<Swish>(simd, swish));
  add("Gelu", 20, gelu_loops(simd));
  add("Softsign", 1, unary_loops(kFloats, [](auto x) { return x / (1 + std::fabs(x)); }));
  add("ThresholdedRelu", 10, unary_loops(kFloats, thresholded_relu));
  add("Shrink", 9, shrink_loops());
  add_clip_kernels(registry, simd);
}

}  // namespace ferrule::detail::cpu
