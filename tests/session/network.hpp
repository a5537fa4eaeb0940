// A small model that reaches most kinds of kernel.
#pragma once

#include <cmath>

#include "onnx_bytes.hpp"

namespace ferrule::onnx_bytes {

inline Tensor wave(const Shape& shape) {
  Tensor tensor = Tensor::empty(DataType::Float32, shape);
  float phase = 0;
  for (float& value : tensor.values<float>()) value = std::sin(phase += 0.7F) / 4;
  return tensor;
}

/// Every kind of convolution, a pool, attention, norms, and a Reshape whose target follows from a shape.
inline std::string network() {
  const std::string padded = ints_attribute("pads", {1, 1, 1, 1});
  return model(graph({}, {"y"},
                     {node("Conv", {"x", "stem"}, {"a"}, padded), node("Conv", {"a", "dense"}, {"b"}, padded),
                      node("Add", {"a", "b"}, {"c"}),
                      node("Conv", {"c", "depthwise"}, {"d"}, attribute("group", field(3, 16))),
                      node("MaxPool", {"d"}, {"e"}, ints_attribute("kernel_shape", {3, 3})),
                      node("Shape", {"e"}, {"shape"}), node("Gather", {"shape", "first_two"}, {"outer"}),
                      node("Concat", {"outer", "rest"}, {"target"}, attribute("axis", field(3, 0))),
                      node("Reshape", {"e", "target"}, {"k"}),
                      node("Transpose", {"k"}, {"t"}, ints_attribute("perm", {0, 2, 1})),
                      node("MatMul", {"t", "square"}, {"q"}), node("MatMul", {"q", "k"}, {"scores"}),
                      node("Softmax", {"scores"}, {"p"}), node("MatMul", {"p", "q"}, {"o"}),
                      node("LayerNormalization", {"o", "scale"}, {"n"}), node("Erf", {"n"}, {"f"}),
                      node("ReduceMean", {"f", "rest"}, {"y"})}) +
               input("x", DataType::Float32, {-1, 3, 20, 20}) + initializer("stem", wave({16, 3, 3, 3})) +
               initializer("dense", wave({16, 16, 3, 3})) + initializer("depthwise", wave({16, 1, 3, 3})) +
               initializer("square", wave({16, 16})) + initializer("scale", wave({16})) +
               initializer("first_two", Tensor::from<std::int64_t>({0, 1}, {2})) +
               initializer("rest", Tensor::from<std::int64_t>({-1}, {1})));
}

}  // namespace ferrule::onnx_bytes
