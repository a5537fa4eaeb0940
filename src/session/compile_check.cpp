#include "session/compile_check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/fail.hpp"
#include "base/float16.hpp"
#include "base/tensor_access.hpp"
#include "base/text.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {
namespace {

// As shares of an output's largest magnitude. Each leaves room for the rounding of a deep network.
constexpr double kFloat32Tolerance = 1e-3;
// For the 10 bits of fraction that TF32 and float16 have.
constexpr double kHalfTolerance = 2e-2;
// For bfloat16, and for quantized values, which a last bit can send to the next step.
constexpr double kByteTolerance = 1e-1;
// An output below this may be all rounding error, such as the difference of two equal sums.
constexpr double kSmallestScale = 1e-3;

double openvino_tolerance(const Options& options) {
  double tolerance = kFloat32Tolerance;
  for (const auto& [provider, settings] : options.provider_options) {
    if (normalized_name(provider) != "openvino") continue;
    for (const auto& [key, value] : settings) {
      if (key == "INFERENCE_PRECISION_HINT" && value == "f16")
        tolerance = std::max(tolerance, kHalfTolerance);
      // The second lets it quantize.
      if ((key == "INFERENCE_PRECISION_HINT" && value == "bf16") ||
          (key == "EXECUTION_MODE_HINT" && value == "PERFORMANCE"))
        tolerance = kByteTolerance;
    }
  }
  return tolerance;
}

double tolerance_of(const Provider& target, const Options& options) {
  const std::string_view name = target.name();
  if (name == "cpu")
    return normalized_name(options.cpu.precision) == "bf16" ? kByteTolerance : kFloat32Tolerance;
  if (name == "webgpu") return kFloat32Tolerance;
  if (name == "openvino") return openvino_tolerance(options);
  // Accelerators without such options choose their own precision, and most of them choose float16.
  bool is_half = target.device().type != DeviceId{}.type;
  if (name == "cuda") is_half = options.cuda.tf32;
  if (name == "tensorrt") is_half = options.tensorrt.tf32 || options.tensorrt.fp16;
  return is_half ? kHalfTolerance : kFloat32Tolerance;
}

/// What the types that a model computes in allow.
double tolerance_of(const Graph& graph) {
  double tolerance = 0;
  graph.for_each_node([&](const Node& node) {
    const DataType type = node.output() != nullptr ? node.output()->type.dtype : DataType::Undefined;
    const bool quantizes =
        node.op_type.find("Quantize") != std::string::npos || node.op_type.starts_with("QLinear");
    if (type == DataType::Float16) tolerance = std::max(tolerance, kHalfTolerance);
    if (quantizes || type == DataType::BFloat16 || (is_floating_point(type) && bit_width(type) <= 8))
      tolerance = kByteTolerance;
  });
  return tolerance;
}

std::vector<bool> find_random_outputs(const Graph& graph) {
  std::vector<bool> is_random(graph.edge_id_limit());
  for (const Node* node : graph.sorted_nodes()) {
    bool draws = std::ranges::any_of(
        node->inputs, [&](const Edge* edge) { return edge != nullptr && is_random[edge->id]; });
    const auto note = [&](const Node& each) { draws |= each.op != nullptr && each.op->has(kRandom); };
    note(*node);
    for (const Subgraph& subgraph : node->subgraphs) subgraph.graph->for_each_node(note);
    for (const Edge* output : node->outputs) {
      if (output != nullptr) is_random[output->id] = draws;
    }
  }
  std::vector<bool> outputs;
  for (const Edge* output : graph.outputs()) outputs.push_back(is_random[output->id]);
  return outputs;
}

template <typename T>
std::vector<double> widened(const Tensor& tensor) {
  std::vector<double> numbers;
  for (const T element :
       std::span(reinterpret_cast<const T*>(tensor.bytes()), tensor.byte_size() / sizeof(T))) {
    if constexpr (HalfFloat<T>) {
      numbers.push_back(element.to_float());
    } else {
      numbers.push_back(element);
    }
  }
  return numbers;
}

/// The elements, if they measure something, so that being close counts.
std::optional<std::vector<double>> measurements(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DataType::Float32:
    case DataType::Complex64: return widened<float>(tensor);
    case DataType::Float64:
    case DataType::Complex128: return widened<double>(tensor);
    case DataType::Float16: return widened<Float16>(tensor);
    case DataType::BFloat16: return widened<BFloat16>(tensor);
    case DataType::Int8: return widened<std::int8_t>(tensor);
    case DataType::UInt8: return widened<std::uint8_t>(tensor);
    default: return std::nullopt;
  }
}

std::optional<std::string> compare_numbers(std::span<const double> source, std::span<const double> compiled,
                                           double tolerance) {
  double scale = kSmallestScale;
  for (const double number : source)
    scale = std::isfinite(number) ? std::max(scale, std::fabs(number)) : scale;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source[i] == compiled[i] || (std::isnan(source[i]) && std::isnan(compiled[i]))) continue;
    if (std::fabs(source[i] - compiled[i]) <= tolerance * scale) continue;
    return fmt::format("element {} is {:.7g} and not {:.7g}, and may be off by {:.2g}", i, compiled[i],
                       source[i], tolerance * scale);
  }
  return std::nullopt;
}

/// Elements narrower than a byte are counted by the byte.
std::size_t count_unequal(const Tensor& a, const Tensor& b) {
  const std::size_t step = std::max<std::size_t>(bit_width(a.dtype()) / 8, 1);
  std::size_t count = 0;
  for (std::size_t at = 0; at < a.byte_size(); at += step) {
    const bool is_equal = a.dtype() == DataType::String
                              ? a.data<std::string>()[at / step] == b.data<std::string>()[at / step]
                              : std::memcmp(a.bytes() + at, b.bytes() + at, step) == 0;
    count += is_equal ? 0 : 1;
  }
  return count;
}

std::string summary(const Value& value) {
  return value.is_tensor() ? to_string(value.tensor())
                           : fmt::format("a {} of {}", to_string(value.kind()), value.items().size());
}

}  // namespace

OutputCheck::OutputCheck(const Graph& graph, const Provider& target, const Options& options)
    : is_random_(find_random_outputs(graph)),
      tolerance_(std::max(tolerance_of(target, options), tolerance_of(graph))) {}

std::optional<std::string> OutputCheck::find_difference(const NamedValues& source,
                                                        const NamedValues& compiled) const {
  std::size_t index = 0;
  for (const auto& [name, value] : source) {
    if (const auto difference = compare(value, compiled[index], is_random_[index]))
      return fmt::format("in the output {}, {}", quote(name), *difference);
    ++index;
  }
  return std::nullopt;
}

std::optional<std::string> OutputCheck::compare(const Value& source, const Value& compiled,
                                                bool is_random) const {
  const auto mismatch = [&] {
    return fmt::format("there is {} and not {}", summary(compiled), summary(source));
  };
  if (source.kind() != compiled.kind()) return mismatch();
  if (source.is_tensor()) {
    const Tensor& a = source.tensor();
    const Tensor& b = compiled.tensor();
    if (a.dtype() != b.dtype() || a.shape().rank() != b.shape().rank()) return mismatch();
    if (is_random) return std::nullopt;
    return a.shape() == b.shape() ? compare_elements(a, b) : mismatch();
  }
  if (is_random) return std::nullopt;
  if (source.items().size() != compiled.items().size()) return mismatch();
  if (source.kind() == ValueKind::Map && !identical(source.keys(), compiled.keys())) return "the keys differ";
  for (std::size_t i = 0; i < source.items().size(); ++i) {
    if (auto difference = compare(source.items()[i], compiled.items()[i], false)) return difference;
  }
  return std::nullopt;
}

std::optional<std::string> OutputCheck::compare_elements(const Tensor& source, const Tensor& compiled) const {
  if (const auto numbers = measurements(source))
    return compare_numbers(*numbers, measurements(compiled).value(), tolerance_);
  // Indices and labels follow from floats, where rounding can turn a near tie.
  const std::size_t unequal = count_unequal(source, compiled);
  if (static_cast<double>(unequal) <= tolerance_ * static_cast<double>(source.element_count()))
    return std::nullopt;
  return fmt::format("{} of {} elements differ", unequal, source.element_count());
}

}  // namespace ferrule::detail
