// The tests replace the global operator new, through which all of Ferrule's allocations go. Its large buffers
// are mapped instead, and the tensors here are far too small for that.
#pragma once

#include <atomic>
#include <cstddef>

namespace ferrule::allocations {

extern std::atomic<std::size_t> made;
extern std::atomic<std::size_t> freed;
/// The one that fails, by the count of `made`; 0 for none.
extern std::atomic<std::size_t> failing;

}  // namespace ferrule::allocations
