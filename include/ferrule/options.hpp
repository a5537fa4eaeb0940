#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/device.hpp"
#include "ferrule/extend/operator.hpp"
#include "ferrule/registry.hpp"

namespace ferrule {

/// Names a provider, in any case.
struct ProviderChoice {
  ProviderChoice(std::string provider) : name(std::move(provider)) {}
  ProviderChoice(const char* provider) : name(provider) {}
  ProviderChoice(Custom provider) : name(provider.name), custom(std::move(provider)) {}

  std::string name;
  std::optional<Custom> custom;
};

/// Runs everything on one provider. It is an error if that cannot start, declines a node or fails in a run.
/// Nodes that only compute shapes run on the host, and do not count.
struct Require {
  explicit Require(ProviderChoice choice) : provider(std::move(choice)) {}

  ProviderChoice provider;
};

/// Gives each node to the first of these providers that accepts it. One that cannot start or build, or fails
/// in a run, is left out from then on, with a warning and an entry in `Session::fallback_events`.
struct Auto {
  Auto(std::initializer_list<ProviderChoice> choices) : providers(choices) {}
  explicit Auto(std::vector<ProviderChoice> choices) : providers(std::move(choices)) {}

  std::vector<ProviderChoice> providers;
  /// Set by `default_providers`. While the list is unchanged, it stands for the order of `Options::registry`,
  /// and a provider that is not installed is lost without a warning.
  bool is_default = false;
};

using ProviderSelection = std::variant<Require, Auto>;

/// The selection of a session whose options name none: Core ML and the CPU on macOS, and elsewhere TensorRT,
/// CUDA and the CPU.
ProviderSelection default_providers();

/// A node goes to the first provider that accepts it.
struct ByPriority {};
/// Every node runs on the CPU.
struct CpuOnly {};
/// A node goes to a GPU that accepts it if its output is at least this large, or of unknown size, and
/// otherwise to the CPU.
struct BySize {
  std::uint64_t gpu_threshold_bytes = 65536;
};
/// The listed operators go to their providers, which must accept them, and the others to the CPU.
struct Manual {
  std::map<std::string, std::string> providers{};
};

/// How fast a provider works, as `measure_rates` finds it. The rates are positive, and no time is negative.
struct Rates {
  /// In matrix products and convolutions.
  double flops_per_second = 0;
  /// What a node reads and writes.
  double bytes_per_second = 0;
  /// What a node takes however small it is.
  double launch_seconds = 0;
  /// Between the host and the provider. Infinite if nothing is copied.
  double transfer_bytes_per_second = std::numeric_limits<double>::infinity();
  /// What a transfer takes however small it is.
  double transfer_seconds = 0;
};

/// Shares the nodes between the CPU and the best other provider for the least estimated time, transfers
/// included. Without rates it is `ByPriority`, and `Session::cost_estimate` says so.
struct ByCost {
  /// By provider.
  std::map<std::string, Rates> rates{};
  /// Measures the rates that are not given, once in a process.
  bool measure = true;
  /// The sizes that named dimensions of the inputs typically have. Other open sizes count as 1.
  std::map<std::string, std::int64_t> typical_sizes{};
};

/// How nodes are shared among the selected providers.
using PlacementPolicy = std::variant<ByPriority, CpuOnly, BySize, Manual, ByCost>;

struct CpuOptions {
  /// The widest instruction set that kernels may use: "best", "amx", "avx512", "avx2", "neon" or "portable".
  std::string max_isa = "best";
  /// "bf16" lets products with constant matrices round their operands to bfloat16. Sums stay float32.
  std::string precision = "f32";
};

struct CudaOptions {
  std::int32_t device_id = 0;
  /// Lets float32 products and convolutions round their inputs to 10 bits of fraction, for the tensor cores.
  bool tf32 = true;
  /// Lets runs be replayed from a CUDA graph; `Session::cuda_graph` says whether they are.
  bool cuda_graph = true;
};

struct TensorRtOptions {
  std::int32_t device_id = 0;
  /// The inner precision only: inputs and outputs keep their types.
  bool fp16 = false;
  /// NVIDIA_TF32_OVERRIDE must be unset for true, and 0 for false.
  bool tf32 = true;
  bool cuda_graph = true;
  std::int64_t workspace_bytes = std::int64_t{4} << 30U;
  /// From 0 to 5.
  std::int32_t builder_optimization_level = 3;
  /// -1 lets TensorRT choose.
  std::int32_t auxiliary_streams = -1;
  bool sparsity = true;
  /// Such as "images:1x3x640x640,mask:1x640"; all three or none.
  std::optional<std::string> min_shapes{};
  std::optional<std::string> opt_shapes{};
  std::optional<std::string> max_shapes{};
};

struct WebGpuOptions {
  /// The adapter. Discrete GPUs are numbered first, then integrated ones, and software ones last.
  std::int32_t device_id = 0;
  /// Lets the adapter be one that runs on the CPU, such as Mesa's lavapipe.
  bool allow_software = false;
};

struct Options {
  ProviderSelection providers = default_providers();
  /// Threads inside an operator; 0 picks by the process's affinity and cgroup quota.
  std::int32_t intra_threads = 1;
  /// Fixes named dimensions of the inputs to positive sizes, which enables `Session::prepare`.
  std::map<std::string, std::int64_t> dimension_overrides{};
  /// False runs the graph as written.
  bool optimize = true;
  /// Records every run until `Session::end_profiling`, which writes a file whose path starts with this.
  std::optional<std::string> profiling{};
  /// Folders that external data may lie in, besides the model's own. A model given as bytes has no folder,
  /// and its external data is looked for in these, in order.
  std::vector<std::filesystem::path> external_data_folders{};
  CpuOptions cpu{};
  /// Your own operators, which run on the CPU. One with the name of a built-in operator takes its place.
  std::vector<CustomOperator> custom_operators{};
  PlacementPolicy placement = ByPriority{};
  /// Lets independent nodes run at once, on `inter_threads` threads; 0 picks as for `intra_threads`.
  bool parallel_execution = false;
  std::int32_t inter_threads = 1;
  /// A provider's options neither select it nor are checked until it starts.
  CudaOptions cuda{};
  TensorRtOptions tensorrt{};
  /// By provider, for those that have no struct of their own.
  std::map<std::string, ProviderSettings> provider_options{};
  /// What the names in `providers` mean.
  ProviderRegistry registry{};
  WebGpuOptions webgpu{};
  /// The most bytes that the tensors of one run may take at once, apart from its inputs and the weights. A
  /// run that needs more is an `OutOfMemory` error.
  std::optional<std::uint64_t> memory_limit{};

  /// `Require("cpu")`, with all else at its default.
  static Options cpu_only() { return {.providers = Require{"cpu"}}; }
};

/// Stops runs from another thread. Copies share their state, and once cancelled they stay so.
class Cancellation {
 public:
  void cancel() const { flag_->store(true, std::memory_order_relaxed); }
  bool is_cancelled() const { return flag_->load(std::memory_order_relaxed); }

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

/// One execution of one step.
struct StepEvent {
  /// An index into `Session::steps`, which a fallback replaces.
  std::size_t step = 0;
  std::chrono::steady_clock::time_point start{};
  std::chrono::steady_clock::duration duration{};
  /// Twice the multiply-adds in the definition of its matrix products and convolutions.
  double flops = 0;
  /// What a transfer between devices copied.
  std::size_t bytes = 0;
  /// Which of the run's threads did it: 0 is the caller's, and others exist only with `parallel_execution`.
  std::size_t thread = 0;
};

struct RunOptions {
  /// The outputs that `Session::run` returns, in this order; empty for all, in the model's order.
  std::vector<std::string> outputs{};
  /// This and the deadline are checked before every step.
  std::optional<Cancellation> cancellation{};
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  /// Called on the running thread after each step that computes something.
  std::function<void(const StepEvent&)> on_step{};
  /// Where `Session::run` leaves the tensors that it returns: the host, or a device that the session runs on.
  DeviceId output_device{};
  /// Called between steps on the calling thread, about ten times a second. What it throws ends the run.
  std::function<void()> poll{};
};

}  // namespace ferrule
