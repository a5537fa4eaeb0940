#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "ferrule/tensor.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {

inline constexpr TypeList<std::string, std::int64_t, std::int32_t, std::int16_t, float, double> kKeyTypes;

/// Finds the position of a key in a list: the last, if it is repeated. All NaNs are one key, as are both
/// zeros.
class KeyIndex {
 public:
  static constexpr std::int64_t kAbsent = -1;
  /// What a search costs, for `Threads::for_ranges`.
  static constexpr std::int64_t kCost = 16;

  /// The list has one of `kKeyTypes`. Its strings must outlive the index.
  explicit KeyIndex(const Tensor& keys);

  /// The key is of the list's kind: a string, any integer, or any floating-point number.
  template <typename T>
  std::int64_t find(const T& key) const {
    if constexpr (std::is_arithmetic_v<T>) {
      return find_in(numbers_, code(key));
    } else {
      return find_in(strings_, key);
    }
  }

 private:
  static std::int64_t real_code(double key);

  template <typename T>
  static std::int64_t code(T key) {
    if constexpr (std::is_integral_v<T>) {
      return key;
    } else {
      return real_code(key);
    }
  }

  template <typename Map, typename Key>
  static std::int64_t find_in(const Map& map, const Key& key) {
    const auto entry = map.find(key);
    return entry == map.end() ? kAbsent : entry->second;
  }

  std::unordered_map<std::int64_t, std::int64_t> numbers_;
  std::unordered_map<std::string_view, std::int64_t> strings_;
};

}  // namespace ferrule::detail::cpu
