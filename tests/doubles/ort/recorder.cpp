// A libonnxruntime that claims to have the providers of GPUs, and prints what it is told about them, as lines
// of three fields with tabs between them. The real library at RECORDER_LIBRARY does all else, with the plugin
// at RECORDER_PLUGIN in the place of each such provider. RECORDER_VERSION replaces the version.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdio>
#include <cstdlib>
#include <future>
#include <iterator>
#include <map>
#include <mutex>
#include <string>

#include "runtime/device.hpp"

namespace {

using Settings = std::map<std::string, std::string>;

const char* claimed_providers[] = {"TensorrtExecutionProvider", "CoreMLExecutionProvider",
                                   "DmlExecutionProvider", "MIGraphXExecutionProvider",
                                   "CPUExecutionProvider"};
const OrtApi* real = nullptr;
OrtEnv* environment = nullptr;

void record(const char* subject, const std::string& key, const std::string& value) {
  std::printf("%s\t%s\t%s\n", subject, key.c_str(), value.c_str());
  std::fflush(stdout);
}

void record_lock(const char* activity) {
  const auto state = [] {
    std::shared_mutex& mutex = ferrule::detail::capture_mutex();
    if (std::unique_lock(mutex, std::try_to_lock)) return "free";
    return std::shared_lock(mutex, std::try_to_lock) ? "shared" : "exclusive";
  };
  // A thread may not try a lock that it holds.
  record("capture_lock", activity, std::async(std::launch::async, state).get());
}

Settings settings_of(const char* const* keys, const char* const* values, std::size_t count) {
  Settings settings;
  for (std::size_t i = 0; i < count; ++i) settings[keys[i]] = values[i];
  return settings;
}

const OrtEpDevice* find_device(const std::string& provider) {
  const OrtEpDevice* const* devices = nullptr;
  std::size_t count = 0;
  if (real->GetEpDevices(environment, &devices, &count) != nullptr) std::abort();
  for (std::size_t i = 0; i < count; ++i) {
    if (real->EpDevice_EpName(devices[i]) == provider) return devices[i];
  }
  return nullptr;
}

OrtStatus* append(OrtSessionOptions* options, const char* provider, const Settings& settings) {
  for (const auto& [key, value] : settings) record(provider, key, value);
  if (find_device(provider) == nullptr) {
    if (OrtStatus* status =
            real->RegisterExecutionProviderLibrary(environment, provider, std::getenv("RECORDER_PLUGIN")))
      return status;
  }
  const OrtEpDevice* device = find_device(provider);
  return real->SessionOptionsAppendExecutionProvider_V2(options, environment, &device, 1, nullptr, nullptr,
                                                        0);
}

void stand_in_for_tensorrt(OrtApi& api) {
  api.CreateTensorRTProviderOptions = [](OrtTensorRTProviderOptionsV2** created) noexcept -> OrtStatus* {
    *created = reinterpret_cast<OrtTensorRTProviderOptionsV2*>(
        new Settings);  // NOLINT(bugprone-unhandled-exception-at-new)
    return nullptr;
  };
  api.UpdateTensorRTProviderOptions = [](OrtTensorRTProviderOptionsV2* tensorrt, const char* const* keys,
                                         const char* const* values,
                                         std::size_t count) noexcept -> OrtStatus* {
    *reinterpret_cast<Settings*>(tensorrt) = settings_of(keys, values, count);
    return nullptr;
  };
  api.ReleaseTensorRTProviderOptions = [](OrtTensorRTProviderOptionsV2* tensorrt) noexcept {
    delete reinterpret_cast<Settings*>(tensorrt);
  };
  api.SessionOptionsAppendExecutionProvider_TensorRT_V2 =
      [](OrtSessionOptions* options, const OrtTensorRTProviderOptionsV2* tensorrt) noexcept -> OrtStatus* {
    const Settings& settings = *reinterpret_cast<const Settings*>(tensorrt);
    const Settings general_names = {{"trt_dump_ep_context_model", "ep.context_enable"},
                                    {"trt_ep_context_embed_mode", "ep.context_embed_mode"},
                                    {"trt_ep_context_file_path", "ep.context_file_path"}};
    for (const auto& [own, general] : general_names) {
      if (!settings.contains(own)) continue;
      if (OrtStatus* status = real->AddSessionConfigEntry(options, general.c_str(), settings.at(own).c_str()))
        return status;
    }
    return append(options, "TensorrtExecutionProvider", settings);
  };
}

void record_sessions(OrtApi& api) {
  api.AddSessionConfigEntry = [](OrtSessionOptions* options, const char* key, const char* value) noexcept {
    record("session", key, value);
    return real->AddSessionConfigEntry(options, key, value);
  };
  api.SetIntraOpNumThreads = [](OrtSessionOptions* options, int count) noexcept {
    record("session", "intra_threads", std::to_string(count));
    return real->SetIntraOpNumThreads(options, count);
  };
  api.SetInterOpNumThreads = [](OrtSessionOptions* options, int count) noexcept {
    record("session", "inter_threads", std::to_string(count));
    return real->SetInterOpNumThreads(options, count);
  };
  api.SetSessionGraphOptimizationLevel = [](OrtSessionOptions* options,
                                            GraphOptimizationLevel level) noexcept {
    record("session", "optimize", level == ORT_DISABLE_ALL ? "no" : "yes");
    return real->SetSessionGraphOptimizationLevel(options, level);
  };
  api.DisableMemPattern = [](OrtSessionOptions* options) noexcept {
    record("session", "memory_pattern", "no");
    return real->DisableMemPattern(options);
  };
  api.CreateSessionFromArray = [](const OrtEnv* env, const void* model, std::size_t size,
                                  const OrtSessionOptions* options, OrtSession** created) noexcept {
    record("session", "model_bytes", std::to_string(size));
    record_lock("setup");
    return real->CreateSessionFromArray(env, model, size, options, created);
  };
  api.Run = [](OrtSession* session, auto... others) noexcept {
    record_lock("run");
    return real->Run(session, others...);
  };
  api.ReleaseSession = [](OrtSession* session) noexcept {
    if (session != nullptr) record_lock("teardown");
    real->ReleaseSession(session);
  };
}

OrtApi recording_api() {
  OrtApi api = *real;
  api.CreateEnvWithCustomLogger = [](OrtLoggingFunction log, void* state, OrtLoggingLevel level,
                                     const char* id, OrtEnv** created) noexcept {
    const char* telemetry = std::getenv("ORT_DISABLE_TELEMETRY");
    record("library", "ORT_DISABLE_TELEMETRY", telemetry != nullptr ? telemetry : "");
    // Even if the bridge has failed to, so that a test sends nothing.
    setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/1);
    OrtStatus* status = real->CreateEnvWithCustomLogger(log, state, level, id, created);
    environment = *created;
    return status;
  };
  api.DisableTelemetryEvents = [](const OrtEnv* env) noexcept {
    record("library", "telemetry", "no");
    return real->DisableTelemetryEvents(env);
  };
  api.GetAvailableProviders = [](char*** names, int* count) noexcept -> OrtStatus* {
    *names = const_cast<char**>(claimed_providers);
    *count = static_cast<int>(std::size(claimed_providers));
    return nullptr;
  };
  api.ReleaseAvailableProviders = [](char** /*names*/, int /*count*/) noexcept -> OrtStatus* {
    return nullptr;
  };
  api.SessionOptionsAppendExecutionProvider =
      [](OrtSessionOptions* options, const char* provider, const char* const* keys, const char* const* values,
         std::size_t count) noexcept { return append(options, provider, settings_of(keys, values, count)); };
  stand_in_for_tensorrt(api);
  record_sessions(api);
  return api;
}

const OrtApiBase& real_base() {
  static void* const library = dlopen(std::getenv("RECORDER_LIBRARY"), RTLD_NOW | RTLD_LOCAL);
  return *reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
}

const OrtApi* get_api(std::uint32_t version) noexcept {
  record("library", "api", std::to_string(version));
  real = real_base().GetApi(version);
  static const OrtApi api = recording_api();
  return &api;
}

const char* get_version() noexcept {
  const char* version = std::getenv("RECORDER_VERSION");
  return version != nullptr ? version : real_base().GetVersionString();
}

constexpr OrtApiBase kBase{get_api, get_version};

}  // namespace

extern "C" __attribute__((visibility("default"))) const OrtApiBase* OrtGetApiBase() noexcept {
  return &kBase;
}
