// Pools in the standard layout, for every type and any number of axes.
#pragma once

#include <memory>

#include "providers/cpu/simd/microkernels.hpp"
#include "providers/cpu/type_dispatch.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

enum class PoolKind : std::uint8_t { Max, Average, Norm };

/// The other pools take `kFloats`.
inline constexpr auto kMaxPoolTypes = kFloats + TypeList<std::int8_t, std::uint8_t>{};

std::unique_ptr<Kernel> make_general_pool(const Node& node, PoolKind kind);
std::unique_ptr<Kernel> make_global_pool(const Node& node, const Microkernels& simd, PoolKind kind);

void add_max_unpool_kernel(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
