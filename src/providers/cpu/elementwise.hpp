// What the elementwise kernels share. An operator is a list of `InnerLoops`, in one of the files named below.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "providers/cpu/inner_loop.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// The loop that computes a node; nothing if there is none for its types.
using LoopChoice = std::function<std::optional<InnerLoop>(const Node&)>;

/// Chooses by the type of the first input, the 16-bit floats going through float32, and sets the
/// coefficients.
LoopChoice by_type(InnerLoops loops);

/// Declines the nodes for which there is no loop.
KernelCheck has_loop(LoopChoice choice);

/// The factory of a kernel that applies one loop to all of its node's inputs.
KernelFactory loop_kernel(LoopChoice choice);

/// Adds a `loop_kernel` with its check.
void add_loop_kernel(KernelRegistry& registry, std::string_view type, std::int64_t since, LoopChoice choice);
void add_loop_kernel(KernelRegistry& registry, std::string_view type, std::int64_t since, InnerLoops loops);

/// elementwise_arithmetic.cpp
void add_arithmetic_kernels(KernelRegistry& registry, const Microkernels& simd);
/// elementwise_bits.cpp
void add_bitwise_kernels(KernelRegistry& registry);
/// elementwise_functions.cpp
void add_function_kernels(KernelRegistry& registry, const Microkernels& simd);
/// elementwise_logic.cpp
void add_logic_kernels(KernelRegistry& registry);
/// elementwise_pow.cpp
void add_pow_kernel(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
