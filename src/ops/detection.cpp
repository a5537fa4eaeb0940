#include "ops/detection.hpp"

#include "ops/arguments.hpp"
#include "ops/attribute_choice.hpp"
#include "ops/operators.hpp"
#include "ops/resample.hpp"

namespace ferrule::detail {
namespace {

/// Both operators pool rows of `columns` numbers, which describe regions of an image, to one size.
void set_pooled_dims(ShapeContext& context, std::int64_t columns, std::int64_t height, std::int64_t width) {
  require_real_input(context, "X", 0);
  context.require_same_dtype(0, 2);
  context.require(height > 0 && width > 0, "the pooled size must be positive, not [{},{}]", height, width);
  const Dims& x = dims_in_layout(context, "X", 0, 4, "[N,C,H,W]");
  const Dims& rois = dims_in_layout(context, "rois", 1, 2, "a matrix");
  context.require(may_equal(rois[1], columns), "'rois' must have {} columns, not {}", columns, rois[1]);
  context.set_dims({rois[0], x[1], height, width});
}

void roi_align_rule(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const std::int64_t ratio = roi_align_params(context.node()).sampling_ratio;
  context.require(ratio >= 0, "'sampling_ratio' cannot be negative, but is {}", ratio);
  // The work for each bin grows with its square, and models use 0 to 4.
  constexpr std::int64_t kMaxRatio = 1024;
  if (ratio > kMaxRatio)
    fail(ErrorCode::Unsupported, "'sampling_ratio' is {}, and the limit is {}", ratio, kMaxRatio);
  require_type(context, "batch_indices", 2, DataType::Int64);
  set_pooled_dims(context, 4, attributes.get_int("output_height", 1), attributes.get_int("output_width", 1));
  const Dim indices = dims_in_layout(context, "batch_indices", 2, 1, "a list")[0];
  context.require(may_equal(indices, context.dims(1)[0]), "there are {} batch indices for {} regions",
                  indices, context.dims(1)[0]);
}

void max_roi_pool_rule(ShapeContext& context) {
  const Ints& pooled = context.attributes().required<Ints>("pooled_shape");
  context.require(pooled.size() == 2, "'pooled_shape' must have 2 sizes, not {}", pooled.size());
  set_pooled_dims(context, 5, pooled[0], pooled[1]);
}

/// An empty tensor counts as an omitted one.
void require_optional_scalar(const ShapeContext& context, std::string_view name, std::size_t index,
                             DataType type) {
  if (!context.has_input(index)) return;
  require_type(context, name, index, type);
  if (!product(context.dims(index)).is(0)) require_one_element(context, name, index);
}

void non_max_suppression_rule(ShapeContext& context) {
  context.output() = {.dtype = DataType::Int64, .dims = Dims{Dim::unknown(), 3}};
  const std::int64_t format = context.attributes().get_int("center_point_box", 0);
  context.require(format == 0 || format == 1, "'center_point_box' must be 0 or 1, not {}", format);
  require_type(context, "boxes", 0, DataType::Float32);
  require_type(context, "scores", 1, DataType::Float32);
  require_optional_scalar(context, "max_output_boxes_per_class", 2, DataType::Int64);
  require_optional_scalar(context, "iou_threshold", 3, DataType::Float32);
  require_optional_scalar(context, "score_threshold", 4, DataType::Float32);
  const Dims& boxes = dims_in_layout(context, "boxes", 0, 3, "[batches,boxes,4]");
  const Dims& scores = dims_in_layout(context, "scores", 1, 3, "[batches,classes,boxes]");
  context.require(may_equal(boxes[0], scores[0]) && may_equal(boxes[1], scores[2]) && may_equal(boxes[2], 4),
                  "'boxes' must be [{},{},4] for these scores, not {}", scores[0], scores[2], boxes);
}

void image_decoder_rule(ShapeContext& context) {
  const std::int64_t channels = channel_count(pixel_format(context.node()));
  context.output() = {.dtype = DataType::UInt8, .dims = Dims{Dim::unknown(), Dim::unknown(), channels}};
  require_type(context, "encoded_stream", 0, DataType::UInt8);
  dims_in_layout(context, "encoded_stream", 0, 1, "a list of bytes");
}

}  // namespace

RoiAlignParams roi_align_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  return {.takes_maximum = attribute_choice<bool>(attributes, "mode", {{"avg", false}, {"max", true}}),
          .half_pixel = node.opset >= 16 &&
                        attribute_choice<bool>(attributes, "coordinate_transformation_mode",
                                               {{"half_pixel", true}, {"output_half_pixel", false}}),
          .sampling_ratio = attributes.get_int("sampling_ratio", 0),
          .spatial_scale = attributes.get_float("spatial_scale", 1)};
}

PixelFormat pixel_format(const Node& node) {
  using enum PixelFormat;
  return attribute_choice<PixelFormat>(node.attributes, "pixel_format",
                                       {{"RGB", Rgb}, {"BGR", Bgr}, {"Grayscale", Grayscale}});
}

void add_detection_operators(OperatorTable& table) {
  table.add({.type = "RoiAlign",
             .since = 10,
             .rule = roi_align_rule,
             .inputs = {3},
             .attributes = "mode output_height output_width sampling_ratio spatial_scale"});
  table.add(
      {.type = "RoiAlign",
       .since = 16,
       .rule = roi_align_rule,
       .inputs = {3},
       .attributes =
           "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"});
  table.add({.type = "MaxRoiPool",
             .rule = max_roi_pool_rule,
             .inputs = {2},
             .attributes = "pooled_shape spatial_scale"});
  table.add({.type = "NonMaxSuppression",
             .since = 10,
             .rule = non_max_suppression_rule,
             .inputs = {2, 5},
             .attributes = "center_point_box"});
  table.add({.type = "ImageDecoder", .since = 20, .rule = image_decoder_rule, .attributes = "pixel_format"});
}

}  // namespace ferrule::detail
