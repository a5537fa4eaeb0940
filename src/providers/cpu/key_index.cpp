#include "providers/cpu/key_index.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace ferrule::detail::cpu {

KeyIndex::KeyIndex(const Tensor& keys) {
  dispatch(kKeyTypes, keys.dtype(), [&]<typename T>(const T&) {
    for (std::int64_t position = 0; const T& key : keys.values<T>()) {
      if constexpr (std::is_arithmetic_v<T>) {
        numbers_[code(key)] = position++;
      } else {
        strings_[key] = position++;
      }
    }
  });
}

std::int64_t KeyIndex::real_code(double key) {
  if (key == 0) return 0;
  return std::bit_cast<std::int64_t>(std::isnan(key) ? std::numeric_limits<double>::quiet_NaN() : key);
}

}  // namespace ferrule::detail::cpu
