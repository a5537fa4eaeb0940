#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

template <UnaryOp kOp>
HWY_INLINE Vector apply(Vector x, Vector alpha, Vector beta) {
  const auto ramp = [x](Vector slope, Vector offset) HWY_ATTR {
    return at_most(at_least(hn::MulAdd(x, slope, offset), zero()), splat(1));
  };
  if constexpr (kOp == UnaryOp::Clamp) return at_most(at_least(x, alpha), beta);
  if constexpr (kOp == UnaryOp::LeakyRelu) return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(x, alpha), x);
  if constexpr (kOp == UnaryOp::HardSigmoid) return ramp(alpha, beta);
  if constexpr (kOp == UnaryOp::HardSwish) return hn::Mul(x, ramp(splat(1.0F / 6), splat(0.5F)));
  if constexpr (kOp == UnaryOp::Sigmoid) return sigmoid(x);
  if constexpr (kOp == UnaryOp::Swish) return swish(x, alpha);
  if constexpr (kOp == UnaryOp::Gelu) return gelu(x);
  if constexpr (kOp == UnaryOp::GeluTanh) return gelu_tanh(x);
  if constexpr (kOp == UnaryOp::Tanh) return tanh(x);
  if constexpr (kOp == UnaryOp::Erf) return erf(x);
  if constexpr (kOp == UnaryOp::Exp) return exp(x);
  if constexpr (kOp == UnaryOp::Sin) return sine<false>(x);
  if constexpr (kOp == UnaryOp::Cos) return sine<true>(x);
  if constexpr (kOp == UnaryOp::Sqrt) return hn::Sqrt(x);
  if constexpr (kOp == UnaryOp::Reciprocal) return hn::Div(splat(1), x);
  if constexpr (kOp == UnaryOp::Neg) return hn::Neg(x);
  if constexpr (kOp == UnaryOp::Abs) return hn::Abs(x);
  return x;
}

template <UnaryOp kOp>
void map_rows(const UnaryFunction& function, const float* x, float* y, int64_t stride, int64_t rows,
              int64_t columns) {
  const Vector alpha = splat(function.alpha);
  const Vector beta = splat(function.beta);
  for (int64_t row = 0; row < rows; ++row, x += stride, y += stride) {
    for_each_vector(columns, [&](int64_t i, auto access) HWY_ATTR {
      access.store(apply<kOp>(access.load(x + i), alpha, beta), y + i);
    });
  }
}

template <std::size_t... kOps>
constexpr auto row_maps(std::index_sequence<kOps...> /*ops*/) {
  return std::array{&map_rows<static_cast<UnaryOp>(kOps)>...};
}

constexpr auto kRowMaps = row_maps(std::make_index_sequence<kUnaryOpCount>());

void unary(const UnaryFunction& function, const float* x, float* y, int64_t count) {
  kRowMaps[static_cast<std::size_t>(function.op)](function, x, y, 0, 1, count);
}

template <BinaryOp kOp>
HWY_INLINE Vector apply(Vector a, Vector b) {
  if constexpr (kOp == BinaryOp::Add) return hn::Add(a, b);
  if constexpr (kOp == BinaryOp::Sub) return hn::Sub(a, b);
  if constexpr (kOp == BinaryOp::Mul) return hn::Mul(a, b);
  if constexpr (kOp == BinaryOp::Div) return hn::Div(a, b);
  return hn::IfThenElse(hn::Eq(b, b), kOp == BinaryOp::Max ? at_least(a, b) : at_most(a, b), b);
}

template <BinaryOp kOp>
void map_pairs(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count) {
  if (count == 0) return;
  if (a_step == 0) {
    const Vector left = splat(*a);
    for_each_vector(count, [&](int64_t i, auto access)
                               HWY_ATTR { access.store(apply<kOp>(left, access.load(b + i)), y + i); });
  } else if (b_step == 0) {
    const Vector right = splat(*b);
    for_each_vector(count, [&](int64_t i, auto access)
                               HWY_ATTR { access.store(apply<kOp>(access.load(a + i), right), y + i); });
  } else {
    for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
      access.store(apply<kOp>(access.load(a + i), access.load(b + i)), y + i);
    });
  }
}

void binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
            int64_t count) {
  switch (op) {
    case BinaryOp::Add: return map_pairs<BinaryOp::Add>(a, a_step, b, b_step, y, count);
    case BinaryOp::Sub: return map_pairs<BinaryOp::Sub>(a, a_step, b, b_step, y, count);
    case BinaryOp::Mul: return map_pairs<BinaryOp::Mul>(a, a_step, b, b_step, y, count);
    case BinaryOp::Div: return map_pairs<BinaryOp::Div>(a, a_step, b, b_step, y, count);
    case BinaryOp::Max: return map_pairs<BinaryOp::Max>(a, a_step, b, b_step, y, count);
    case BinaryOp::Min: return map_pairs<BinaryOp::Min>(a, a_step, b, b_step, y, count);
  }
}

template <std::size_t kVectors>
using Values = std::array<Vector, kVectors>;

template <std::size_t kVectors, std::size_t... kOps>
HWY_INLINE void apply_unary(const UnaryFunction& function, Values<kVectors>& values,
                            std::index_sequence<kOps...> /*ops*/) {
  const auto try_op = [&]<UnaryOp kOp>() HWY_ATTR {
    if (function.op != kOp) return false;
    FERRULE_UNROLL for (Vector& value : values) value =
        apply<kOp>(value, splat(function.alpha), splat(function.beta));
    return true;
  };
  (try_op.template operator()<static_cast<UnaryOp>(kOps)>() || ...);
}

template <std::size_t kVectors>
HWY_INLINE void apply_binary(const ChainLink& link, Values<kVectors>& values,
                             const Values<kVectors>& others) {
  const auto combine = [&]<BinaryOp kOp, bool kIsReversed = false>() HWY_ATTR {
    FERRULE_UNROLL for (std::size_t v = 0; v < kVectors; ++v) values[v] =
        kIsReversed ? apply<kOp>(others[v], values[v]) : apply<kOp>(values[v], others[v]);
  };
  const auto in_order = [&]<BinaryOp kOp>() HWY_ATTR {
    link.kind == ChainLink::Kind::Reversed ? combine.template operator()<kOp, true>()
                                           : combine.template operator()<kOp>();
  };
  switch (link.op) {
    case BinaryOp::Add: return combine.template operator()<BinaryOp::Add>();
    case BinaryOp::Mul: return combine.template operator()<BinaryOp::Mul>();
    case BinaryOp::Sub: return in_order.template operator()<BinaryOp::Sub>();
    case BinaryOp::Div: return in_order.template operator()<BinaryOp::Div>();
    case BinaryOp::Max: return in_order.template operator()<BinaryOp::Max>();
    case BinaryOp::Min: return in_order.template operator()<BinaryOp::Min>();
  }
}

/// The values stay in registers. There are several, to pay for choosing what each link does.
template <std::size_t kVectors, typename Access>
HWY_INLINE void chain_vectors(std::span<const ChainLink> links, const float* const* operands, float* y,
                              int64_t index, Access access) {
  const auto fetch = [&](const float* from) HWY_ATTR {
    Values<kVectors> values;
    FERRULE_UNROLL for (std::size_t v = 0; v < kVectors; ++v) values[v] =
        access.load(from + index + v * kLanes);
    return values;
  };
  Values<kVectors> values = fetch(operands[0]);
  for (const ChainLink& link : links) {
    if (link.kind == ChainLink::Kind::Unary) {
      apply_unary(link.function, values, std::make_index_sequence<kUnaryOpCount>());
    } else if (link.kind == ChainLink::Kind::Square) {
      FERRULE_UNROLL for (Vector& value : values) value = hn::Mul(value, value);
    } else if (link.operand == ChainLink::kNumber) {
      Values<kVectors> numbers;
      FERRULE_UNROLL for (Vector& number : numbers) number = splat(link.function.alpha);
      apply_binary(link, values, numbers);
    } else {
      apply_binary(link, values, fetch(operands[link.operand]));
    }
  }
  FERRULE_UNROLL for (std::size_t v = 0; v < kVectors; ++v) access.store(values[v], y + index + v * kLanes);
}

HWY_FLATTEN void chain(std::span<const ChainLink> links, const float* const* operands, float* y,
                       int64_t count) {
  constexpr int64_t kVectors = 4;
  int64_t done = 0;
  for (; done + kVectors * kLanes <= count; done += kVectors * kLanes)
    chain_vectors<kVectors>(links, operands, y, done, Whole{});
  for (; done < count; done += kLanes)
    chain_vectors<1>(links, operands, y, done, Part{std::min(kLanes, count - done)});
}

template <BinaryOp kOp, int64_t kVectors, typename Access>
HWY_INLINE void combine_vectors(const float* const* rows, int64_t row_count, float scale, float* y,
                                int64_t index, Access access) {
  std::array<Vector, kVectors> totals;
  for (Vector& total : totals)
    total = splat(kOp == BinaryOp::Add ? 0 : kOp == BinaryOp::Max ? -kInfinity : kInfinity);
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t v = 0; v < kVectors; ++v)
      totals[v] = apply<kOp>(totals[v], access.load(rows[row] + index + v * kLanes));
  }
  for (int64_t v = 0; v < kVectors; ++v)
    access.store(hn::Mul(totals[v], splat(scale)), y + index + v * kLanes);
}

template <BinaryOp kOp>
void combine(const float* const* rows, int64_t row_count, float scale, float* y, int64_t count) {
  // Each total is a chain of dependent operations, so several are kept going.
  constexpr int64_t kChains = 4;
  int64_t done = 0;
  for (; done + kChains * kLanes <= count; done += kChains * kLanes) {
    combine_vectors<kOp, kChains>(rows, row_count, scale, y, done, Whole{});
  }
  for_each_vector(count - done, [&](int64_t i, auto access) HWY_ATTR {
    combine_vectors<kOp, 1>(rows, row_count, scale, y, done + i, access);
  });
}

void combine_rows(BinaryOp op, const float* const* rows, int64_t row_count, float scale, float* y,
                  int64_t count) {
  if (op == BinaryOp::Max) return combine<BinaryOp::Max>(rows, row_count, scale, y, count);
  if (op == BinaryOp::Min) return combine<BinaryOp::Min>(rows, row_count, scale, y, count);
  combine<BinaryOp::Add>(rows, row_count, scale, y, count);
}

}  // namespace

void finish_stored(const UnaryFunction& activation, const float* residual, float* y, int64_t stride,
                   int64_t rows, int64_t columns) {
  if (activation.op != UnaryOp::Identity) {
    kRowMaps[static_cast<std::size_t>(activation.op)](activation, y, y, stride, rows, columns);
  }
  if (residual == nullptr) return;
  for (int64_t row = 0; row < rows; ++row, y += stride, residual += stride) {
    map_pairs<BinaryOp::Add>(y, 1, residual, 1, y, columns);
  }
}

void add_elementwise(Microkernels& table) {
  table.unary = unary;
  table.binary = binary;
  table.chain = chain;
  table.combine_rows = combine_rows;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
