#include "ferrule/device.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "base/text.hpp"

namespace ferrule {
namespace {

// In the order of `DeviceType::Kind`.
constexpr auto kNames =
    std::to_array<std::string_view>({"cpu", "cuda", "rocm", "coreml", "mlx", "webgpu", "qnn", "openvino"});
constexpr std::string_view kCustomPrefix = "custom:";

}  // namespace

std::string to_string(DeviceType type) {
  if (type.kind() == DeviceType::Custom) return fmt::format("{}{}", kCustomPrefix, type.custom_id());
  return std::string(kNames[type.kind()]);
}

std::string to_string(DeviceId device) {
  return fmt::format("{}:{}", to_string(device.type), device.ordinal);
}

std::optional<DeviceType> parse_device_type(std::string_view name) {
  const std::string text = detail::normalized_name(name);
  if (text == "metal") return DeviceType::Mlx;
  for (std::size_t kind = 0; kind < kNames.size(); ++kind) {
    if (text == kNames[kind]) return static_cast<DeviceType::Kind>(kind);
  }
  if (!text.starts_with(kCustomPrefix)) return std::nullopt;
  std::uint32_t id = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + kCustomPrefix.size(), end, id);
  if (error != std::errc() || stop != end) return std::nullopt;
  return DeviceType::custom(id);
}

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
