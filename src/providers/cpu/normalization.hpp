// The parts of the family that have files of their own, and the sum that they share.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_channels_last_group_norm(KernelRegistry& registry, const Microkernels& simd);
void add_loss_kernels(KernelRegistry& registry);
void add_softmax_kernels(KernelRegistry& registry, const Microkernels& simd);

/// The sum of `term(x[i])` in double, in several chains so that the compiler can use vectors.
template <typename T, typename Term>
double sum_in_double(const T* x, std::int64_t count, const Term& term) {
  constexpr std::int64_t kChains = 8;
  std::array<double, kChains> sums{};
  std::int64_t i = 0;
  for (; i + kChains <= count; i += kChains) {
    for (std::int64_t chain = 0; chain < kChains; ++chain) sums[chain] += term(double{x[i + chain]});
  }
  for (; i < count; ++i) sums[0] += term(double{x[i]});
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace ferrule::detail::cpu
