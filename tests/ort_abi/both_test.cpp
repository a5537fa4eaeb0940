// What ONNX Runtime and Ferrule's library must both do.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>

#include "fixture.hpp"

namespace {

using testing::ElementsAre;
using testing::MatchesRegex;
using testing::StrEq;
using Both = OrtTest;

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, std::size_t size) {
      ++static_cast<CountingAllocator*>(self)->live;
      return std::malloc(size);
    };
    Free = [](OrtAllocator* self, void* block) {
      --static_cast<CountingAllocator*>(self)->live;
      std::free(block);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->info;
    };
  }

  Ort::MemoryInfo info = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int live = 0;
};

TEST_F(Both, DescribeThemselves) {
  EXPECT_THAT(Ort::GetVersionString(), MatchesRegex("1\\.[0-9]+\\.[0-9]+"));
  EXPECT_EQ(Ort::GetAvailableProviders().back(), "CPUExecutionProvider");
  for (const std::uint32_t version : {1, 24, 27, 29}) EXPECT_NE(OrtGetApiBase()->GetApi(version), nullptr);
  EXPECT_EQ(OrtGetApiBase()->GetApi(1000), nullptr);
  EXPECT_EQ(memory.GetAllocatorName(), "Cpu");
  EXPECT_EQ(memory.GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
}

TEST_F(Both, DescribeAModel) {
  const Ort::Session session = open("scale");
  EXPECT_THAT(session.GetInputNames(), ElementsAre("x"));
  EXPECT_THAT(session.GetOutputNames(), ElementsAre("y", "size"));
  // The header's `GetOverridableInitializerNames` does not free the names.
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, allocator).get(), "w");
  const Ort::TypeInfo type = session.GetInputTypeInfo(0);
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  EXPECT_EQ(type.GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_EQ(tensor.GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_THAT(tensor.GetShape(), ElementsAre(-1, 2));
  EXPECT_THAT(tensor.GetSymbolicDimensions(), ElementsAre(StrEq("batch"), StrEq("")));
  EXPECT_THROW(session.GetInputTypeInfo(1), Ort::Exception);

  const Ort::ModelMetadata metadata = session.GetModelMetadata();
  EXPECT_STREQ(metadata.GetProducerNameAllocated(allocator).get(), "maker");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(allocator).get(), "g");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_STREQ(metadata.GetCustomMetadataMapKeysAllocated(allocator).at(0).get(), "rate");
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("rate", allocator).get(), "16000");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("absent", allocator), nullptr);
}

TEST_F(Both, UseTheCallersAllocator) {
  CountingAllocator mine;
  {
    const Ort::AllocatedStringPtr name = open("scale").GetInputNameAllocated(0, &mine);
    const Sizes shape = {2, 3};
    Ort::Value tensor = Ort::Value::CreateTensor<float>(&mine, shape.data(), shape.size());
    EXPECT_EQ(mine.live, 2);
    EXPECT_EQ(&tensor.At<float>({1, 1}), tensor.GetTensorData<float>() + 4);
    EXPECT_EQ(tensor.GetTensorSizeInBytes(), 24);
  }
  EXPECT_EQ(mine.live, 0);
}

TEST_F(Both, RunAModelFromBytesWithOptions) {
  options.SetIntraOpNumThreads(2)
      .SetExecutionMode(ORT_PARALLEL)
      .DisableCpuMemArena()
      .AddConfigEntry("mine", "value");
  options.AddFreeDimensionOverrideByName("batch", 2);
  EXPECT_EQ(options.Clone().GetConfigEntry("mine"), "value");
  std::ifstream file("scale.onnx", std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  Ort::Session session(env, bytes.data(), bytes.size(), options);
  EXPECT_THAT(session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(2, 2));
  const Ort::Value y = run(session, view(x, {2, 2}));
  session = Ort::Session(nullptr);
  EXPECT_THAT(elements(y), ElementsAre(2, 6, 6, 12));
  EXPECT_EQ(y.GetTensorMemoryInfo().GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
}

TEST_F(Both, FillTheCallersOutputsAndMakeTheRest) {
  Ort::Session session = open("scale");
  const Ort::Value input = view(x, {2, 2});
  const char* input_name = "x";
  const char* names[] = {"y", "size"};
  for (const std::size_t count : {1, 2}) {
    Floats y(4);
    Ort::Value outputs[] = {view(y, {2, 2}), Ort::Value(nullptr)};
    session.Run(Ort::RunOptions(nullptr), &input_name, &input, 1, names, outputs, count);
    EXPECT_THAT(y, ElementsAre(2, 6, 6, 12));
    if (count == 2) {
      EXPECT_THAT(elements<std::int64_t>(outputs[1]), ElementsAre(2, 2));
    }
  }
}

TEST_F(Both, ReportErrorsAsStatuses) {
  EXPECT_THAT([&] { open("absent"); }, fails_with(ORT_NO_SUCHFILE));
  EXPECT_THAT([&] { Ort::Session(env, "no model", 8, options); }, fails_with(ORT_INVALID_PROTOBUF));
  Ort::Session session = open("scale");
  EXPECT_THAT([&] { run(session, view(x, {4})); }, fails_with(ORT_INVALID_ARGUMENT));
  EXPECT_THAT([&] { run(session, view(x, {2, 2}), "z"); }, fails_with(ORT_INVALID_ARGUMENT));
  EXPECT_THAT([&] { view(x, {5}); }, fails_with(ORT_INVALID_ARGUMENT));
  EXPECT_THROW(view(x, {-1}), Ort::Exception);

  Ort::RunOptions how;
  EXPECT_THAT([&] { run(session, view(x, {2, 2}), "y", how.SetTerminate()); }, fails_with(ORT_FAIL));
  EXPECT_EQ(elements(run(session, view(x, {2, 2}), "y", how.UnsetTerminate())).size(), 4);
}

TEST_F(Both, PassStrings) {
  Ort::Session session = open("strings");
  const Sizes shape = {2};
  Ort::Value input =
      Ort::Value::CreateTensor(allocator, shape.data(), 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  const char* texts[] = {"", "old"};
  input.FillStringTensor(texts, 2);
  input.FillStringTensorElement("ab", 1);
  *input.GetResizedStringTensorElementBuffer(0, 1) = 'c';
  const Ort::Value y = run(session, input);
  EXPECT_EQ(y.GetStringTensorElement(3), "ab");
  std::string all(y.GetStringTensorDataLength(), ' ');
  std::vector<std::size_t> offsets(4);
  y.GetStringTensorContent(all.data(), all.size(), offsets.data(), offsets.size());
  EXPECT_EQ(all, "cabcab");
  EXPECT_THAT(offsets, ElementsAre(0, 1, 3, 4));
  EXPECT_THROW(y.GetStringTensorContent(all.data(), 5, offsets.data(), 4), Ort::Exception);
  EXPECT_THROW(y.GetStringTensorElement(4), Ort::Exception);
}

TEST_F(Both, PassSequences) {
  Ort::Session session = open("sequence");
  std::vector<Ort::Value> items;
  items.push_back(view(x, {4}));
  items.push_back(view(x, {1}));
  const Ort::Value y = run(session, Ort::Value::CreateSequence(items));
  EXPECT_FALSE(y.IsTensor());
  ASSERT_EQ(y.GetCount(), 1);
  EXPECT_EQ(elements(y.GetValue(0, allocator)), x);
  EXPECT_EQ(y.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType().GetONNXType(), ONNX_TYPE_TENSOR);
}

TEST_F(Both, PassMapsInTheOrderOfTheirKeys) {
  Ort::Session zip = open("zip_map");
  const Ort::TypeInfo item = zip.GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(item.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  EXPECT_EQ(item.GetMapTypeInfo().GetMapValueType().GetONNXType(), ONNX_TYPE_TENSOR);
  const Ort::Value second = run(zip, view(x, {2, 2})).GetValue(1, allocator);
  EXPECT_EQ(second.GetCount(), 2);
  EXPECT_EQ(second.GetValue(0, allocator).GetStringTensorElement(0), "a");
  EXPECT_THAT(elements(second.GetValue(1, allocator)), ElementsAre(4, 3));

  Ort::Session vectorize = open("map");
  Sizes keys = {7, 5};
  EXPECT_THAT(elements(run(vectorize, Ort::Value::CreateMap(view(keys, {2}), view(x, {2})))),
              ElementsAre(2, 0, 1));
}

TEST_F(Both, ShowAnOptionalAsItsContent) {
  Ort::Session session = open("optional");
  EXPECT_EQ(session.GetInputTypeInfo(0).GetOptionalTypeInfo().GetOptionalElementType().GetONNXType(),
            ONNX_TYPE_TENSOR);
  EXPECT_THAT(elements(run(session, view(x, {2}))), ElementsAre(1, 2));
  const char* names[] = {"has", "y"};
  const auto outputs = session.Run(Ort::RunOptions(), nullptr, nullptr, 0, names, 2);
  EXPECT_FALSE(*outputs[0].GetTensorData<bool>());
  EXPECT_FALSE(outputs[1].HasValue());
}

TEST_F(Both, RunWithABinding) {
  Ort::Session session = open("scale");
  Ort::IoBinding binding(session);
  Floats y(4);
  binding.BindInput("x", view(x, {2, 2}));
  binding.BindOutput("y", view(y, {2, 2}));
  session.Run(Ort::RunOptions(), binding);
  EXPECT_THAT(y, ElementsAre(2, 6, 6, 12));
  x[0] = 0;
  binding.BindOutput("size", memory);
  session.Run(Ort::RunOptions(), binding);
  binding.SynchronizeOutputs();
  EXPECT_THAT(binding.GetOutputNames(), ElementsAre("y", "size"));
  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  EXPECT_THAT(elements(outputs[0]), ElementsAre(0, 6, 6, 12));
  EXPECT_THAT(elements<std::int64_t>(outputs[1]), ElementsAre(2, 2));
  binding.ClearBoundOutputs();
  EXPECT_THROW(session.Run(Ort::RunOptions(), binding), Ort::Exception);
}

TEST_F(Both, RunWithoutWaiting) {
  options.SetIntraOpNumThreads(2);
  Ort::Session session = open("scale");
  const Ort::RunOptions how;
  const Ort::Value input = view(x, {2, 2});
  const auto run_async = [&](const char* output_name, Ort::Value& output) {
    const auto report = [](void* done, OrtValue**, std::size_t, OrtStatus* status) {
      const bool is_ok = Ort::Status(status).IsOK();
      static_cast<std::promise<bool>*>(done)->set_value(is_ok);
    };
    const char* input_name = "x";
    std::promise<bool> done;
    session.RunAsync(how, &input_name, &input, 1, &output_name, &output, 1, report, &done);
    return done.get_future().get();
  };
  Ort::Value y(nullptr);
  EXPECT_FALSE(run_async("z", y));
  ASSERT_TRUE(run_async("y", y));
  EXPECT_THAT(elements(y), ElementsAre(2, 6, 6, 12));
}

TEST_F(Both, WriteAProfile) {
  EXPECT_STREQ(open("scale").EndProfilingAllocated(allocator).get(), "");
  options.EnableProfiling("trace");
  Ort::Session session = open("scale");
  run(session, view(x, {2, 2}));
  EXPECT_TRUE(std::filesystem::exists(session.EndProfilingAllocated(allocator).get()));
}

}  // namespace
