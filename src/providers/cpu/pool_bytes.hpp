#pragma once

#include <memory>

#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// ChannelsLastMaxPool on int8 or uint8.
std::unique_ptr<Kernel> make_byte_max_pool(const KernelSetup& setup);

}  // namespace ferrule::detail::cpu
