// Prints the microseconds of one run of a model with the input x, of eight floats: through the C++ API, and
// through the library that stands in for ONNX Runtime's.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ferrule/ferrule.hpp>
#include <iostream>

namespace {

template <typename Call>
double microseconds(const Call& call) {
  constexpr int kRepeats = 2000;
  std::array<double, 101> samples{};
  for (double& sample : samples) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kRepeats; ++i) call();
    sample = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
             kRepeats;
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  std::array<float, 8> x{};
  const ferrule::Session direct(arguments[1], ferrule::Options::cpu_only());
  const ferrule::NamedValues inputs = {{"x", ferrule::Tensor::view(x, {1, 8})}};

  const Ort::Env environment;
  Ort::SessionOptions one_thread;
  one_thread.SetIntraOpNumThreads(1);
  Ort::Session session(environment, arguments[1], one_thread);
  const std::array<std::int64_t, 2> shape = {1, 8};
  const Ort::Value input =
      Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), x.data(),
                               x.size(), shape.data(), shape.size());
  const Ort::RunOptions options;
  const char* input_name = "x";
  const char* output_name = direct.info().outputs[0].name.c_str();

  std::cout << microseconds([&] { direct.run(inputs); }) << ' '
            << microseconds([&] { session.Run(options, &input_name, &input, 1, &output_name, 1); }) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
