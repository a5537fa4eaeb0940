#pragma once

#include <optional>
#include <string_view>

#include "ferrule/device.hpp"

namespace ferrule {

/// Reads a device type with or without an ordinal, such as "cuda", "cuda:1", "custom:7" or "custom:7:1".
std::optional<DeviceId> parse_device(std::string_view name);

}  // namespace ferrule
