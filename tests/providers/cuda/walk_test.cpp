#include "providers/cuda/seam/walk.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <random>

namespace ferrule::detail::cuda {
namespace {

constexpr Index kLargest = std::numeric_limits<Index>::max();

TEST(Divisor, DividesExactlyUpToTheLargestIndex) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 20000; ++trial) {
    const Index near_power = static_cast<Index>((1U << trial % 31) - 1 + trial / 31 % 3);
    const Index size =
        std::max<Index>(trial < 100 ? near_power : static_cast<Index>(random() >> (1 + trial % 31)), 1);
    const Index multiple = kLargest / size * size;
    for (const Index number :
         {0, size - 1, size, multiple - 1, multiple, kLargest, static_cast<Index>(random() >> 1U)}) {
      Index quotient = number;
      const Index remainder = Divisor::of(size).split(quotient);
      ASSERT_EQ(std::pair(quotient, remainder), std::pair(number / size, number % size))
          << number << " / " << size;
    }
  }
}

}  // namespace
}  // namespace ferrule::detail::cuda
