#include "base/leaf_mutex.hpp"

#include <pthread.h>

#include <array>
#include <cstdint>

#include "base/buffer.hpp"

namespace ferrule::detail {
namespace {

struct alignas(kAlignment) Stripe {
  std::mutex mutex;
};

// A prime, since objects lie at multiples of their size.
constinit std::array<Stripe, 31> stripes;

void lock_all() {
  for (Stripe& stripe : stripes) stripe.mutex.lock();
}

void unlock_all() {
  for (Stripe& stripe : stripes) stripe.mutex.unlock();
}

}  // namespace

std::mutex& leaf_mutex(const void* object) {
  [[maybe_unused]] static const int kRegistered = pthread_atfork(lock_all, unlock_all, unlock_all);
  return stripes[reinterpret_cast<std::uintptr_t>(object) % stripes.size()].mutex;
}

}  // namespace ferrule::detail
