// What the GPU providers accept.
#pragma once

#include "runtime/kernel_registry.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail::gpu {

/// Windows slide along at most this many axes.
inline constexpr std::size_t kMaxSlides = 3;

/// "OPERATOR is not implemented ...", as a check's answer.
std::string not_implemented(const Node& node, std::string_view how);

/// Gives the reason if a node's input or output rules out every kernel.
using ValueCheck = FunctionRef<std::optional<std::string>(const TypeInfo&)>;
Support support_for(const Node& node, const KernelRegistry& kernels, ValueCheck check);

// The checks that hold on any GPU, whatever types it has.
std::optional<std::string> check_batch_norm(const Node& node);
std::optional<std::string> check_conv(const Node& node);
std::optional<std::string> check_norm(const Node& node);
std::optional<std::string> check_pool(const Node& node);

/// Accepts what both accept.
KernelCheck both(KernelCheck first, KernelCheck second);

}  // namespace ferrule::detail::gpu
