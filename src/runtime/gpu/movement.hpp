// The operators that only move elements, in terms of a plan's primitives.
#pragma once

#include "runtime/gpu/plan.hpp"

namespace ferrule::detail::gpu {

struct MovementKernel {
  std::string_view type;
  void (*write)(Plan&);
};

std::span<const MovementKernel> movement_kernels();

}  // namespace ferrule::detail::gpu
