// One kernel for all elementwise work: it takes the first operand through a short list of operations.
#pragma once

#include "providers/cuda/seam/functions.hpp"
#include "providers/cuda/seam/walk.hpp"

namespace ferrule::detail::cuda {

inline constexpr int kMaxOperands = 5;
inline constexpr int kMaxOperations = 8;

/// The result is dense, and may be where an operand of its own size is.
struct Elementwise {
  Grid grid{};
  Walk<kMaxOperands> walk{};
  const void* operands[kMaxOperands]{};
  void* result = nullptr;
  Element types[kMaxOperands]{};
  Element result_type = Element::Float32;
  Index operand_count = 0;
  Operation operations[kMaxOperations]{};
  Index operation_count = 0;
  /// It computes in int64, not in float32.
  bool is_integer = false;
  /// Only if all types are float32, or all float16. An operand's innermost stride is then a vector or 0.
  bool is_vectorized = false;
};

/// Calls `body` with a pointer to the elements, of their own type.
template <typename Body>
FERRULE_PORTABLE void with_elements(const void* base, Element type, const Body& body) {
  void* elements = const_cast<void*>(base);
  switch (type) {
    case Element::Float32: return body(static_cast<float*>(elements));
    case Element::Float16: return body(static_cast<Float16*>(elements));
    case Element::BFloat16: return body(static_cast<BFloat16*>(elements));
    case Element::Int64: return body(static_cast<std::int64_t*>(elements));
    case Element::Int32: return body(static_cast<std::int32_t*>(elements));
    case Element::Int8: return body(static_cast<std::int8_t*>(elements));
    // Another library's true may be any byte.
    default: return body(static_cast<std::uint8_t*>(elements));
  }
}

template <typename C>
FERRULE_PORTABLE C load_any(const void* base, Element type, Index offset) {
  C value{};
  with_elements(base, type, [&](auto* elements) {
    if constexpr (std::is_integral_v<std::remove_pointer_t<decltype(elements)>>) {
      value = static_cast<C>(elements[offset]);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    } else {
      value = static_cast<C>(widened(elements[offset]));
    }
  });
  return type == Element::Bool ? static_cast<C>(value != 0) : value;
}

/// As on the CPU: towards zero, the ends of the range for what is outside it, and zero for NaN.
template <typename T>
FERRULE_PORTABLE T saturated(float value) {
  constexpr auto kLargest =
      static_cast<T>(~std::uint64_t{0} >> (64 - 8 * sizeof(T) + (std::is_signed_v<T> ? 1 : 0)));
  constexpr auto kLowest = static_cast<T>(~kLargest);
  if (value >= static_cast<float>(kLargest)) return kLargest;
  if (value <= static_cast<float>(kLowest)) return kLowest;
  return isnan(value) ? T{0} : static_cast<T>(value);
}

template <typename C>
FERRULE_PORTABLE void store_any(C value, void* base, Element type, Index offset) {
  if (type == Element::Bool) value = static_cast<C>(value != 0);
  with_elements(base, type, [&](auto* elements) {
    using T = std::remove_pointer_t<decltype(elements)>;
    if constexpr (!std::is_integral_v<T>) {
      narrow(static_cast<float>(value), elements[offset]);
    } else if constexpr (std::is_integral_v<C>) {
      elements[offset] = static_cast<T>(value);
    } else {
      elements[offset] = saturated<T>(value);
    }
  });
}

/// Leaves the result in the first operand. The others move up as they are used, since registers cannot be
/// indexed.
template <typename C, int V>
FERRULE_PORTABLE void evaluate(const Elementwise& args, Pack<C, V> (&operands)[kMaxOperands]) {
  const auto advance = [&] {
    for (int k = 1; k + 1 < kMaxOperands; ++k) operands[k] = operands[k + 1];
  };
  for (Index step = 0; step < args.operation_count; ++step) {
    const Operation& op = args.operations[step];
    if (op.function < Function::Add) {
      apply(op, operands[0]);
      continue;
    }
    if (op.function == Function::Where) {
      for (int i = 0; i < V; ++i)
        operands[0].at[i] = operands[0].at[i] != 0 ? operands[1].at[i] : operands[2].at[i];
      advance();
    } else {
      apply(op, operands[0], operands[1]);
    }
    advance();
  }
}

/// Without vectors, `T` is the type to compute in, and each operand may have any type.
template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Elementwise& args, Index item, const Team& /*team*/) {
  Index offsets[kMaxOperands];
  args.walk.find(item, offsets);
  if constexpr (V == 1) {
    Pack<T, 1> operands[kMaxOperands]{};
    for (int k = 0; k < kMaxOperands; ++k) {
      if (k < args.operand_count)
        operands[k].at[0] = load_any<T>(args.operands[k], args.types[k], offsets[k]);
    }
    evaluate(args, operands);
    store_any(operands[0].at[0], args.result, args.result_type, item);
  } else {
    // All loads are under way before the first is waited for.
    Pack<T, V> stored[kMaxOperands]{};
    for (int k = 0; k < kMaxOperands; ++k) {
      if (k >= args.operand_count) continue;
      stored[k] = args.walk.strides[0][k] != 0 ? fetch<T, V>(args.operands[k], offsets[k])
                                               : repeated<V>(fetch<T, 1>(args.operands[k], offsets[k]).at[0]);
    }
    Pack<float, V> operands[kMaxOperands];
    for (int k = 0; k < kMaxOperands; ++k) operands[k] = widened(stored[k]);
    evaluate(args, operands);
    store<T, V>(operands[0], args.result, item * V);
  }
}

template <typename Body>
void with_types(const Elementwise& args, const Body& body) {
  if (args.is_integer) return body.template operator()<std::int64_t, 1>();
  if (!args.is_vectorized) return body.template operator()<float, 1>();
  if (args.result_type == Element::Float32) return body.template operator()<float, kVector>();
  return body.template operator()<Float16, kVector>();
}

/// Element `i` is `start + i * delta`, in integers or in floats as the type asks.
struct Ramp {
  Grid grid{};
  void* result = nullptr;
  Element type = Element::Int64;
  std::int64_t start = 0;
  std::int64_t delta = 0;
  float float_start = 0;
  float float_delta = 0;
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Ramp& args, Index item, const Team& /*team*/) {
  if (args.type == Element::Float32) {
    static_cast<float*>(args.result)[item] = args.float_start + static_cast<float>(item) * args.float_delta;
  } else {
    const std::uint64_t value =
        wrapping(args.start) + static_cast<std::uint64_t>(item) * wrapping(args.delta);
    store_any(static_cast<std::int64_t>(value), args.result, args.type, item);
  }
}

template <typename Body>
void with_types(const Ramp& /*args*/, const Body& body) {
  body.template operator()<float, 1>();
}

}  // namespace ferrule::detail::cuda
