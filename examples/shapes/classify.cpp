// Draws a disc, and asks the shapes model what it is:  classify examples/shapes/shapes.onnx
#include <algorithm>
#include <cmath>
#include <ferrule/ferrule.hpp>
#include <iostream>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: classify shapes.onnx\n";
    return 2;
  }
  std::vector<float> pixels;
  for (int i = 0; i < 3 * 32 * 32; ++i)
    pixels.push_back(std::hypot(i % 32 - 16, i / 32 % 32 - 16) < 10 ? 1 : 0);

  try {
    const ferrule::Session session(argv[1], {.providers = ferrule::Require{"cpu"}, .intra_threads = 0});
    const auto outputs = session.run({{"image", ferrule::Tensor::view(pixels, {1, 3, 32, 32})}});
    const auto probabilities = outputs["probabilities"].tensor().values<float>();
    std::cout << "class " << std::ranges::max_element(probabilities) - probabilities.begin() << " of "
              << session.info().metadata.at("labels") << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
