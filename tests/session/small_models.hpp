// What the tests of providers run, and how they look at the results.
#pragma once

#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <vector>

#include "ferrule/ferrule.hpp"
#include "onnx_bytes.hpp"

namespace ferrule::small_models {

using Floats = std::vector<float>;

/// y = -(x + w) on float32[2], where `w` is an initializer as a part of a graph.
inline std::string negated_sum(
    const std::string& w = onnx_bytes::initializer("w", Tensor::from<float>({10, 20}, {2}))) {
  using namespace onnx_bytes;
  return model(graph({"x"}, {"y"}, {node("Add", {"x", "w"}, {"s"}), node("Neg", {"s"}, {"y"})}) + w);
}

inline Session load(const std::string& model, const Options& options = {}) {
  return Session(onnx_bytes::as_bytes(model), options);
}

inline NamedValues input_x(const Floats& x = {1, 2}) {
  return {{"x", Tensor::from(x, {static_cast<std::int64_t>(x.size())})}};
}

inline Floats floats(const Value& value) {
  const std::span<const float> values = value.tensor().values<float>();
  return {values.begin(), values.end()};
}

inline Floats run_y(const Session& session, const Floats& x = {1, 2}) {
  return floats(session.run(input_x(x))["y"]);
}

/// The member `provider` of each event, placement or step.
template <typename Row>
std::vector<std::string> providers_of(const std::vector<Row>& rows) {
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const Row& row : rows) names.push_back(row.provider);
  return names;
}

/// Collects what the library prints during a test.
class WarningsTest : public testing::Test {
 protected:
  void SetUp() override { testing::internal::CaptureStderr(); }
  void TearDown() override { testing::internal::GetCapturedStderr(); }

  /// The lines since the last call.
  static std::vector<std::string> warnings() {
    std::istringstream text(testing::internal::GetCapturedStderr());
    testing::internal::CaptureStderr();
    std::vector<std::string> lines;
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }
};

}  // namespace ferrule::small_models
