// Replaces the Softmax of the shapes model with an operator of its own, which has a temperature:
//   custom_operator examples/shapes/shapes.onnx
#include <algorithm>
#include <cmath>
#include <ferrule/ferrule.hpp>
#include <iostream>
#include <stdexcept>
#include <vector>

namespace {

std::vector<ferrule::ValueType> same_as_input(std::span<const ferrule::ValueType> inputs,
                                              const ferrule::AttributeMap& /*attributes*/) {
  if (inputs.size() != 1 || inputs[0].dtype != ferrule::DataType::Float32)
    throw std::invalid_argument("it takes one float32 tensor");
  if (inputs[0].shape && inputs[0].shape->size() != 2) throw std::invalid_argument("it takes a matrix");
  return {inputs[0]};
}

void softmax(std::span<const float> scores, std::span<float> probabilities, float temperature) {
  const float largest = std::ranges::max(scores);
  float sum = 0;
  for (std::size_t i = 0; i < scores.size(); ++i)
    sum += probabilities[i] = std::exp((scores[i] - largest) / temperature);
  for (float& probability : probabilities) probability /= sum;
}

ferrule::CustomOperator softmax_at(float temperature) {
  const auto kernel = [temperature](std::span<const ferrule::Tensor> inputs,
                                    std::span<ferrule::Tensor> outputs,
                                    const ferrule::AttributeMap& /*attributes*/) {
    const auto scores = inputs[0].values<float>();
    const auto width = static_cast<std::size_t>(inputs[0].shape().back());
    for (std::size_t row = 0; row < scores.size(); row += width)
      softmax(scores.subspan(row, width), outputs[0].values<float>().subspan(row, width), temperature);
  };
  return {.domain = "ai.onnx", .type = "Softmax", .shape_rule = same_as_input, .kernel = kernel};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: custom_operator shapes.onnx\n";
    return 2;
  }
  try {
    const auto blank = ferrule::Tensor::zeros(ferrule::DataType::Float32, {1, 3, 32, 32});
    for (const float temperature : {1.0F, 1000.0F}) {
      const ferrule::Session session(argv[1], {.custom_operators = {softmax_at(temperature)}});
      const auto outputs = session.run({{"image", blank}});
      std::cout << "temperature " << temperature << ": the best class has "
                << std::ranges::max(outputs["probabilities"].tensor().values<float>()) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
