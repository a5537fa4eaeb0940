// Compiling a model ahead of time, into a file that a `Session` opens like any other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/options.hpp"
#include "ferrule/value.hpp"

namespace ferrule {

enum class CompiledFormat : std::uint8_t {
  OptimizedOnnx,  ///< The simplified graph, as standard ONNX.
  EpContext,      ///< `com.microsoft::EPContext` nodes that hold the target's engine.
};

/// "optimized_onnx" or "ep_context".
std::string_view to_string(CompiledFormat format);

/// Apart from `inputs` and `pack_weights`, these mean what they do in `Options`.
struct CompileOptions {
  /// What the compiled model is checked with. Inputs that are not given are made up.
  NamedValues inputs{};
  std::int32_t intra_threads = 1;
  bool parallel_execution = false;
  std::int32_t inter_threads = 1;
  /// The compiled model has these sizes in place of the names.
  std::map<std::string, std::int64_t> dimension_overrides{};
  std::vector<std::filesystem::path> external_data_folders{};
  /// Their nodes are stored as they are, so a session of the compiled model needs them too.
  std::vector<CustomOperator> custom_operators{};
  CpuOptions cpu{};
  CudaOptions cuda{};
  TensorRtOptions tensorrt{};
  std::map<std::string, ProviderSettings> provider_options{};
  ProviderRegistry registry{};
  WebGpuOptions webgpu{};
  /// For the target "cpu": also writes the weights as its kernels read them, into a file that sessions map.
  bool pack_weights = false;

  /// With those of a session's options that `compile` has too.
  static CompileOptions from(const Options& options);
};

struct CompileReport {
  std::string provider;
  CompiledFormat format = CompiledFormat::OptimizedOnnx;
  /// The file beside the destination that holds the weights, if they do not fit in one ONNX file.
  std::optional<std::filesystem::path> external_data{};
  /// The file beside the destination that holds the packed weights, if they were asked for.
  std::optional<std::filesystem::path> packed_weights{};
};

/// Compiles `source` for one provider, which must run all of it. The result is loaded and run beside the
/// source, and becomes `destination` only if their outputs agree. It replaces no file, and after a failure
/// or a kill there is no destination.
CompileReport compile(const std::filesystem::path& source, const std::filesystem::path& destination,
                      const ProviderChoice& target, const CompileOptions& options = {});

}  // namespace ferrule
