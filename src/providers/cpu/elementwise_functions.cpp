// Functions of one element: rounding, the elementary functions, activations and Clip.
#include <algorithm>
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
constexpr auto elu = [](auto x, Coefficients c) { return x < 0 ? c.alpha * std::expm1(x) : x; };
constexpr auto selu = [](auto x, Coefficients c) { return c.beta * elu(x, c); };

constexpr auto celu = [](auto x, Coefficients c) { return x < 0 ? c.alpha * std::expm1(x / c.alpha) : x; };
constexpr auto thresholded_relu = []<typename T>(T x, Coefficients c) { return x > c.alpha ? x : T{0}; };

/// The coefficients are `lambd` and `bias`.
constexpr auto shrink = []<typename T>(T x, Coefficients c) {
  return x < -c.alpha ? x + c.beta : x > c.alpha ? x - c.beta : T{0};
};
/// A long double holds every integer exactly.
constexpr auto shrink_integer = []<typename T>(T x, Coefficients c) {
  return scalar::saturate<T>(shrink(static_cast<long double>(x), c));
};

/// x * tanh(log(1 + e)), where e is exp(x).
template <typename T>
T mish(T x, T e) {
  // From here on the factor is 1 even in float64, and further on the square overflows.
  constexpr T kSaturated = 20;
  const T n = e * (e + 2);
  return x > kSaturated ? x : x * (n / (n + 2));
}

void mish_floats(const InnerLoop& loop, const Block& block) {
  std::array<float, 256> exponentials;
  for (std::int64_t done = 0; done < block.count; done += std::ssize(exponentials)) {
    const std::int64_t count = std::min(std::ssize(exponentials), block.count - done);
    const float* x = static_cast<const float*>(block.inputs[0]) + done;
    float* y = static_cast<float*>(block.output) + done;
    loop.simd->unary({UnaryOp::Exp}, x, exponentials.data(), count);
    for (std::int64_t i = 0; i < count; ++i) y[i] = mish(x[i], exponentials[i]);
  }
}

InnerLoops mish_loops(const Microkernels& simd) {
  InnerLoop floats = vector_loop<UnaryOp::Exp>(simd);
  floats.function = mish_floats;
  return floats + unary_loops(kDouble, [](double x) { return mish(x, std::exp(x)); });
}

/// Shrink takes integers too.
InnerLoops shrink_loops() {
  return plain_loop<float, float>(shrink) +
         (plain_loop<double, double>(shrink) + unary_loops(kIntegers, shrink_integer));
}

/// log(1 + exp(x)), without overflow.
constexpr auto softplus = [](auto x) { return relu(x) + std::log1p(std::exp(-std::fabs(x))); };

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
  add("Sin", 7, unary_loops(kFloats, [](auto x) { return std::sin(x); }));
  add("Cos", 7, unary_loops(kFloats, [](auto x) { return std::cos(x); }));
  add("Tan", 7, unary_loops(kFloats, [](auto x) { return std::tan(x); }));
  add("Asin", 7, unary_loops(kFloats, [](auto x) { return std::asin(x); }));
  add("Acos", 7, unary_loops(kFloats, [](auto x) { return std::acos(x); }));
  add("Atan", 7, unary_loops(kFloats, [](auto x) { return std::atan(x); }));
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
  add("Elu", 1, unary_loops(kFloats, elu));
  add("Selu", 6, unary_loops(kFloats, selu));
  add("Softplus", 1, unary_loops(kFloats, softplus));
  add("Softsign", 1, unary_loops(kFloats, [](auto x) { return x / (1 + std::fabs(x)); }));
  add("Celu", 12, unary_loops(kFloats, celu));
  add("ThresholdedRelu", 10, unary_loops(kFloats, thresholded_relu));
  add("Mish", 18, mish_loops(simd));
  add("Shrink", 9, shrink_loops());
  add_clip_kernels(registry, simd);
}

}  // namespace ferrule::detail::cpu
