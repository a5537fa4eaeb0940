#include "ferrule/parse_device.hpp"

#include <charconv>

namespace ferrule {

std::optional<DeviceId> parse_device(std::string_view name) {
  if (const auto type = parse_device_type(name)) return DeviceId{*type};
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto type = parse_device_type(name.substr(0, colon));
  std::uint32_t ordinal = 0;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + colon + 1, last, ordinal);
  if (!type || error != std::errc{} || end != last) return std::nullopt;
  return DeviceId{*type, ordinal};
}

}  // namespace ferrule
