// A program for ONNX Runtime, with no word of Ferrule in it. It prints the mean of a text encoder's states.
//
//   ort_embed all-MiniLM-L6-v2.onnx 101 7592 102                              on ONNX Runtime
//   LD_LIBRARY_PATH=$(python -m ferrule.ort --library-folder) ort_embed ...   on Ferrule
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

namespace {

std::vector<float> embed(const char* model, std::vector<std::int64_t> ids) {
  const Ort::Env environment(ORT_LOGGING_LEVEL_WARNING, "embed");
  Ort::Session session(environment, model, Ort::SessionOptions());

  std::vector<std::int64_t> mask(ids.size(), 1);
  std::vector<std::int64_t> segments(ids.size(), 0);
  const std::array<std::int64_t, 2> shape = {1, static_cast<std::int64_t>(ids.size())};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> inputs;
  for (auto* values : {&ids, &mask, &segments})
    inputs.push_back(
        Ort::Value::CreateTensor(memory, values->data(), values->size(), shape.data(), shape.size()));

  const std::array names = {"input_ids", "attention_mask", "token_type_ids"};
  const Ort::AllocatedStringPtr output =
      session.GetOutputNameAllocated(0, Ort::AllocatorWithDefaultOptions());
  const char* output_name = output.get();
  const auto results =
      session.Run(Ort::RunOptions(), names.data(), inputs.data(), inputs.size(), &output_name, 1);

  const auto* states = results[0].GetTensorData<float>();
  std::vector<float> mean(results[0].GetTensorTypeAndShapeInfo().GetShape().back());
  for (std::size_t i = 0; i < ids.size() * mean.size(); ++i)
    mean[i % mean.size()] += states[i] / static_cast<float>(ids.size());
  return mean;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) {
    std::cerr << "usage: ort_embed MODEL TOKEN_ID...\n";
    return 2;
  }
  std::vector<std::int64_t> ids;
  for (int i = 2; i < count; ++i) ids.push_back(std::stoll(arguments[i]));
  std::cout << Ort::GetBuildInfoString() << '\n';
  for (const float value : embed(arguments[1], ids)) std::cout << value << ' ';
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
