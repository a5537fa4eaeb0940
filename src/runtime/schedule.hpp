#pragma once

#include "runtime/program.hpp"

namespace ferrule::detail {

/// Given the steps with their kernels and slots, decides the kind of each step, the segments, and the storage
/// and lifetime of each slot that a step writes.
void schedule(Program& program);

}  // namespace ferrule::detail
