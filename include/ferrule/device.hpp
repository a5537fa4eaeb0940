#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ferrule {

/// A kind of device: one of the named ones, such as `DeviceType::Cuda`, or `DeviceType::custom(7)`.
class DeviceType {
 public:
  enum Kind : std::uint8_t { Cpu, Cuda, Rocm, CoreMl, Mlx, WebGpu, Qnn, OpenVino, Custom };

  constexpr DeviceType(Kind kind = Cpu) : kind_(kind) {}
  static constexpr DeviceType custom(std::uint32_t id) { return {Custom, id}; }

  constexpr Kind kind() const { return kind_; }
  /// Zero unless the kind is `Custom`.
  constexpr std::uint32_t custom_id() const { return custom_id_; }
  /// Whether the CPU may read and write this device's memory through a pointer.
  constexpr bool is_host_accessible() const { return kind_ == Cpu || kind_ == Mlx; }

  friend constexpr bool operator==(DeviceType, DeviceType) = default;

 private:
  constexpr DeviceType(Kind kind, std::uint32_t id) : kind_(kind), custom_id_(id) {}

  Kind kind_;
  std::uint32_t custom_id_ = 0;
};

struct DeviceId {
  DeviceType type{};
  std::uint32_t ordinal = 0;

  friend constexpr bool operator==(DeviceId, DeviceId) = default;
};

/// Such as "cuda" or "custom:7".
std::string to_string(DeviceType type);
/// Such as "cuda:0" or "custom:7:0".
std::string to_string(DeviceId device);

/// Ignores case and surrounding white space, and takes "metal" for "mlx". An unknown name gives nothing.
std::optional<DeviceType> parse_device_type(std::string_view name);
/// Reads a device type with or without an ordinal, such as "cuda", "cuda:1", "custom:7" or "custom:7:1".
std::optional<DeviceId> parse_device(std::string_view name);

}  // namespace ferrule

template <>
struct std::hash<ferrule::DeviceId> {
  std::size_t operator()(ferrule::DeviceId device) const noexcept {
    const std::uint64_t type = std::uint64_t{device.type.custom_id()} << 8U | device.type.kind();
    return std::hash<std::uint64_t>{}(type << 24U ^ device.ordinal);
  }
};
