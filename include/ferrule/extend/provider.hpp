// Providers of your own, for `ProviderRegistry::register_provider`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/extend/operator.hpp"
#include "ferrule/model_info.hpp"
#include "ferrule/registry.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

/// What the axes of an image mean: [N, C, H, W] as in ONNX, or [N, H, W, C].
enum class TensorLayout : std::uint8_t { Standard, ChannelsLast };

/// A node, as a provider is asked about it.
struct NodeInfo {
  std::string op_type{};
  /// Empty for the default one.
  std::string domain{};
  /// The version of the domain that the model imports.
  std::int64_t opset = 0;
  /// Sizes and ranks may be open. An omitted input or output has the type `Undefined`, and so may the
  /// outputs of an operator that Ferrule does not know.
  std::vector<ValueType> inputs{};
  /// For `candidates_for`, only their number counts, and none stands for one.
  std::vector<ValueType> outputs{};
  AttributeMap attributes{};
  /// Those of the first inputs. The others are `Standard`, as all are in a session.
  std::vector<TensorLayout> layouts{};
  std::string name{};
};

struct NodeCost {
  double compute_seconds = 0;
  double memory_seconds = 0;
  double launch_seconds = 0;
  std::uint64_t bytes_moved = 0;
};

/// A provider's answer about one node. `{}` accepts it.
struct NodeSupport {
  /// Set to decline the node.
  std::optional<std::string> decline_reason{};
  /// Absent if unknown.
  std::optional<NodeCost> cost{};
  /// The layouts that it would like for the first inputs. `candidates_for` reports them, and a session gives
  /// a `NodeKernel` the standard layout all the same.
  std::vector<TensorLayout> layouts{};
};

struct ProviderCandidate {
  ProviderId provider = 0;
  NodeSupport support{};
};

/// Memory that the host cannot read, and the queue of work that uses it. Copies and kernels may return before
/// their work is done, if it is done in order.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// At least one byte, aligned to 64. The memory may outlive this object, and any thread may release it,
  /// also while queued work uses it.
  virtual std::shared_ptr<std::byte> allocate(std::size_t size) = 0;

  /// It must have read the host's bytes when it returns.
  virtual void upload(const std::byte* host, std::byte* device, std::size_t size) = 0;
  virtual void download(const std::byte* device, std::byte* host, std::size_t size) = 0;
  /// Within the device.
  virtual void copy(const std::byte* from, std::byte* to, std::size_t size) = 0;

  /// Waits for the queue, and throws the errors of its work.
  virtual void synchronize() = 0;
};

/// Fills the outputs, which have their shapes and their memory. An omitted input or output is `Tensor()`. An
/// elementwise operator's output may share the memory of an input.
///
/// For an operator that Ferrule does not know, it assigns each output a new tensor that owns its memory.
using NodeKernel = std::function<void(std::span<const Tensor> inputs, std::span<Tensor> outputs)>;

/// Runs single nodes. Ferrule computes the shapes, plans the memory and moves the values.
///
/// An exception from its kernels, its memory or `create_kernel` is a failure of the provider, which under
/// `Auto` the session survives. For bad data, throw an `Error` with the code `InvalidArgument` instead.
class NodeProvider {
 public:
  virtual ~NodeProvider() = default;

  /// It is asked about nodes on tensors and without subgraphs. It must decline the standard operators whose
  /// output sizes depend on data, such as NonZero.
  virtual NodeSupport supports(const NodeInfo& node) const = 0;

  /// Called once for each node that the provider gets.
  virtual NodeKernel create_kernel(const NodeInfo& node) const = 0;

  /// Where its kernels' tensors are, apart from inputs that decide a shape, such as the target of a Reshape.
  /// It is asked once, and the session's callers then take turns. If it is null, kernels get host tensors,
  /// and several threads may call one at once.
  virtual std::shared_ptr<DeviceMemory> memory() const { return nullptr; }
};

}  // namespace ferrule
