#include "providers/webgpu/wgpu/handles.hpp"

#include <sstream>

#include "ferrule/text.hpp"

namespace ferrule::detail::webgpu {

std::string to_text(WGPUStringView view) {
  if (view.data == nullptr) return {};
  std::istringstream words(view.length == WGPU_STRLEN ? std::string(view.data)
                                                      : std::string(view.data, view.length));
  std::string line;
  for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
  return printable(line);
}

}  // namespace ferrule::detail::webgpu
