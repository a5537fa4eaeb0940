// Pow, whose base and exponent may have different types.
#include <cmath>
#include <concepts>

#include "providers/cpu/broadcast_loop.hpp"
#include "providers/cpu/elementwise.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

template <std::floating_point T>
T power(T base, T exponent) {
  return std::pow(base, exponent);
}

/// The sign comes from the exponent's last bit, which a large one loses as a double.
template <std::integral Exponent>
double power(double base, Exponent exponent) {
  const double magnitude = std::pow(std::fabs(base), static_cast<double>(exponent));
  return exponent % 2 != 0 ? std::copysign(magnitude, base) : magnitude;
}

/// Wraps like repeated multiplication. A negative exponent gives what integer division would.
template <std::integral Exponent>
std::int64_t power(std::int64_t base, Exponent exponent) {
  if (std::cmp_less(exponent, 0)) base = scalar::divide(std::int64_t{1}, base);
  std::int64_t result = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result = scalar::multiply(result, base);
    base = scalar::square(base);
  }
  return result;
}

std::int64_t power(std::int64_t base, double exponent) {
  // A whole exponent keeps all the bits of the result.
  const auto whole = scalar::saturate<std::int64_t>(exponent);
  if (static_cast<double>(whole) == exponent) return power(base, whole);
  return scalar::saturate<std::int64_t>(std::pow(static_cast<double>(base), exponent));
}

/// Unless both are computed in float32, each is widened to the 64-bit type of its kind.
InnerLoop general_loop(DataType base, DataType exponent) {
  constexpr auto formula = [](auto x, auto y) { return power(x, y); };
  if (computed_type(base) == DataType::Float32 && computed_type(exponent) == DataType::Float32) {
    return plain_loop<float, float, float>(formula);
  }
  const auto for_base = [&]<typename T>(T) {
    if (is_floating_point(exponent)) return plain_loop<T, T, double>(formula);
    if (exponent == DataType::UInt64) return plain_loop<T, T, std::uint64_t>(formula);
    return plain_loop<T, T, std::int64_t>(formula);
  };
  return is_floating_point(base) ? for_base(double{}) : for_base(std::int64_t{});
}

/// The exponents of norms and of GELU's approximation, which need no call to `pow`.
constexpr std::array kCommonExponents{2.0, 3.0, 0.5};
using CommonLoops = std::array<InnerLoop, kCommonExponents.size()>;

CommonLoops common_loops(DataType base, const Microkernels& simd) {
  return dispatch(kFloats, computed_type(base), [&]<typename T>(T) {
    const InnerLoop root = std::same_as<T, float> ? vector_loop<UnaryOp::Sqrt>(simd)
                                                  : plain_loop<T, T>([](T x) { return std::sqrt(x); });
    return CommonLoops{plain_loop<T, T>(scalar::square), plain_loop<T, T>([](T x) { return x * x * x; }),
                       root};
  });
}

class PowKernel final : public Kernel {
 public:
  explicit PowKernel(const Microkernels& simd) : simd_(simd) {}

  void prepare(KernelContext& context) const override {
    const std::array inputs{ArrayType::of(context.input(0)), ArrayType::of(context.input(1))};
    const ArrayType output = ArrayType::of(context.output());
    Plan plan{BroadcastLoop(general_loop(inputs[0].dtype, inputs[1].dtype), inputs, output)};
    if (is_floating_point(output.dtype) && context.input(1).element_count() == 1) {
      for (const InnerLoop& loop : common_loops(output.dtype, simd_)) {
        plan.common.emplace_back(loop, std::span(inputs).first(1), output);
      }
    }
    context.set_plan(std::move(plan));
  }

  void run(const KernelContext& context) const override {
    const Tensor& exponent = context.input(1);
    context.plan<Plan>().loop_for(exponent).run(
        context.threads(), {context.input(0).bytes(), exponent.bytes()}, context.output().bytes());
  }

 private:
  struct Plan {
    BroadcastLoop general;
    /// One for each of `kCommonExponents`, if the exponent is a single number and the base is no integer.
    std::vector<BroadcastLoop> common{};

    const BroadcastLoop& loop_for(const Tensor& exponent) const {
      double value = 0;
      converter(exponent.dtype(), DataType::Float64)(exponent.bytes(), &value, 1);
      for (std::size_t i = 0; i < common.size(); ++i) {
        if (value == kCommonExponents[i]) return common[i];
      }
      return general;
    }
  };

  const Microkernels& simd_;
};

std::optional<std::string> check_pow(const Node& node) {
  static const KernelCheck base =
      input_types(data_types(kFloats + kHalfFloats + TypeList<std::int32_t, std::int64_t>{}));
  static const KernelCheck exponent = input_types(data_types(kNumbers + kHalfFloats), 1);
  const std::optional<std::string> reason = base(node);
  return reason ? reason : exponent(node);
}

}  // namespace

void add_pow_kernel(KernelRegistry& registry, const Microkernels& simd) {
  const auto create = [&simd](KernelSetup& /*setup*/) { return std::make_unique<PowKernel>(simd); };
  registry.add("Pow", 7, create, check_pow);
}

}  // namespace ferrule::detail::cpu
