// The seam between the provider and wgpu-native, which `wgpu/` implements.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ferrule/options.hpp"

namespace ferrule::detail::webgpu {

// What WebGPU lets every adapter do, and no kernel goes beyond.
inline constexpr std::size_t kBindingAlignment = 256;
inline constexpr std::size_t kMaxBindings = 8;
inline constexpr std::int64_t kMaxGroupsOnAxis = 65535;

/// Buffers and bindings hold whole vectors of four floats, so a kernel may read and write past a tensor's
/// end up to the next.
inline constexpr std::size_t kVectorBytes = 16;

struct AdapterInfo {
  std::string name{};
  bool is_software = false;
  std::uint64_t buffer_bytes = 0;
  std::uint64_t tensor_bytes = 0;
  /// Of all the loops of one invocation.
  std::int64_t loop_iterations = std::numeric_limits<std::int64_t>::max();
};

class Buffer;
class Pipeline;
class Dispatch;

/// A place in a buffer, which it keeps alive.
struct Location {
  std::shared_ptr<const Buffer> buffer;
  std::size_t offset = 0;
};

struct Binding {
  Location start;
  std::size_t size = 0;
};

/// What a dispatch is apart from its buffers. The parameters are binding 0, a uniform buffer.
struct Launch {
  const Pipeline* pipeline = nullptr;
  std::vector<std::uint32_t> parameters;
  std::array<std::uint32_t, 2> groups{};
};

struct Copy {
  Location from;
  Location to;
  std::size_t size = 0;
};
struct Download {
  Location from;
  std::byte* to = nullptr;
  std::size_t size = 0;
};
using Command = std::variant<std::shared_ptr<Dispatch>, Copy, Download>;

/// One adapter's device, which all sessions share and any thread may call. It is never destroyed. Every
/// failure is an `Error`, and once the device is lost, every call fails.
///
/// WebGPU has no pointers, so each buffer gets a range of made-up addresses, which no other ever has. Writes
/// and copies start at multiples of four bytes, and may overwrite the bytes up to the next after their end.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const AdapterInfo& adapter() const = 0;

  virtual std::shared_ptr<std::byte> allocate(std::size_t size) = 0;
  /// It is the caller's error if these bytes are not in one of this device's buffers.
  virtual Location locate(const std::byte* address, std::size_t size) const = 0;

  /// A shader is compiled once. It has a storage binding for each entry, from 1 on.
  virtual const Pipeline& compile(const std::string& source, const std::vector<bool>& is_read_only) = 0;
  /// Its bind group is made when it first runs, and then reused.
  virtual std::shared_ptr<Dispatch> bind(std::shared_ptr<const Launch> launch,
                                         std::vector<Binding> bindings) = 0;

  /// Takes effect before the commands of the next `run`.
  virtual void write(const std::byte* from, const Location& to, std::size_t size) = 0;
  /// Makes one submission of the commands, and waits for it. With none, it frees what it keeps for the next.
  virtual void run(std::span<const Command> commands) = 0;
};

/// Opens the adapter's device, unless it is open and not lost.
Gpu& open_gpu(const WebGpuOptions& options);

}  // namespace ferrule::detail::webgpu
