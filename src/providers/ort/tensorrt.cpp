#include "providers/ort/tensorrt.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <vector>

#include "base/fail.hpp"

namespace ferrule::detail::ort {
namespace {

constexpr std::int32_t kHighestOptimizationLevel = 5;

/// By input, a shape for each profile: naming an input again starts another.
using Profiles = std::map<std::string_view, std::vector<Shape>>;

void require(bool holds, std::string_view option, std::int64_t value, std::string_view rule) {
  if (!holds) fail(ErrorCode::InvalidArgument, "tensorrt.{} is {}, and must be {}.", option, value, rule);
}

/// TensorRT has no other switch for it that ONNX Runtime would pass on.
void check_tf32(bool allowed) {
  const char* variable = std::getenv("NVIDIA_TF32_OVERRIDE");
  if (allowed ? variable == nullptr : variable != nullptr && std::string_view(variable) == "0") return;
  fail(ErrorCode::InvalidArgument,
       "tensorrt.tf32 is {}, but NVIDIA_TF32_OVERRIDE is {}. {} before the process starts.", allowed,
       variable != nullptr ? quote(variable) : "unset", allowed ? "Unset it" : "Set it to 0");
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

/// ONNX Runtime reads each size as an int.
std::optional<Shape> parse_shape(std::string_view text) {
  Shape shape;
  for (const std::string_view part : split(text, 'x')) {
    std::int32_t size = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), size);
    if (error != std::errc() || end != part.data() + part.size() || size < 0 || shape.rank() == kMaxRank)
      return std::nullopt;
    shape.push_back(size);
  }
  return shape;
}

Profiles parse_profiles(std::string_view option, std::string_view text) {
  Profiles profiles;
  for (const std::string_view entry : split(text, ',')) {
    // A name may hold colons itself, as those from TensorFlow do.
    const std::size_t colon = entry.rfind(':');
    const bool has_name = colon != std::string_view::npos && colon > 0;
    const std::optional<Shape> shape = has_name ? parse_shape(entry.substr(colon + 1)) : std::nullopt;
    if (!shape) {
      fail(ErrorCode::InvalidArgument,
           "tensorrt.{} has the entry {}. Write it like 'images:1x3x640x640,mask:1x640'.", option,
           quote(entry));
    }
    profiles[entry.substr(0, colon)].push_back(*shape);
  }
  return profiles;
}

void require_within(const Profiles& low, std::string_view low_option, const Profiles& high,
                    std::string_view high_option) {
  const auto is_alike = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.size() == b.second.size();
  };
  if (!std::ranges::equal(low, high, is_alike)) {
    fail(ErrorCode::InvalidArgument, "tensorrt.{} and {} must name the same inputs, equally often.",
         low_option, high_option);
  }
  for (const auto& [input, shapes] : low) {
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const Shape& bound = high.at(input)[i];
      if (std::ranges::equal(shapes[i], bound, std::less_equal())) continue;
      fail(ErrorCode::InvalidArgument,
           "{} is {} in tensorrt.{} and {} in {}. The ranks must agree, and no size may shrink.",
           quote(input), shapes[i], low_option, bound, high_option);
    }
  }
}

void add_profiles(ProviderSettings& settings, const TensorRtOptions& options) {
  if (!options.min_shapes && !options.opt_shapes && !options.max_shapes) return;
  if (!options.min_shapes || !options.opt_shapes || !options.max_shapes)
    fail(ErrorCode::InvalidArgument,
         "tensorrt.min_shapes, opt_shapes and max_shapes go together. Set all three or none.");
  const Profiles min = parse_profiles("min_shapes", *options.min_shapes);
  const Profiles opt = parse_profiles("opt_shapes", *options.opt_shapes);
  const Profiles max = parse_profiles("max_shapes", *options.max_shapes);
  require_within(min, "min_shapes", opt, "opt_shapes");
  require_within(opt, "opt_shapes", max, "max_shapes");
  settings.insert({{"trt_profile_min_shapes", *options.min_shapes},
                   {"trt_profile_opt_shapes", *options.opt_shapes},
                   {"trt_profile_max_shapes", *options.max_shapes}});
}

}  // namespace

ProviderSettings tensorrt_settings(const TensorRtOptions& options) {
  const std::int32_t level = options.builder_optimization_level;
  require(options.device_id >= 0, "device_id", options.device_id, "0 or more");
  require(options.workspace_bytes > 0, "workspace_bytes", options.workspace_bytes, "positive");
  require(level >= 0 && level <= kHighestOptimizationLevel, "builder_optimization_level", level,
          "from 0 to 5");
  require(options.auxiliary_streams >= -1, "auxiliary_streams", options.auxiliary_streams, "-1 or more");
  check_tf32(options.tf32);
  ProviderSettings settings{
      {"device_id", std::to_string(options.device_id)},
      {"trt_fp16_enable", options.fp16 ? "1" : "0"},
      {"trt_max_workspace_size", std::to_string(options.workspace_bytes)},
      {"trt_builder_optimization_level", std::to_string(level)},
      {"trt_auxiliary_streams", std::to_string(options.auxiliary_streams)},
      {"trt_sparsity_enable", options.sparsity ? "1" : "0"},
      // A replay needs inputs and outputs at fixed addresses on the GPU, and a region's are on the host.
      {"trt_cuda_graph_enable", "0"},
  };
  add_profiles(settings, options);
  return settings;
}

}  // namespace ferrule::detail::ort
