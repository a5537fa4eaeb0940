// What only Ferrule's library does: its table, and the providers behind ONNX Runtime's names.
#include <dlfcn.h>

#include <set>
#include <string_view>

#include "fixture.hpp"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Table = OrtTest;
using Providers = OrtTest;

// What the C API had at version 29.
constexpr std::size_t kKnownSlots = 425;

/// Calls a function that returns a status with zeros, which one that is implemented refuses or has no use
/// for.
template <typename Result, typename... Parameters>
Ort::Status call_with_zeros(Result (*slot)(Parameters...)) {
  if constexpr (std::is_same_v<Result, OrtStatus*>) return Ort::Status(slot(Parameters{}...));
  return Ort::Status(nullptr);
}

TEST_F(Table, HasNoNullSlotAndNamesWhatItLacks) {
  const OrtApi& api = Ort::GetApi();
  std::set<std::string> lacking;
  std::size_t slots = 0;
  const auto visit = [&](const std::string& name, auto slot) {
    ++slots;
    ASSERT_NE(slot, nullptr) << name;
    const Ort::Status status = call_with_zeros(slot);
    if (status.IsOK() || status.GetErrorCode() != ORT_NOT_IMPLEMENTED) return;
    EXPECT_EQ(status.GetErrorMessage(), "Ferrule does not implement " + name);
    lacking.insert(name);
  };
#define FERRULE_ORT_SLOT(name) visit(#name, api.name);
#include "ort_slots.inc"
#undef FERRULE_ORT_SLOT
  EXPECT_EQ(slots, sizeof(OrtApi) / sizeof(void*));
  EXPECT_THAT(lacking, testing::IsSupersetOf(
                           {"CreateCustomOpDomain", "AddInitializer", "CreateSparseTensorAsOrtValue"}));
  EXPECT_FALSE(lacking.contains("Run"));
}

TEST_F(Table, IsPaddedForLaterReleases) {
  const auto* slots = reinterpret_cast<OrtStatus* (*const*)()>(OrtGetApiBase()->GetApi(29));
  for (std::size_t slot = sizeof(OrtApi) / sizeof(void*); slot < kKnownSlots + 100; ++slot) {
    ASSERT_NE(slots[slot], nullptr);
    const Ort::Status status(slots[slot]());
    constexpr std::size_t kGetExperimentalFunction = 422;
    ASSERT_EQ(status.IsOK(), slot == kGetExperimentalFunction);
    if (status.IsOK()) continue;
    EXPECT_EQ(status.GetErrorCode(), ORT_NOT_IMPLEMENTED);
    EXPECT_THAT(status.GetErrorMessage(), HasSubstr(std::to_string(slot)));
  }
}

TEST_F(Table, ReleasesNullAndHasNoOtherTables) {
  const OrtApi& api = Ort::GetApi();
  const auto release = [](std::string_view name, auto slot) {
    if constexpr (std::is_invocable_v<decltype(slot), std::nullptr_t>) {
      if constexpr (std::is_void_v<decltype(slot(nullptr))>) {
        if (name.starts_with("Release")) slot(nullptr);
      }
    }
  };
#define FERRULE_ORT_SLOT(name) release(#name, api.name);
#include "ort_slots.inc"
#undef FERRULE_ORT_SLOT
  EXPECT_EQ(api.GetEpApi(), nullptr);
  EXPECT_EQ(api.GetTrainingApi(ORT_API_VERSION), nullptr);
  EXPECT_THAT([&] { Ort::Session(env, "\x14\0\0\0ORTM\0\0\0\0", 12, options); },
              fails_with(ORT_INVALID_PROTOBUF, ".ort"));
}

TEST_F(Providers, CodeThatAsksForAnAbsentGpuRunsWithAWarning) {
  const auto append = reinterpret_cast<OrtStatus* (*)(OrtSessionOptions*, int)>(
      dlsym(RTLD_DEFAULT, "OrtSessionOptionsAppendExecutionProvider_Tensorrt"));
  Ort::ThrowOnError(append(options, 0));
  options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions());
  testing::internal::CaptureStderr();
  Ort::Session session = open("neg");
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      testing::AllOf(HasSubstr("TensorRT provider cannot start"), HasSubstr("CUDA provider cannot start")));
  EXPECT_THAT(elements(run(session, view(x, {2}))), ElementsAre(-1, -2));
}

TEST_F(Providers, AnOptionThatIsNotSupportedIsNamed) {
  Ort::TensorRTProviderOptions tensorrt;
  tensorrt.Update({{"trt_int8_enable", "1"}});
  EXPECT_EQ(tensorrt.GetTensorRTProviderOptionsAsString(), "trt_int8_enable=1");
  options.AppendExecutionProvider_TensorRT_V2(*tensorrt);
  EXPECT_THAT([&] { open("neg"); }, fails_with(ORT_NOT_IMPLEMENTED, "trt_int8_enable"));
}

TEST_F(Providers, APluginRunsOnTheRealLibraryInTheSameProcess) {
  env.RegisterExecutionProviderLibrary("toy", "./plugin.so");
  options.AppendExecutionProvider("toy").AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session = open("taken");
  Floats values = {1, 2, 3, 4, 5, 6};
  const Ort::Value inputs[] = {view(values, {2, 3}), view(values, {2, 3})};
  const char* names[] = {"a", "b", "y"};
  EXPECT_THAT(elements(session.Run(Ort::RunOptions(), names, inputs, 2, names + 2, 1)[0]),
              ElementsAre(-2, -4, -6, -8, -10, -12));
}

TEST_F(Providers, TensorsStayOnAStandInForAGpu) {
  void* library = dlopen("./cuda_double.so", RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto install = reinterpret_cast<void (*)(bool)>(dlsym(library, "cuda_double_install"));
  install(true);
  options.AppendExecutionProvider_CUDA_V2(*Ort::CUDAProviderOptions());
  Ort::Session session = open("neg");
  const Ort::MemoryInfo gpu("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  Ort::Allocator on_gpu(session, gpu);
  const Sizes shape = {2};
  std::vector<Ort::Value> host;
  std::vector<Ort::Value> device;
  host.push_back(view(x, shape));
  device.push_back(Ort::Value::CreateTensor<float>(on_gpu, shape.data(), 1));
  Ort::ThrowOnError(env.CopyTensors(host, device, nullptr));

  Ort::IoBinding binding(session);
  binding.BindInput("x", device[0]);
  binding.BindOutput("y", gpu);
  session.Run(Ort::RunOptions(), binding);
  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  EXPECT_EQ(outputs[0].GetTensorMemoryInfo().GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  Ort::ThrowOnError(env.CopyTensors(outputs, host, nullptr));
  EXPECT_THAT(x, ElementsAre(-1, -2, 3, 4));
  install(false);
}

}  // namespace
