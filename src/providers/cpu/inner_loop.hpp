// The typed half of an elementwise kernel: a function over short dense arrays. `BroadcastLoop` is the other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/elementwise.hpp"
#include "providers/cpu/simd/microkernels.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {

inline constexpr std::size_t kMaxLoopInputs = 4;

/// Elements that one call computes. The output may be one of the inputs.
struct Block {
  std::array<const void*, kMaxLoopInputs> inputs{};
  /// 1, or 0 for an input that is one repeated element, which only `InnerLoop::takes_steps` allows.
  std::array<std::int64_t, kMaxLoopInputs> steps{1, 1, 1, 1};
  void* output = nullptr;
  std::int64_t count = 0;
};

struct InnerLoop {
  void (*function)(const InnerLoop& loop, const Block& block) = nullptr;
  /// The types that `function` reads and writes. Tensors of other types are converted on the way.
  std::array<DataType, kMaxLoopInputs> inputs{};
  DataType output = DataType::Undefined;
  /// Whether one of the steps may be 0. Otherwise a repeated element is spread over a buffer first.
  bool takes_steps = false;
  Coefficients coefficients{};
  const Microkernels* simd = nullptr;
  /// For a chain. Its kernel owns them.
  const std::vector<ChainLink>* links = nullptr;
};

/// An operator's loops for different types. Of two for one type, the first counts.
using InnerLoops = std::vector<InnerLoop>;

inline InnerLoops operator+(InnerLoop first, InnerLoops rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// Compilers vectorize loops over bytes more readily than over `bool`.
template <typename T>
using Lane = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

/// A loop that leaves vectorizing to the compiler. `Formula` is a lambda without captures that takes one
/// element of each input, and then the `Coefficients` if it wants them.
template <typename Out, typename... In, typename Formula>
InnerLoop plain_loop(Formula /*formula*/) {
  const auto function = [](const InnerLoop& loop, const Block& shared_block) {
    // Copies, which no store to the output can be suspected of changing.
    const Block block = shared_block;
    [[maybe_unused]] const Coefficients coefficients = loop.coefficients;
    auto* y = static_cast<Lane<Out>*>(block.output);
    [&]<std::size_t... kInput>(std::index_sequence<kInput...>) {
      for (std::int64_t i = 0; i < block.count; ++i) {
        if constexpr (std::is_invocable_v<Formula, Lane<In>...>) {
          y[i] = Formula{}(static_cast<const Lane<In>*>(block.inputs[kInput])[i]...);
        } else {
          y[i] = Formula{}(static_cast<const Lane<In>*>(block.inputs[kInput])[i]..., coefficients);
        }
      }
    }(std::index_sequence_for<In...>{});
  };
  return {.function = function, .inputs = {kDataType<In>...}, .output = kDataType<Out>};
}

template <typename... T, typename Formula>
InnerLoops unary_loops(TypeList<T...> /*types*/, Formula formula) {
  return {plain_loop<T, T>(formula)...};
}

template <typename... T, typename Formula>
InnerLoops binary_loops(TypeList<T...> /*types*/, Formula formula) {
  return {plain_loop<T, T, T>(formula)...};
}

/// The float32 loop of a microkernel.
template <UnaryOp kOp>
InnerLoop vector_loop(const Microkernels& simd) {
  const auto function = [](const InnerLoop& loop, const Block& block) {
    loop.simd->unary({kOp, loop.coefficients.alpha, loop.coefficients.beta},
                     static_cast<const float*>(block.inputs[0]), static_cast<float*>(block.output),
                     block.count);
  };
  return {.function = function, .inputs = {DataType::Float32}, .output = DataType::Float32, .simd = &simd};
}

template <BinaryOp kOp>
InnerLoop vector_loop(const Microkernels& simd) {
  const auto function = [](const InnerLoop& loop, const Block& block) {
    loop.simd->binary(kOp, static_cast<const float*>(block.inputs[0]), block.steps[0],
                      static_cast<const float*>(block.inputs[1]), block.steps[1],
                      static_cast<float*>(block.output), block.count);
  };
  return {.function = function,
          .inputs = {DataType::Float32, DataType::Float32},
          .output = DataType::Float32,
          .takes_steps = true,
          .simd = &simd};
}

}  // namespace ferrule::detail::cpu
