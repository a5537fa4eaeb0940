// What the kernels of ai.onnx.ml share.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "providers/cpu/kernels.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {

/// The types that the domain computes on.
inline constexpr auto kFeatureTypes = kFloats + TypeList<std::int32_t, std::int64_t>{};

inline void add_ml_kernel(KernelRegistry& registry, std::string_view type, KernelFactory create) {
  registry.add(type, kMlDomain, 1, {std::move(create)});
}

void add_ml_lookup_kernels(KernelRegistry& registry);
void add_ml_map_kernels(KernelRegistry& registry);
void add_tree_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_vector_model_kernels(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
