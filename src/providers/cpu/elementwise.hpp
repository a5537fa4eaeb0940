// What the elementwise kernels share. An operator is a list of `InnerLoops`, in one of the files named below.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "providers/cpu/inner_loop.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// The two halves of a kernel that applies one loop to all of its node's inputs.
void prepare_loop(KernelContext& context, const InnerLoop& inner);
void run_loop(const KernelContext& context);

/// The loop that computes a node; nothing if there is none for its types.
using LoopChoice = std::function<std::optional<InnerLoop>(const Node&)>;

/// Chooses by the type of the first input, the 16-bit floats going through float32, and sets the
/// coefficients.
LoopChoice by_type(InnerLoops loops);

/// Declines the nodes for which there is no loop.
KernelCheck has_loop(LoopChoice choice);

/// The factory of such a kernel.
KernelFactory loop_kernel(LoopChoice choice);

/// Adds a `loop_kernel` with its check.
void add_loop_kernel(KernelRegistry& registry, std::string_view type, std::int64_t since, LoopChoice choice);
void add_loop_kernel(KernelRegistry& registry, std::string_view type, std::int64_t since, InnerLoops loops);

/// t * (1 + q / 3 + q^2 / 5 + ...): atanh(t) if q is t^2, and atan(t) if q is -t^2. For |q| up to 0.18, the
/// terms that are left out are below float32's precision.
inline float odd_series(float t, float q) {
  float sum = 0;
#pragma GCC unroll 8
  for (int power = 17; power > 1; power -= 2) sum = (sum + 1 / static_cast<float>(power)) * q;
  return t + t * sum;
}

/// elementwise_arithmetic.cpp
void add_arithmetic_kernels(KernelRegistry& registry, const Microkernels& simd);
/// elementwise_bits.cpp
void add_bitwise_kernels(KernelRegistry& registry);
/// elementwise_exponentials.cpp
void add_exponential_kernels(KernelRegistry& registry, const Microkernels& simd);
/// elementwise_functions.cpp
void add_function_kernels(KernelRegistry& registry, const Microkernels& simd);
/// elementwise_logic.cpp
void add_logic_kernels(KernelRegistry& registry);
/// elementwise_pow.cpp
void add_pow_kernel(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
