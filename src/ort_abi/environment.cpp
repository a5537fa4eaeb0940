// The environment. Ferrule has no log and no telemetry, so all that it holds is two thread counts.
#include "ferrule/version.hpp"
#include "objects.hpp"

namespace ferrule::ort_abi {

void add_environment(OrtApi& api) {
  implement(api.CreateEnv, [](OrtLoggingLevel, const char*, OrtEnv*& out) { out = new OrtEnv; });
  implement(api.CreateEnvWithCustomLogger,
            [](OrtLoggingFunction, void*, OrtLoggingLevel, const char*, OrtEnv*& out) { out = new OrtEnv; });
  implement(api.CreateEnvWithGlobalThreadPools,
            [](OrtLoggingLevel, const char*, const OrtThreadingOptions& threading, OrtEnv*& out) {
              out = new OrtEnv{threading};
            });
  implement(api.CreateEnvWithCustomLoggerAndGlobalThreadPools,
            [](OrtLoggingFunction, void*, OrtLoggingLevel, const char*, const OrtThreadingOptions& threading,
               OrtEnv*& out) { out = new OrtEnv{threading}; });
  implement(api.CreateEnvWithOptions, [](const OrtEnvCreationOptions& options, OrtEnv*& out) {
    out =
        new OrtEnv{options.threading_options != nullptr ? *options.threading_options : OrtThreadingOptions()};
  });
  accept(api.EnableTelemetryEvents, api.DisableTelemetryEvents, api.SetLanguageProjection,
         api.UpdateEnvWithCustomLogLevel);

  implement(api.CreateThreadingOptions, [](OrtThreadingOptions*& out) { out = new OrtThreadingOptions; });
  implement(api.SetGlobalIntraOpNumThreads,
            [](OrtThreadingOptions& options, int count) { options.intra_op_threads = count; });
  implement(api.SetGlobalInterOpNumThreads,
            [](OrtThreadingOptions& options, int count) { options.inter_op_threads = count; });
  accept(api.SetGlobalSpinControl, api.SetGlobalDenormalAsZero, api.SetGlobalIntraOpThreadAffinity);
  release_by_delete(api.ReleaseEnv, api.ReleaseThreadingOptions);

  api.GetBuildInfoString = []() noexcept {
    static const auto kText = [] {
      std::array<char, 64> text{};
      // Not `format_to_n`, whose name in a fmt that GCC has built is not the one that Clang asks for.
      fmt::format("Ferrule {} as ONNX Runtime {}", version(), ort::kVersion)
          .copy(text.data(), text.size() - 1);
      return text;
    }();
    return kText.data();
  };
}

}  // namespace ferrule::ort_abi
