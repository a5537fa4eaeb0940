// What Ferrule says about a model and about how it runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/device.hpp"
#include "ferrule/model_info.hpp"
#include "ferrule/options.hpp"

namespace ferrule {

/// Where one node of the simplified graph runs.
struct NodePlacement {
  std::string node;
  std::string op_type;
  std::string provider;
  /// The providers that were asked first, and why each declined.
  std::map<std::string, std::string> declined;
};

/// A provider that was selected and then lost.
struct FallbackEvent {
  std::string provider;
  std::string error;
};

/// Whether a provider can start on this machine.
struct ProviderStatus {
  std::string name;
  /// The device that it runs on, or would.
  DeviceId device{};
  bool available = false;
  /// What it lacks, and how to get that. Empty if it is available.
  std::string reason{};
  /// What it computes with, such as the name of a WebGPU adapter. Empty if it does not say.
  std::string hardware{};
};

/// What `ByCost` placed a session's nodes by.
struct CostEstimate {
  bool in_use = false;
  /// Why not.
  std::string reason{};
  /// Of a run as it was placed, and of one on the CPU alone, if that accepts every node.
  double seconds = 0;
  std::optional<double> cpu_seconds{};
  /// By provider, whether given or measured.
  std::map<std::string, Rates> rates{};
  /// The open dimensions of the inputs that counted as 1.
  std::vector<std::string> open_dimensions{};
};

/// Whether a session replays its runs from a CUDA graph.
struct CudaGraphStatus {
  bool in_use = false;
  /// Why not.
  std::string reason{};
};

/// Whether a session maps the weights that `compile` packed.
struct PackedWeightsStatus {
  bool in_use = false;
  /// Why not.
  std::string reason{};
};

/// A value that a step reads.
struct StepInput {
  std::string name;
  std::string type;
  /// The index of the step that computes it; absent for an input of the model or of a branch.
  std::optional<std::size_t> step;
};

/// One step of the program that a session runs, after fusion.
struct StepInfo {
  std::string name;
  std::string op_type;
  /// The implementation that was chosen, such as "conv.winograd4+relu". A step that only gives its input
  /// another shape is "view".
  std::string kernel;
  std::string provider;
  DeviceId device;
  /// The model's nodes whose work this step does. Empty for a step that Ferrule added.
  std::vector<std::string> nodes;
  /// The types of its outputs, as far as they are known before a run.
  std::vector<std::string> outputs;
  /// The step only computes from shapes, so it runs when they change and not in every run.
  bool shape_only = false;
  /// For a step inside a branch, the index of the step that owns the branch.
  std::optional<std::size_t> parent;
  /// What it reads, apart from constants.
  std::vector<StepInput> inputs{};
  /// The outputs of the model, or of its branch, that it computes.
  std::vector<std::string> graph_outputs{};
};

struct ModelSummary {
  ModelInfo info;
  /// Operator to count, subgraphs included. Outside the default domain, names are "domain::Type".
  std::map<std::string, std::size_t> operators;
  std::uint64_t weight_elements = 0;
  std::uint64_t weight_bytes = 0;
  /// Twice the multiply-adds of the main graph's matrix products and convolutions, with the dimensions in
  /// `open_dimensions` taken as 1. Absent if that leaves a size unknown or invalid.
  std::optional<double> flops;
  std::vector<std::string> open_dimensions;
  /// Why a session with these options would refuse the model; absent if it can run.
  std::optional<std::string> refusal;
};

struct OperatorInfo {
  /// The default domain is "ai.onnx".
  std::string domain;
  std::string type;
  /// The earliest version of the domain in which it runs.
  std::int64_t since = 1;
  /// The CPU has a kernel for it, for some types at least.
  bool has_kernel = false;
  /// It can be written in terms of other operators, which happens where no provider has a kernel.
  bool has_expansion = false;
};

/// The built-in operators, by domain and type.
std::vector<OperatorInfo> operators();

/// Tries to start each provider of `options.registry`, and each `Custom` one that the options select. It
/// prints nothing.
std::vector<ProviderStatus> providers(const Options& options = {});

/// Starts a provider with its part of `options`, and times a few small graphs on it. It is an error if it
/// cannot start, or declines float32 MatMul or Add.
Rates measure_rates(const ProviderChoice& provider, const Options& options = {});

/// Whether a GPU provider of this build has a kernel for the standard operator, for some types at least. It
/// needs no GPU.
bool is_gpu_capable(std::string_view op_type);

/// The name of the provider that a policy gives a node, if the GPU providers are selected before the CPU and
/// accept all that they have kernels for. An unknown size counts as large. `ByCost` needs a whole graph, and
/// answers as `ByPriority` here.
std::string decide_placement(std::string_view op_type, std::optional<std::uint64_t> output_bytes,
                             const PlacementPolicy& policy);

/// Describes a model, also one that cannot run here. It is an error if the file cannot be read as a model.
ModelSummary inspect(const std::filesystem::path& path, const Options& options = {});

}  // namespace ferrule
