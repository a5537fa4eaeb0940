#include "ir/operator.hpp"

#include <algorithm>

namespace ferrule::detail {

bool Operator::understands(std::string_view attribute) const {
  for (std::string_view rest = attributes; !rest.empty();) {
    const std::size_t length = std::min(rest.find(' '), rest.size());
    if (rest.substr(0, length) == attribute) return true;
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return false;
}

}  // namespace ferrule::detail
