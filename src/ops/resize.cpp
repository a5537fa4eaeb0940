#include "ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/float16.hpp"
#include "base/tensor_access.hpp"
#include "ops/arguments.hpp"
#include "ops/attribute_choice.hpp"

namespace ferrule::detail {
namespace {

constexpr std::size_t kRoi = 1;
constexpr std::size_t kSizes = 3;

/// Up to here, a float32 holds every integer.
constexpr double kExactFloats = 0x1p24;

enum class AspectRatio : std::uint8_t { Stretch, NotLarger, NotSmaller };

struct Ratio {
  std::int64_t numerator = 1;
  std::int64_t denominator = 1;
};

bool is_upsample(const Node& node) { return node.is("Upsample"); }
bool has_only_scales(const Node& node) { return is_upsample(node) || node.opset < 11; }
std::size_t scales_position(const Node& node) { return has_only_scales(node) ? 1 : 2; }

AspectRatio aspect_ratio(const Node& node) {
  using enum AspectRatio;
  return attribute_choice<AspectRatio>(
      node.attributes, "keep_aspect_ratio_policy",
      {{"stretch", Stretch}, {"not_larger", NotLarger}, {"not_smaller", NotSmaller}});
}

/// The scales, wherever this version keeps them. Empty if the node has none.
Floats scales_of(const Node& node, const Tensor* input) {
  const Attributes& attributes = node.attributes;
  if (is_upsample(node) && node.opset < 7)
    return {1, 1, attributes.required<float>("height_scale"), attributes.required<float>("width_scale")};
  if (is_upsample(node) && node.opset < 9) return attributes.required<Floats>("scales");
  if (input == nullptr) return {};
  return {input->values<float>().begin(), input->values<float>().end()};
}

double real_element(const Tensor& tensor, std::size_t index) {
  switch (tensor.dtype()) {
    case DataType::Float64: return tensor.data<double>()[index];
    case DataType::Float16: return reinterpret_cast<const Float16*>(tensor.bytes())[index].to_float();
    default: return tensor.data<float>()[index];
  }
}

/// A scale such as 0.7 is stored a little too small, so the product is rounded to its precision: 10 gives 7.
double scaled_length(std::int64_t size, float scale) {
  const double length = static_cast<double>(size) * scale;
  return length < kExactFloats ? static_cast<float>(length) : length;
}

Dim scaled_size(Dim size, float scale) {
  if (scale < kExactFloats && scale == std::floor(scale)) return size * static_cast<std::int64_t>(scale);
  if (size.is_constant()) {
    const double length = scaled_length(size.value(), scale);
    if (length >= 0x1p63) throw_size_overflow();
    return static_cast<std::int64_t>(length);
  }
  const double divisor = 1.0 / scale;
  const bool divides = divisor < kExactFloats && divisor == std::floor(divisor);
  return divides ? floor_div(size, static_cast<std::int64_t>(divisor)) : Dim::unknown();
}

/// The one scale of all `axes` under a policy that keeps the aspect ratio. Empty axes have no say.
Ratio common_scale(AspectRatio policy, std::span<const std::size_t> axes, const Shape& input,
                   const Ints& sizes) {
  std::optional<Ratio> best;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Ratio ratio{sizes[i], input[axes[i]]};
    if (ratio.denominator == 0) continue;
    if (!best) best = ratio;
    const bool is_smaller =
        checked_mul(ratio.numerator, best->denominator) < checked_mul(best->numerator, ratio.denominator);
    if (is_smaller == (policy == AspectRatio::NotLarger)) best = ratio;
  }
  return best.value_or(Ratio{});
}

/// An empty list counts as an omitted one.
bool has_list(const ShapeContext& context, std::string_view name, std::size_t index, std::size_t length) {
  if (!context.has_input(index)) return false;
  const Dims& dims = context.dims(index);
  const Dim count = product(dims);
  if (!count.is_constant()) throw Undetermined{};
  if (count.is(0)) return false;
  context.require(dims.size() == 1 && count.is(static_cast<std::int64_t>(length)),
                  "'{}' must be a list of {}, but has the shape {}", name, length, dims);
  return true;
}

void apply_scales(ShapeContext& context, std::span<const std::size_t> axes, const Floats& scales) {
  context.require(scales.size() == axes.size(), "there are {} scales for {} axes", scales.size(),
                  axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const float scale = scales[i];
    context.require(scale > 0 && std::isfinite(scale), "a scale must be positive and finite, not {}", scale);
    context.require(scale >= 1 || !is_upsample(context.node()), "a scale must be at least 1, not {}", scale);
    (*context.output().dims)[axes[i]] = scaled_size(context.dims(0)[axes[i]], scale);
  }
}

void apply_sizes(ShapeContext& context, std::span<const std::size_t> axes, AspectRatio policy) {
  const Dims& input = context.dims(0);
  Dims sizes = context.contents(kSizes);
  require_sizes(context, "sizes", sizes);
  if (policy != AspectRatio::Stretch) {
    Shape known;
    for (const Dim dim : input) known.push_back(dim.is_constant() ? dim.value() : -1);
    if (std::ranges::any_of(axes, [&](std::size_t axis) { return known[axis] < 0; })) return;
    const Ratio scale = common_scale(policy, axes, known, context.ints(kSizes));
    for (std::size_t i = 0; i < axes.size(); ++i)
      sizes[i] = floor_div(input[axes[i]] * scale.numerator + scale.denominator / 2, scale.denominator);
  }
  for (std::size_t i = 0; i < axes.size(); ++i) (*context.output().dims)[axes[i]] = sizes[i];
  const Dims& output = *context.output().dims;
  const auto is_positive = [](Dim dim) { return dim.is_constant() && dim.value() > 0; };
  context.require(std::ranges::none_of(input, [](Dim dim) { return dim.is(0); }) ||
                      !std::ranges::all_of(output, is_positive),
                  "an empty tensor cannot be resized to {}", output);
}

void require_roi(const ShapeContext& context, std::size_t axis_count) {
  context.require(has_list(context, "roi", kRoi, 2 * axis_count) || axis_count == 0,
                  "tf_crop_and_resize needs 'roi'");
  if (!context.has_input(kRoi)) return;
  using enum DataType;
  const DataType type = context.dtype(kRoi);
  context.require(type == Float16 || type == Float32 || type == Float64 || type == Undefined,
                  "'roi' must be float16, float32 or float64, not {}", type);
}

void resize_rule(ShapeContext& context) {
  const Node& node = context.node();
  const ResizeParams params = resize_params(node);
  const AspectRatio policy = aspect_ratio(node);
  const std::size_t scales_at = scales_position(node);
  require_interpolable(context, params.mode);
  require_type(context, "scales", scales_at, DataType::Float32);
  require_type(context, "sizes", kSizes, DataType::Int64);

  Dims dims = context.dims(0);
  const std::vector<std::size_t> axes = listed_or_all_axes(node, dims.size());
  for (const std::size_t axis : axes) dims[axis] = Dim::unknown();
  context.set_dims(std::move(dims));

  const bool has_scales = has_list(context, "scales", scales_at, axes.size());
  if (has_list(context, "sizes", kSizes, axes.size())) {
    context.require(!has_scales, "it takes 'scales' or 'sizes', not both");
    apply_sizes(context, axes, policy);
  } else {
    context.require(has_scales || has_only_scales(node) || axes.empty(), "it needs 'scales' or 'sizes'");
    apply_scales(context, axes, scales_of(node, has_scales ? &context.value(scales_at) : nullptr));
  }
  if (params.coordinates == ResizeCoordinates::CropAndResize) require_roi(context, axes.size());
}

ResizeCoordinates coordinates_of(const Node& node) {
  using enum ResizeCoordinates;
  return attribute_choice<ResizeCoordinates>(node.attributes, "coordinate_transformation_mode",
                                             {{"half_pixel", HalfPixel},
                                              {"half_pixel_symmetric", HalfPixelSymmetric},
                                              {"pytorch_half_pixel", PytorchHalfPixel},
                                              {"tf_half_pixel_for_nn", TfHalfPixel},
                                              {"align_corners", AlignCorners},
                                              {"asymmetric", Asymmetric},
                                              {"tf_crop_and_resize", CropAndResize}});
}

}  // namespace

ResizeParams resize_params(const Node& node) {
  using enum Interpolation;
  using enum ResizeRounding;
  const Attributes& attributes = node.attributes;
  if (has_only_scales(node)) {
    return {.mode = attribute_choice<Interpolation>(
                attributes, "mode", {{"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}})};
  }
  return {
      .mode = attribute_choice<Interpolation>(attributes, "mode",
                                              {{"nearest", Nearest}, {"linear", Linear}, {"cubic", Cubic}}),
      .coordinates = coordinates_of(node),
      .rounding = attribute_choice<ResizeRounding>(
          attributes, "nearest_mode",
          {{"round_prefer_floor", HalfDown}, {"round_prefer_ceil", HalfUp}, {"floor", Down}, {"ceil", Up}}),
      .antialias = attributes.get_flag("antialias"),
      .exclude_outside = attributes.get_flag("exclude_outside"),
      .cubic_coefficient = attributes.get_float("cubic_coeff_a", -0.75F),
      .extrapolation_value = attributes.get_float("extrapolation_value", 0)};
}

std::vector<ResizedAxis> resized_axes(const Node& node, std::span<const Tensor* const, 4> inputs,
                                      const Shape& output) {
  const Shape& input = inputs[0]->shape();
  const std::vector<std::size_t> axes = listed_or_all_axes(node, input.rank());
  const Floats scales = scales_of(node, inputs[scales_position(node)]);
  const bool crops = resize_params(node).coordinates == ResizeCoordinates::CropAndResize;
  std::optional<Ratio> common;
  if (scales.empty() && !axes.empty() && aspect_ratio(node) != AspectRatio::Stretch)
    common = common_scale(aspect_ratio(node), axes, input, to_int64s(*inputs[kSizes]));

  std::vector<ResizedAxis> result;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis axis{.axis = axes[i], .input_size = input[axes[i]], .output_size = output[axes[i]]};
    const Ratio ratio = common.value_or(Ratio{axis.output_size, axis.input_size});
    // A scale that gives a whole length stands for the ratio of the sizes, which float32 may not hold.
    if (scales.empty() ||
        scaled_length(axis.input_size, scales[i]) == static_cast<double>(axis.output_size)) {
      axis.numerator = static_cast<double>(ratio.numerator);
      axis.denominator = static_cast<double>(ratio.denominator);
    } else {
      axis.numerator = scales[i];
    }
    if (crops) {
      axis.start = real_element(*inputs[kRoi], i);
      axis.end = real_element(*inputs[kRoi], axes.size() + i);
    }
    if (axis.scale() != 1 || axis.start != 0 || axis.end != 1) result.push_back(axis);
  }
  std::ranges::sort(result, {}, &ResizedAxis::axis);
  return result;
}

void add_resize_operators(OperatorTable& table) {
  const auto add = [&](std::string_view type, std::int64_t since, Arity inputs, std::string_view attributes) {
    table.add({.type = type,
               .since = since,
               .rule = resize_rule,
               .inputs = inputs,
               .attributes = attributes,
               .reads_values = inputs_at(1, 2, 3)});
  };
  add("Upsample", 1, {1}, "height_scale mode width_scale");
  add("Upsample", 7, {1}, "mode scales");
  add("Upsample", 9, {2}, "mode");
  add("Resize", 10, {2}, "mode");
  add("Resize", 11, {1, 4},
      "coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value mode nearest_mode");
  add("Resize", 18, {1, 4},
      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
      "keep_aspect_ratio_policy mode nearest_mode");
}

}  // namespace ferrule::detail
