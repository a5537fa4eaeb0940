// Sessions from ONNX Runtime's settings. Both drop-in layers, `ferrule.ort` and libonnxruntime.so.1, are
// built on this, and docs/migrating.md says what each setting becomes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/error.hpp"
#include "ferrule/session.hpp"

namespace ferrule::ort {

/// The release of ONNX Runtime that Ferrule stands in for.
inline constexpr std::string_view kVersion = "1.32.0";

struct ProviderRequest {
  /// Such as "CUDAExecutionProvider". Case does not count, and "ExecutionProvider" may be left off.
  std::string name{};
  ProviderSettings options{};
};

/// The part of ONNX Runtime's session options that has a meaning here.
struct Settings {
  /// By priority. The CPU follows them.
  std::vector<ProviderRequest> providers{};
  /// Zero or less for every core.
  std::int32_t intra_op_threads = 0;
  std::int32_t inter_op_threads = 0;
  bool parallel_execution = false;
  bool optimize = true;
  /// Names that the model lacks have no effect, and a size of 0 leaves its dimension open.
  std::map<std::string, std::int64_t> dimension_overrides{};
  std::optional<std::string> profile_prefix{};
  /// Unless it is empty, the simplified model is written there as standard ONNX, in place of any file.
  std::filesystem::path optimized_model_path{};
  /// Session configuration entries.
  std::map<std::string, std::string> config{};
};

/// A provider that is unknown or does not start is left out with a warning. An option or entry that would
/// change what the session does, and is not supported, is an error that names it.
Session open(const std::filesystem::path& path, const Settings& settings);
Session open(std::span<const std::byte> model, const Settings& settings);

/// The same kind of error for a configuration entry of a run.
void check_run_config_entry(std::string_view key, std::string_view value);

/// The requests that the session has not lost, once each and under their full names, and then the CPU.
std::vector<ProviderRequest> providers_in_use(const Session& session,
                                              std::span<const ProviderRequest> requests);

/// The providers that `open` knows, by ONNX Runtime's names.
std::vector<std::string> all_providers();
/// Those that Ferrule's default selection would use on this machine.
std::vector<std::string> available_providers();

/// Loads a plugin for the rest of the process. A request may then give `name`, or that of the plugin's
/// provider.
void register_provider_library(const std::string& name, const std::filesystem::path& path);

/// The numbers are those of `OrtErrorCode`.
enum class Status : std::uint8_t {
  Fail = 1,
  InvalidArgument = 2,
  NoSuchFile = 3,
  InvalidProtobuf = 7,
  NotImplemented = 9,
  InvalidGraph = 10,
  EpFail = 11,
};

/// What ONNX Runtime reports for the same cause. It is most exact for the very object that `open` threw.
Status status_of(const Error& error);

}  // namespace ferrule::ort
