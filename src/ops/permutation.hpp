// Permutations of axes, in the form of Transpose's `perm`: axis `i` of the result is axis `perm[i]`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "ir/attributes.hpp"

namespace ferrule::detail {

inline Ints identity_permutation(std::size_t rank) {
  Ints perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

/// `values` reordered. For a permutation, that is the one which does `values` first and `perm` second.
template <typename Values>
Values permuted(const Values& values, const Ints& perm) {
  Values result = values;
  for (std::size_t axis = 0; axis < perm.size(); ++axis)
    result[axis] = values[static_cast<std::size_t>(perm[axis])];
  return result;
}

inline Ints inverse_permutation(const Ints& perm) {
  Ints inverse(perm.size());
  for (std::size_t axis = 0; axis < perm.size(); ++axis) {
    inverse[static_cast<std::size_t>(perm[axis])] = static_cast<std::int64_t>(axis);
  }
  return inverse;
}

/// From [N, C, spatial...] to [N, spatial..., C].
inline Ints channels_last_permutation(std::size_t rank) {
  Ints perm = identity_permutation(rank);
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return perm;
}

}  // namespace ferrule::detail
