#pragma once

#include <memory>

#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// The dynamic kernel that calls the user's operator of a node, and checks what it gives.
std::unique_ptr<Kernel> make_custom_kernel(const Node& node);

}  // namespace ferrule::detail::cpu
