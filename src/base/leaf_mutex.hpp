#pragma once

#include <mutex>

namespace ferrule::detail {

/// A mutex for an object's short critical sections, which no other thread can hold in a forked child. Objects
/// share these, so its holder must take no other lock, and must not wait.
std::mutex& leaf_mutex(const void* object);

}  // namespace ferrule::detail
