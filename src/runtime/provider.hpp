#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/pass_context.hpp"
#include "runtime/device.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail {

struct Cost {
  double compute_seconds = 0;
  double memory_seconds = 0;
  double launch_seconds = 0;
  std::uint64_t bytes_moved = 0;
};

/// A provider's answer about one node.
struct Support {
  /// Absent if the node is supported.
  std::optional<std::string> decline_reason{};
  /// Absent if unknown. Rates are measured or given, never invented.
  std::optional<Cost> cost{};
  /// The layouts that it wants for the first inputs; any will do for the others.
  std::vector<Layout> layouts{};

  bool is_supported() const { return !decline_reason; }
};

/// Runs nodes on a device. It is started with one session's options, and is const from then on.
class Provider {
 public:
  virtual ~Provider() = default;

  /// In lower case, as options and reports spell it.
  virtual std::string_view name() const = 0;
  /// As messages spell it, such as "CPU".
  virtual std::string_view display_name() const = 0;
  /// The device that it really runs on.
  virtual DeviceId device() const = 0;
  /// What it computes with, for reports. Empty if it does not say.
  virtual std::string hardware() const { return {}; }
  /// Where its kernels' values, scratch and weights are, apart from the inputs that a shape rule reads. Null
  /// if they take and give host tensors.
  virtual std::shared_ptr<Device> memory() const { return nullptr; }

  /// The node carries its opset, and its edges their shapes, types and layouts. It may be one that Ferrule
  /// does not understand.
  virtual Support supports(const Node& node) const = 0;

  /// Whether it computes 16-bit floats in float32, so that values between its nodes are best left that wide.
  virtual bool computes_in_float32() const { return false; }

  /// Fuses and lays out the nodes of `context.provider`, subgraphs included, into nodes that it supports.
  virtual void optimize(Graph& /*graph*/, const PassContext& /*context*/) const {}

  virtual std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const = 0;
};

}  // namespace ferrule::detail
