#include "providers/openvino/errors.hpp"

#include <sstream>
#include <vector>

namespace ferrule::detail::openvino {

std::string message_of(const std::exception& error) {
  std::istringstream text(error.what());
  std::vector<std::string> kept;
  for (std::string line; std::getline(text, line);) {
    const bool is_place = line.starts_with("Exception from ") || line.starts_with("Check '");
    if (!line.empty() && !is_place) kept.push_back(printable(line));
  }
  return kept.empty() ? printable(error.what()) : fmt::format("{}", fmt::join(kept, " "));
}

}  // namespace ferrule::detail::openvino
