// Each convolution and pool becomes its channels-last form between two transposes. The one behind it then
// sinks through the nodes that do not care about layout, until it meets the one in front of the next, and
// both go.
#include <algorithm>
#include <utility>

#include "ir/operator.hpp"
#include "ir/shape_context.hpp"
#include "ops/arguments.hpp"
#include "ops/movement.hpp"
#include "ops/normalization.hpp"
#include "ops/permutation.hpp"
#include "ops/quantize.hpp"
#include "ops/resample.hpp"
#include "ops/window.hpp"
#include "passes/axes.hpp"
#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

// Only the first few readers of a value are looked at, which keeps the pass linear.
constexpr std::size_t kReadersSearched = 8;

std::size_t rank_of(const Edge* edge) { return edge->type.dims ? edge->type.dims->size() : 0; }

Ints channels_first_permutation(std::size_t rank) {
  return inverse_permutation(channels_last_permutation(rank));
}

/// The channels-last tensor that an edge is the transpose of, or null.
Edge* channels_last_source(const Edge* edge) {
  // At rank 3, the transposes in both directions have the same permutation.
  if (edge->layout == Layout::ChannelsLast) return nullptr;
  const Node* node = edge->producer;
  const std::size_t rank = rank_of(edge);
  if (rank < 3 || node == nullptr || !node->is("Transpose") || !node->is_understood()) return nullptr;
  // The permutation tells the rank of the result, but what is built on the source needs the source's.
  if (!node->inputs[0]->type.dims) return nullptr;
  return transpose_permutation(*node, rank) == channels_first_permutation(rank) ? node->inputs[0] : nullptr;
}

Edge* int_list(Match& m, const Ints& values) { return m.add(Tensor::from(values, {std::ssize(values)})); }

/// Where these axes of the standard layout lie with the channels last.
Ints moved_axes(Ints axes, std::size_t rank) {
  const Ints places = channels_first_permutation(rank);
  for (std::int64_t& axis : axes) axis = places[ShapeContext::axis(axis, rank)];
  return axes;
}

/// An output of a Split, as a range of a channels-last tensor. A rewrite replaces one value, so each reader
/// takes its own Slice, and the Split goes with the last of them.
struct SplitPart {
  Edge* source;
  std::int64_t axis;
  std::int64_t begin;
  std::int64_t end;
};

std::optional<SplitPart> channels_last_part(const Edge* edge) {
  // This keeps the pass linear.
  constexpr std::size_t kMaxParts = 16;
  const Node* node = edge->producer;
  if (node == nullptr || !node->is("Split") || !node->is_understood() || node->outputs.size() > kMaxParts)
    return std::nullopt;
  Edge* source = channels_last_source(node->inputs[0]);
  if (source == nullptr) return std::nullopt;
  const std::size_t rank = rank_of(node->inputs[0]);
  const std::size_t axis = split_axis(*node, rank);
  // Sizes that only a run knows are for the Split to check.
  if (!(*node->inputs[0]->type.dims)[axis].is_constant()) return std::nullopt;
  SplitPart part{source, channels_first_permutation(rank)[axis], 0, 0};
  std::optional<SplitPart> found;
  for (const Edge* output : node->outputs) {
    if (output == nullptr || !output->type.dims || !(*output->type.dims)[axis].is_constant())
      return std::nullopt;
    part.begin = std::exchange(part.end, part.end + (*output->type.dims)[axis].value());
    if (output == edge) found = part;
  }
  return found;
}

bool is_from_channels_last(const Edge* edge) {
  return edge != nullptr && (channels_last_source(edge) != nullptr || channels_last_part(edge));
}

Edge* slice_part(Match& m, const Node& split, const SplitPart& part) {
  Edge* result = m.add(
      {.op_type = "Slice",
       .inputs = {part.source, int_list(m, {part.begin}), int_list(m, {part.end}), int_list(m, {part.axis})},
       .name = split.name});
  result->layout = Layout::ChannelsLast;
  if (result->producer != nullptr) result->producer->origins = split.origins;
  return result;
}

/// Whether a channels-last form of the edge, as an operand of this rank, costs nothing more in a run.
bool is_free_to_convert(const Edge* edge, std::size_t rank) {
  if (edge->is_constant() || edge->type.has_rank(0)) return true;
  if (!edge->type.has_rank(rank)) return false;
  const auto converts = [&](const Use& use) {
    return use.node->is("Transpose") && use.node->is_understood() &&
           transpose_permutation(*use.node, rank) == channels_last_permutation(rank);
  };
  const Dims& dims = *edge->type.dims;
  const bool moves_nothing =
      dims[1].is(1) || std::all_of(dims.begin() + 2, dims.end(), [](Dim dim) { return dim.is(1); });
  return moves_nothing || is_from_channels_last(edge) ||
         std::ranges::any_of(edge->uses | std::views::take(kReadersSearched), converts);
}

Edge* to_channels_last(Match& m, Edge* edge, std::size_t rank) {
  if (edge == nullptr || edge->type.has_rank(0)) return edge;
  if (Edge* source = channels_last_source(edge)) return source;
  if (const std::optional<SplitPart> part = channels_last_part(edge))
    return slice_part(m, *edge->producer, *part);
  if (rank_of(edge) < rank) {
    Ints shape(edge->weight->shape.begin(), edge->weight->shape.end());
    shape.insert(shape.begin(), rank - shape.size(), 1);
    edge = m.reshape(edge, shape);
  }
  Edge* result = m.transpose(edge, channels_last_permutation(rank));
  result->layout = Layout::ChannelsLast;
  return result;
}

/// Builds a node on channels-last inputs, and gives its result in the standard layout.
Edge* build_channels_last(Match& m, NodeSpec spec) {
  Edge* result = m.build(std::move(spec));
  result->layout = Layout::ChannelsLast;
  return m.transpose(result, channels_first_permutation(rank_of(result)));
}

bool is_image(const Match& m) {
  const std::size_t rank = rank_of(m["x"]);
  return is_float(m) && rank >= 3 && rank <= 2 + kImageAxes && m.result().dims;
}

void add_spatial(RewritePass& rules, std::string_view type, std::string_view channels_last_type,
                 RewritePass::Guard guard = is_image) {
  rules.add(op(type, {any("x")}), std::move(guard), [=](Match& m) {
    NodeSpec spec = spec_of(m.root());
    spec.op_type = channels_last_type;
    spec.domain = kFerruleDomain;
    spec.inputs[0] = to_channels_last(m, m["x"], rank_of(m["x"]));
    return build_channels_last(m, std::move(spec));
  });
}

/// Lowering, which is over, is what lets a Transpose take elements narrower than a byte.
bool has_whole_bytes(const Edge* edge) { return edge == nullptr || bit_width(edge->type.dtype) % 8 == 0; }

bool can_sink(const Match& m) {
  const std::size_t rank = rank_of(m.root().outputs[0]);
  const std::vector<Edge*>& inputs = m.root().inputs;
  return std::ranges::any_of(inputs, is_from_channels_last) && rank >= 3 &&
         has_whole_bytes(m.root().outputs[0]) && std::ranges::all_of(inputs, has_whole_bytes) &&
         std::ranges::all_of(
             inputs, [&](const Edge* input) { return input == nullptr || is_free_to_convert(input, rank); });
}

NodeSpec with_channels_last_inputs(Match& m) {
  NodeSpec spec = spec_of(m.root());
  for (Edge*& input : spec.inputs) input = to_channels_last(m, input, m.result().dims->size());
  return spec;
}

Edge* sink_through_concat(Match& m) {
  const std::size_t rank = m.result().dims->size();
  NodeSpec spec = with_channels_last_inputs(m);
  spec.attributes.set(
      "axis", channels_first_permutation(rank)[ShapeContext::axis(spec.attributes.get_int("axis", 1), rank)]);
  return build_channels_last(m, std::move(spec));
}

/// For a node whose first input is an image, and whose others say what to do with its axes.
bool can_sink_image(const Match& m) {
  return is_from_channels_last(m["x"]) && m.result().dims && has_whole_bytes(m.root().outputs[0]);
}

Edge* sink_image(Match& m, NodeSpec spec) {
  spec.inputs[0] = to_channels_last(m, m["x"], rank_of(m["x"]));
  return build_channels_last(m, std::move(spec));
}

/// A list that is an attribute or an input, if the node has it and it is constant.
std::optional<Ints> constant_list(const Match& m, std::string_view name, std::size_t index) {
  const Edge* input = m.root().input(index);
  if (input == nullptr) return optional_list(m.root(), name, nullptr);
  if (!input->is_constant()) return std::nullopt;
  const Tensor value = m.value(input);
  return optional_list(m.root(), name, &value);
}

// Where Pad and Slice have their axes.
constexpr std::size_t kAxesInput = 3;

/// The axes that a Slice or a Pad works on, with the channels last, if they are known.
std::optional<Ints> listed_axes(const Match& m) {
  const Node& node = m.root();
  const std::size_t rank = rank_of(m["x"]);
  std::optional<Ints> axes = constant_list(m, "axes", kAxesInput);
  if (!axes && node.input(kAxesInput) == nullptr) {
    if (node.is("Pad")) {
      axes = identity_permutation(rank);
    } else if (const std::optional<Ints> starts = constant_list(m, "starts", 1)) {
      axes = identity_permutation(starts->size());
    }
  }
  return axes ? std::optional(moved_axes(*axes, rank)) : std::nullopt;
}

/// In the newest opset, both name their axes in an input, so the other lists stay as they are.
Edge* sink_through_listed_axes(Match& m) {
  const Node& node = m.root();
  NodeSpec spec{node.op_type, node.inputs};
  spec.inputs.resize(std::max(spec.inputs.size(), kAxesInput + 1));
  spec.inputs[kAxesInput] = int_list(m, listed_axes(m).value());
  for (const auto& [name, value] : node.attributes) {
    if (name == "mode") spec.attributes.set(name, value);
    if (name == "pads" || name == "starts") spec.inputs[1] = int_list(m, node.attributes.get_ints(name));
    if (name == "ends") spec.inputs[2] = int_list(m, node.attributes.get_ints(name));
    if (name == "value") spec.inputs[2] = m.add_floats({node.attributes.get_float(name, 0)}, {});
  }
  return sink_image(m, std::move(spec));
}

/// Upsampling makes the transpose behind it larger, which pays only if a reader takes that away.
bool has_channels_last_reader(const Match& m) {
  return std::ranges::any_of(
      m.root().outputs[0]->uses | std::views::take(kReadersSearched), [](const Use& use) {
        const Node& reader = *use.node;
        return reader.is("Conv") || reader.is("ConvTranspose") || reader.is("Concat") || reader.is("Pad") ||
               (reader.is_understood() && reader.op->has(kElementwise) && reader.output() != nullptr &&
                !reader.output()->is_output);
      });
}

// Before the first, Resize has nothing but scales, and from the second on it may name its axes.
constexpr std::int64_t kResizeWithSizes = 11;
constexpr std::int64_t kResizeWithAxes = 18;

bool can_sink_resize(const Match& m) {
  const Edge* scales = m.root().input(1);
  const bool has_only_scales = m.root().is("Upsample") || m.root().opset < kResizeWithSizes;
  return is_float(m) && can_sink_image(m) && has_channels_last_reader(m) &&
         (!has_only_scales || (scales != nullptr && scales->is_constant()));
}

Edge* sink_through_resize(Match& m) {
  const std::size_t rank = rank_of(m["x"]);
  NodeSpec spec = spec_of(m.root());
  if (spec.op_type == "Upsample" || spec.opset < kResizeWithSizes) {
    spec.inputs[1] = m.add({"Gather", {spec.inputs[1], int_list(m, channels_last_permutation(rank))}});
  } else {
    const Ints axes = spec.attributes.get_ints("axes", identity_permutation(rank));
    spec.attributes.set("axes", moved_axes(axes, rank));
    spec.opset = std::max(spec.opset, kResizeWithAxes);
  }
  return sink_image(m, std::move(spec));
}

/// Whether a Reshape regroups only the spatial axes, with a target whose entries keep their meaning when they
/// move. A 0 would not.
bool regroups_pixels(const Match& m) {
  const std::optional<Dims>& target = m["shape"]->type.contents;
  if (channels_last_source(m["x"]) == nullptr || !is_float(m) || !target || target->size() < 3 ||
      !m.result().dims)
    return false;
  const Dims& input = *m["x"]->type.dims;
  const bool replaces_channels = m["shape"]->is_constant() && input[1].is_constant() && input[1].value() > 0;
  return same(std::span(input).first(2), std::span(*m.result().dims).first(2)) &&
         std::none_of(target->begin() + (replaces_channels ? 2 : 1), target->end(),
                      [](Dim dim) { return dim.is(0) || dim.is_unknown(); });
}

Edge* sink_through_reshape(Match& m) {
  NodeSpec spec = spec_of(m.root());
  if (std::optional<Ints> target = constant_list(m, "shape", 1); target && (*target)[1] == 0) {
    (*target)[1] = (*m["x"]->type.dims)[1].value();
    spec.inputs[1] = int_list(m, *target);
  }
  spec.inputs[1] =
      m.add({"Gather", {spec.inputs[1], int_list(m, channels_last_permutation(m.result().dims->size()))}});
  return sink_image(m, std::move(spec));
}

bool can_sink_depth_to_space(const Match& m) {
  // Other devices may lack the nodes that it becomes.
  return is_float(m) && m.root().device.type == DeviceType::Cpu && can_sink_image(m) &&
         has_channels_last_reader(m) && (*m.result().dims)[1].is_constant() &&
         (*m.result().dims)[1].value() > 0;
}

Edge* sink_through_depth_to_space(Match& m) {
  const auto [size, is_innermost] = block_params(m.root());
  const std::int64_t channels = (*m.result().dims)[1].value();
  Edge* x = to_channels_last(m, m["x"], 4);
  Edge* blocks = m.add({"Reshape",
                        {x, int_list(m, is_innermost ? Ints{0, 0, 0, channels, size, size}
                                                     : Ints{0, 0, 0, size, size, channels})}});
  Edge* rows = m.transpose(blocks, is_innermost ? Ints{0, 1, 4, 2, 5, 3} : Ints{0, 1, 3, 2, 4, 5});
  Edge* shape = m.add({"Mul",
                       {m.add({"Div", {m.add({"Shape", {x}}), int_list(m, {1, 1, 1, size * size})}}),
                        int_list(m, {1, size, size, 1})}});
  return build_channels_last(m, {"Reshape", {rows, shape}, {{"allowzero", std::int64_t{1}}}});
}

bool can_sink_group_norm(const Match& m) {
  // Only the CPU has the kernel. In opset 18, the scales are the groups' and not the channels'.
  const Node& node = m.root();
  return is_float(m) && node.device.type == DeviceType::Cpu && can_sink_image(m) &&
         (*m["x"]->type.dims)[1].is_constant() && (*m["x"]->type.dims)[1].value() > 0 &&
         statistics_type(node) == DataType::Float32 &&
         same(group_norm_params(node, (*m["x"]->type.dims)[1]).scales, (*m["x"]->type.dims)[1]);
}

Edge* sink_through_group_norm(Match& m) {
  const GroupNormParams params = group_norm_params(m.root(), (*m["x"]->type.dims)[1]);
  return sink_image(m, {"ChannelsLastGroupNorm",
                        m.root().inputs,
                        {{"epsilon", params.epsilon}, {"num_groups", params.groups.value()}},
                        std::string(kFerruleDomain)});
}

/// A transpose is not worth computing for the sake of its shape.
Edge* read_channels_last_shape(Match& m) {
  Edge* places = int_list(m, channels_first_permutation(rank_of(m["x"])));
  const Attributes& range = m.root().attributes;
  places = m.add(
      {"Slice",
       {places, int_list(m, {range.get_int("start", 0)}), int_list(m, {range.get_int("end", kMaxRank)})}});
  return m.build({"Gather", {m.add({"Shape", {channels_last_source(m["x"])}}), places}});
}

/// The reduction, if it is one of a transposed tensor over exactly its spatial axes.
std::optional<ReduceParams> spatial_reduction(const Match& m) {
  if (!is_float(m) || channels_last_source(m["x"]) == nullptr) return std::nullopt;
  ReduceParams spatial;
  for (std::size_t axis = 2; axis < rank_of(m["x"]); ++axis) spatial.axes.set(axis);
  if (m.root().op_type.starts_with("Global")) return spatial;
  const std::optional<ReduceParams> params = known_reduction(m, m.root());
  return params && params->axes == spatial.axes ? params : std::nullopt;
}

void add_reduction(RewritePass& rules, const Pattern& pattern, std::string_view type) {
  rules.add(
      pattern, [](const Match& m) { return spatial_reduction(m).has_value(); },
      [=](Match& m) {
        const bool keep_dims = spatial_reduction(m).value().keep_dims;
        Ints axes = identity_permutation(rank_of(m["x"]) - 1);
        axes.erase(axes.begin());
        NodeSpec spec{std::string(type),
                      {channels_last_source(m["x"]), int_list(m, axes)},
                      {{"keepdims", std::int64_t{keep_dims ? 1 : 0}}}};
        return keep_dims ? build_channels_last(m, std::move(spec)) : m.build(std::move(spec));
      });
}

}  // namespace

std::shared_ptr<const Pass> use_channels_last() {
  auto rules = std::make_shared<RewritePass>("use_channels_last");
  const Pattern x = any("x");
  add_spatial(*rules, "Conv", "FusedConv");
  add_spatial(*rules, "ConvTranspose", "FusedConvTranspose");
  add_spatial(*rules, "LRN", "ChannelsLastLRN",
              [](const Match& m) { return is_image(m) && is_from_channels_last(m["x"]); });
  add_spatial(*rules, "MaxPool", "ChannelsLastMaxPool");
  add_spatial(*rules, "AveragePool", "ChannelsLastAveragePool");
  add_reduction(*rules, op("GlobalAveragePool", {x}) | op("ReduceMean", {x}), "ReduceMean");
  add_reduction(*rules, op("GlobalMaxPool", {x}) | op("ReduceMax", {x}), "ReduceMax");
  // At once, since at rank 3 the result would pass for a transposed image, and sink.
  rules->add(
      op("Transpose", {x}),
      [](const Match& m) {
        return channels_last_source(m["x"]) != nullptr &&
               transpose_permutation(m.root(), rank_of(m["x"])) == channels_last_permutation(rank_of(m["x"]));
      },
      [](Match& m) { return channels_last_source(m["x"]); });
  rules->add(op("Reshape", {x, any("shape")}), regroups_pixels, sink_through_reshape);
  rules->add(op("DepthToSpace", {x}), can_sink_depth_to_space, sink_through_depth_to_space);
  rules->add(op("InstanceNormalization", {x}) | op("GroupNormalization", {x}), can_sink_group_norm,
             sink_through_group_norm);
  rules->add(
      op("QuantizeLinear", {x}) | op("DequantizeLinear", {x}),
      [](const Match& m) { return can_sink_image(m) && has_one_scale(m.root()); },
      [](Match& m) { return sink_image(m, spec_of(m.root())); });
  rules->add(op("Concat"), can_sink, sink_through_concat);
  rules->add(
      op("Pad", {x}) | op("Slice", {x}),
      [](const Match& m) { return is_float(m) && can_sink_image(m) && listed_axes(m); },
      sink_through_listed_axes);
  rules->add(op("Resize", {x}) | op("Upsample", {x}), can_sink_resize, sink_through_resize);
  rules->add(
      op("Shape", {x}), [](const Match& m) { return channels_last_source(m["x"]) != nullptr; },
      read_channels_last_shape);
  rules->add(
      any_op(), [](const Match& m) { return m.root().op->has(kElementwise) && can_sink(m); },
      [](Match& m) { return build_channels_last(m, with_channels_last_inputs(m)); });
  return rules;
}

}  // namespace ferrule::detail
