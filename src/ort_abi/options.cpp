// The options of sessions and of runs.
#include <cstring>
#include <utility>

#include "ferrule/text.hpp"
#include "objects.hpp"

namespace ferrule::ort_abi {
namespace {

void add_config_entries(OrtApi& api) {
  implement(api.AddSessionConfigEntry,
            [](OrtSessionOptions& options, std::string_view key, std::string_view value) {
              options.settings.config[std::string(key)] = value;
            });
  implement(api.HasSessionConfigEntry, [](const OrtSessionOptions& options, std::string_view key, int& out) {
    out = options.settings.config.contains(std::string(key)) ? 1 : 0;
  });
  // Without a buffer, it only tells the size.
  implement(api.GetSessionConfigEntry,
            [](const OrtSessionOptions& options, std::string_view key, char* buffer, std::size_t& size) {
              const auto entry = options.settings.config.find(std::string(key));
              if (entry == options.settings.config.end())
                refuse("there is no session configuration entry '{}'", printable(key));
              const std::size_t room = std::exchange(size, entry->second.size() + 1);
              if (buffer == nullptr) return;
              if (room < size)
                refuse("the entry '{}' needs {} bytes, and the buffer has {}", printable(key), size, room);
              std::memcpy(buffer, entry->second.c_str(), size);
            });
}

void add_session_options(OrtApi& api) {
  implement(api.CreateSessionOptions, [](OrtSessionOptions*& out) { out = new OrtSessionOptions; });
  implement(api.CloneSessionOptions, [](const OrtSessionOptions& options, OrtSessionOptions*& out) {
    out = new OrtSessionOptions(options);
  });
  implement(api.SetIntraOpNumThreads,
            [](OrtSessionOptions& options, int count) { options.settings.intra_op_threads = count; });
  implement(api.SetInterOpNumThreads,
            [](OrtSessionOptions& options, int count) { options.settings.inter_op_threads = count; });
  implement(api.DisablePerSessionThreads,
            [](OrtSessionOptions& options) { options.has_own_threads = false; });
  implement(api.SetSessionExecutionMode, [](OrtSessionOptions& options, ExecutionMode mode) {
    options.settings.parallel_execution = mode == ORT_PARALLEL;
  });
  implement(api.SetSessionGraphOptimizationLevel,
            [](OrtSessionOptions& options, GraphOptimizationLevel level) {
              options.settings.optimize = level != ORT_DISABLE_ALL;
            });
  implement(api.SetOptimizedModelFilePath, [](OrtSessionOptions& options, std::string_view path) {
    options.settings.optimized_model_path = path;
  });
  implement(api.EnableProfiling, [](OrtSessionOptions& options, std::string_view prefix) {
    options.settings.profile_prefix = prefix;
  });
  implement(api.DisableProfiling,
            [](OrtSessionOptions& options) { options.settings.profile_prefix.reset(); });
  implement(api.AddFreeDimensionOverrideByName,
            [](OrtSessionOptions& options, std::string_view name, std::int64_t size) {
              options.settings.dimension_overrides[std::string(name)] = size;
            });
  accept(api.EnableMemPattern, api.DisableMemPattern, api.EnableCpuMemArena, api.DisableCpuMemArena,
         api.SetSessionLogId, api.SetSessionLogVerbosityLevel, api.SetSessionLogSeverityLevel,
         api.SetUserLoggingFunction, api.SetDeterministicCompute);
}

void add_run_options(OrtApi& api) {
  implement(api.CreateRunOptions, [](OrtRunOptions*& out) { out = new OrtRunOptions; });
  implement(api.RunOptionsSetTerminate, [](OrtRunOptions& options) {
    const std::lock_guard lock(options.mutex);
    options.cancellation.cancel();
  });
  implement(api.RunOptionsUnsetTerminate, [](OrtRunOptions& options) {
    const std::lock_guard lock(options.mutex);
    // Runs that are under way must stay within reach of the next termination.
    if (options.cancellation.is_cancelled()) options.cancellation = {};
  });
  implement(api.RunOptionsSetRunTag,
            [](OrtRunOptions& options, const char* tag) { options.tag = tag != nullptr ? tag : ""; });
  implement(api.RunOptionsGetRunTag,
            [](const OrtRunOptions& options, const char*& out) { out = options.tag.c_str(); });
  implement(api.RunOptionsSetRunLogSeverityLevel,
            [](OrtRunOptions& options, int level) { options.log_severity = level; });
  implement(api.RunOptionsGetRunLogSeverityLevel,
            [](const OrtRunOptions& options, int& out) { out = options.log_severity; });
  implement(api.RunOptionsSetRunLogVerbosityLevel,
            [](OrtRunOptions& options, int level) { options.log_verbosity = level; });
  implement(api.RunOptionsGetRunLogVerbosityLevel,
            [](const OrtRunOptions& options, int& out) { out = options.log_verbosity; });
  implement(api.AddRunConfigEntry, [](OrtRunOptions& options, std::string_view key, std::string_view value) {
    ort::check_run_config_entry(key, value);
    options.config[std::string(key)] = value;
  });
  api.GetRunConfigEntry = [](const OrtRunOptions* options, const char* key) noexcept -> const char* {
    const auto entry = options->config.find(key);
    return entry != options->config.end() ? entry->second.c_str() : nullptr;
  };
}

}  // namespace

void add_options(OrtApi& api) {
  add_session_options(api);
  add_config_entries(api);
  add_run_options(api);
  release_by_delete(api.ReleaseSessionOptions, api.ReleaseRunOptions);
}

}  // namespace ferrule::ort_abi
