#pragma once

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <string>
#include <vector>

using Sizes = std::vector<std::int64_t>;
using Floats = std::vector<float>;

/// The models lie in the working directory.
class OrtTest : public testing::Test {
 protected:
  Ort::Session open(const std::string& name) { return {env, (name + ".onnx").c_str(), options}; }

  template <typename T>
  Ort::Value view(std::vector<T>& values, const Sizes& shape) {
    return Ort::Value::CreateTensor(memory, values.data(), values.size(), shape.data(), shape.size());
  }

  static Ort::Value run(Ort::Session& session, const Ort::Value& x, const char* output = "y",
                        const Ort::RunOptions& how = Ort::RunOptions()) {
    const char* input = "x";
    return std::move(session.Run(how, &input, &x, 1, &output, 1)[0]);
  }

  template <typename T = float>
  static std::vector<T> elements(const Ort::Value& value) {
    const T* first = value.GetTensorData<T>();
    return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
  }

  static auto fails_with(OrtErrorCode code, const std::string& words = "") {
    return testing::Throws<Ort::Exception>(
        testing::AllOf(testing::Property(&Ort::Exception::GetOrtErrorCode, code),
                       testing::Property(&Ort::Exception::what, testing::HasSubstr(words))));
  }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL, "test"};
  Ort::SessionOptions options;
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Floats x = {1, 2, 3, 4};
};
