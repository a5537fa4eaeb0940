// Which of ONNX Runtime's providers a choice means, and how its sessions are set up.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "ferrule/options.hpp"
#include "providers/ort/library.hpp"

namespace ferrule::detail::ort {

inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";
inline constexpr std::string_view kTensorRtProvider = "TensorrtExecutionProvider";

/// The default is ONNX Runtime's CPU, with one thread and no optimizer.
struct Target {
  std::string name = "onnxruntime";
  std::string display_name = "ONNX Runtime";
  /// As ONNX Runtime spells it.
  std::string provider{kCpuProvider};
  DeviceId device{};
  /// The provider's options. The CPU has none, and takes the session's configuration entries instead.
  ProviderSettings settings{};
  /// Absent for a provider that is built into the library.
  std::optional<Ort::ConstEpDevice> plugin_device{};

  std::int32_t intra_threads = 1;
  /// More than one lets the CPU run independent nodes at once.
  std::int32_t inter_threads = 1;
  bool optimize = false;

  bool is_cpu() const { return provider == kCpuProvider; }
  bool is_tensorrt() const { return provider == kTensorRtProvider; }
};

/// Checks the options and finds the provider. If that is not installed, the error's code is `NotFound`.
Target find_target(const ProviderChoice& choice, const Options& options);

/// How to get a provider that Ferrule has a name for; empty for any other.
std::string_view advice_for(const ProviderChoice& choice);

/// What differs between the sessions of one target.
struct Build {
  /// Whether it is an error if ONNX Runtime would run a node on its CPU instead.
  bool refuse_cpu = false;
  /// Where the model is written with its engines embedded, if the provider can do that.
  std::optional<std::filesystem::path> engine_file{};
};

/// Throws `Ort::Exception`.
Ort::SessionOptions session_options(const Target& target, const Build& build);

}  // namespace ferrule::detail::ort
