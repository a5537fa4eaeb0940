// Operators that rearrange, cut, join and repeat elements by a regular pattern.
#include "ops/movement.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/arguments.hpp"
#include "ops/contents.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

/// No address space holds an axis this long, so a Slice's bound or step from here on is past any end.
constexpr std::int64_t kBeyondAnySize = std::int64_t{1} << 57;

/// Slice and Pad work on the leading axes unless they are told which.
Ints leading_axes(std::size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The `count` axes that the input at `index` names; nothing if they are not known yet.
std::optional<std::vector<std::size_t>> chosen_axes(const ShapeContext& context, std::size_t index,
                                                    std::size_t count) {
  const std::optional<Dims> list = optional_list(context, "axes", index);
  const std::optional<Ints> axes = list ? to_constants(*list) : leading_axes(count);
  if (!axes) return std::nullopt;
  context.require(axes->size() == count, "'axes' has {} entries, but {} are needed", axes->size(), count);
  return distinct_axes(*axes, context.dims(0).size());
}

/// Records what holds even if the rule cannot go on.
const Dims& keep_rank(ShapeContext& context) {
  const Dims& dims = context.dims(0);
  context.set_dims(Dims(dims.size(), Dim::unknown()));
  return dims;
}

void transpose_rule(ShapeContext& context) {
  if (const Ints* given = context.attributes().find<Ints>("perm")) {
    context.set_dims(Dims(given->size(), Dim::unknown()));
  }
  const Dims& input = context.dims(0);
  const Ints permutation = transpose_permutation(context.node(), input.size());
  Dims dims(input.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = input[permutation[axis]];
  context.set_dims(std::move(dims));
  move_contents(context, [&](Shape& index) {
    const Shape moved = index;
    for (std::size_t axis = 0; axis < moved.rank(); ++axis) index[permutation[axis]] = moved[axis];
  });
}

void concat_contents(ShapeContext& context, std::size_t axis) {
  bool is_followed = false;
  for (std::size_t i = 0; i < context.input_count(); ++i)
    is_followed |= context.followed_contents(i) != nullptr;
  if (!is_followed) return;

  set_contents(context.output(), [&](Shape index) {
    for (std::size_t i = 0; context.dims(i)[axis].is_constant(); ++i) {
      const std::int64_t size = context.dims(i)[axis].value();
      if (index[axis] < size) return content_at(context, i, index);
      index[axis] -= size;
    }
    return Dim::unknown();
  });
}

void concat_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  std::size_t first = 0;
  while (first + 1 < context.input_count() && !context.input(first).dims) ++first;
  const Dims& reference = context.dims(first);
  const std::size_t axis = concat_axis(context.node(), reference.size());

  Dims dims = reference;
  Dim total = 0;
  for (std::size_t i = 0; i < context.input_count(); ++i) {
    const std::optional<Dims>& part = context.input(i).dims;
    if (!part) {
      total = Dim::unknown();
      continue;
    }
    context.require(part->size() == dims.size(), "{} and {} differ in rank", reference, *part);
    total = total + (*part)[axis];
    for (std::size_t other = 0; other < dims.size(); ++other) {
      if (other == axis) continue;
      context.require(may_equal(dims[other], (*part)[other]),
                      "the inputs may differ only on axis {}, but axis {} has the sizes {} and {}", axis,
                      other, dims[other], (*part)[other]);
      dims[other] = merge(dims[other], (*part)[other]);
    }
  }
  dims[axis] = total;
  context.set_dims(std::move(dims));
  concat_contents(context, axis);
}

/// The size of each of Split's outputs along an axis of `size`.
Dims split_sizes(const ShapeContext& context, Dim size) {
  const auto count = static_cast<std::int64_t>(context.output_count());
  const std::int64_t* stated_count = context.attributes().find<std::int64_t>("num_outputs");
  if (std::optional<Dims> sizes = optional_list(context, "split", 1); sizes && !sizes->empty()) {
    context.require(stated_count == nullptr, "give 'split' or 'num_outputs', not both");
    context.require(std::ssize(*sizes) == count, "'split' has {} sizes for {} outputs", sizes->size(), count);
    require_sizes(context, "split", *sizes);
    const Dim total = std::accumulate(sizes->begin(), sizes->end(), Dim());
    context.require(may_equal(total, size), "the sizes {} add up to {}, but the axis has {}", *sizes, total,
                    size);
    return std::move(*sizes);
  }
  if (stated_count == nullptr) {
    const Dim part = floor_div(size, count);
    context.require(may_equal(part * count, size), "an axis of {} cannot be split into {} equal parts", size,
                    count);
    return Dims(context.output_count(), part);
  }
  context.require(*stated_count == count, "'num_outputs' is {}, but the node has {}", *stated_count, count);
  const Dim part = ceil_div(size, count);
  Dims sizes(context.output_count(), part);
  sizes.back() = size - part * (count - 1);
  context.require(!sizes.back().is_constant() || sizes.back().value() >= 0,
                  "an axis of {} is too short for {} parts of {} and a last one", size, count - 1, part);
  return sizes;
}

void split_rule(ShapeContext& context) {
  Dims dims = context.dims(0);
  const std::size_t axis = split_axis(context.node(), dims.size());
  const Dim whole = std::exchange(dims[axis], Dim::unknown());
  for (std::size_t i = 0; i < context.output_count(); ++i) context.output(i).dims = dims;

  const Dims sizes = split_sizes(context, whole);
  Dim start = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    (*context.output(i).dims)[axis] = sizes[i];
    if (start.is_constant()) move_contents(context, [&](Shape& index) { index[axis] += start.value(); }, i);
    start = start + sizes[i];
  }
}

void expand_rule(ShapeContext& context) {
  const Dims target = required_list(context, "shape", 1);
  require_sizes(context, "shape", target);
  const Dims& input = context.dims(0);
  context.set_dims(broadcast_dims(input, target));
  move_contents(context, [&](Shape& index) {
    const std::size_t added = index.rank() - input.size();
    Shape source;
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      source.push_back(input[axis].is(1) ? 0 : index[added + axis]);
    }
    index = source;
  });
}

void tile_rule(ShapeContext& context) {
  const Dims& input = keep_rank(context);
  Dims dims = required_list(context, "repeats", 1);
  context.require(dims.size() == input.size(), "'repeats' has {} entries for {} axes", dims.size(),
                  input.size());
  require_sizes(context, "repeats", dims);
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = input[axis] * dims[axis];
  context.set_dims(std::move(dims));
  move_contents(context, [&](Shape& index) {
    for (std::size_t axis = 0; axis < input.size(); ++axis) index[axis] %= input[axis].value();
  });
}

/// Exact for all bounds and for every step but 0.
SliceRange resolve_range(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (size == 0) return {};
  if (start < 0) start += size;
  if (end < 0) end += size;
  const bool forward = step > 0;
  start = std::clamp<std::int64_t>(start, 0, forward ? size : size - 1);
  end = std::clamp<std::int64_t>(end, forward ? 0 : -1, forward ? size : size - 1);
  const std::int64_t distance = forward ? end - start : start - end;
  if (distance <= 0) return {};
  const std::int64_t count = 1 + std::abs((distance - 1) / step);
  return {.start = start, .step = count == 1 ? 1 : step, .count = count};
}

bool is_at_least(Dim bound, std::int64_t limit) { return bound.is_constant() && bound.value() >= limit; }
bool is_at_most(Dim bound, std::int64_t limit) { return bound.is_constant() && bound.value() <= limit; }

/// A bound counted from the front and not below 0; unknown if its sign is.
Dim from_front(Dim bound, Dim size) {
  if (is_at_least(bound, kBeyondAnySize)) return size;
  if (is_at_most(bound, -kBeyondAnySize)) return 0;
  if (bound.is_non_negative()) return bound;
  return (Dim(-1) - bound).is_non_negative() ? max(size + bound, 0) : Dim::unknown();
}

/// How many elements lie between two bounds, in the simplest form that the usual slices have.
Dim forward_distance(Dim size, Dim start, Dim end) {
  const bool reaches_end = is_at_least(end, kBeyondAnySize) || same(end, size);
  const Dim first = from_front(start, size);
  if (reaches_end && !first.is(0) && is_at_most(start, -1)) return min(size, 0 - start);

  Dim last = reaches_end ? size : from_front(end, size);
  if (!reaches_end && !is_at_most(end, -1)) last = min(size, last);
  return first.is(0) ? last : max(last - first, 0);
}

/// The size of a sliced axis of which something is symbolic.
Dim symbolic_count(Dim size, Dim start, Dim end, Dim step) {
  if (!step.is_constant()) return Dim::unknown();
  const std::int64_t stride = std::abs(std::clamp(step.value(), -kBeyondAnySize, kBeyondAnySize));
  const bool reverses_all =
      (start.is(-1) || is_at_least(start, kBeyondAnySize)) && is_at_most(end, -kBeyondAnySize);
  Dim distance = Dim::unknown();
  if (step.value() > 0) {
    distance = forward_distance(size, start, end);
  } else if (reverses_all) {
    distance = size;
  }
  return stride == 1 ? distance : ceil_div(distance, stride);
}

void slice_rule(ShapeContext& context) {
  Dims dims = keep_rank(context);
  const Dims starts = required_list(context, "starts", 1);
  const Dims ends = required_list(context, "ends", 2);
  const Dims steps = optional_list(context, "steps", 4).value_or(Dims(starts.size(), 1));
  context.require(ends.size() == starts.size() && steps.size() == starts.size(),
                  "there are {} starts, {} ends and {} steps, but each axis needs one of each", starts.size(),
                  ends.size(), steps.size());
  const auto axes = chosen_axes(context, 3, starts.size());
  if (!axes) return;

  std::vector<SliceRange> ranges(dims.size());
  bool is_resolved = true;
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const std::size_t axis = (*axes)[i];
    context.require(!steps[i].is(0), "the step on axis {} is 0", axis);
    if (std::ranges::all_of(std::array{dims[axis], starts[i], ends[i], steps[i]}, &Dim::is_constant)) {
      ranges[axis] = resolve_range(dims[axis].value(), starts[i].value(), ends[i].value(), steps[i].value());
      dims[axis] = ranges[axis].count;
    } else {
      dims[axis] = symbolic_count(dims[axis], starts[i], ends[i], steps[i]);
      is_resolved = false;
    }
  }
  context.set_dims(std::move(dims));
  if (!is_resolved) return;
  move_contents(context, [&](Shape& index) {
    for (const std::size_t axis : *axes) index[axis] = ranges[axis].start + index[axis] * ranges[axis].step;
  });
}

PadMode pad_mode(const Node& node) {
  const std::string_view mode = node.attributes.get_string("mode", "constant");
  if (mode == "constant") return PadMode::Constant;
  if (mode == "reflect") return PadMode::Reflect;
  if (mode == "edge") return PadMode::Edge;
  if (mode == "wrap") return PadMode::Wrap;
  fail(ErrorCode::InvalidModel, "the mode {} is none of 'constant', 'reflect', 'edge' and 'wrap'",
       quote(mode));
}

Dim padded_size(const ShapeContext& context, PadMode mode, Dim size, Dim before, Dim after) {
  const Dim padded = size + (before + after);
  if (!padded.is_constant()) return padded;
  context.require(padded.value() >= 0, "the pads {} and {} remove more than an axis of {} has", before, after,
                  size);
  if (mode != PadMode::Constant && padded.value() > 0) {
    context.require(!is_at_most(size + min(before, 0) + min(after, 0), 0),
                    "the pads {} and {} leave nothing of an axis of {} for this mode to repeat", before,
                    after, size);
  }
  return padded;
}

void pad_rule(ShapeContext& context) {
  const PadMode mode = pad_mode(context.node());
  require_type(context, "constant_value", 2, context.dtype(0));
  if (mode == PadMode::Constant) require_one_element(context, "constant_value", 2);

  Dims dims = keep_rank(context);
  const Dims pads = required_list(context, "pads", 1);
  const std::size_t count = context.has_input(3) ? pads.size() / 2 : dims.size();
  context.require(pads.size() == 2 * count, "'pads' has {} entries, but needs two for each axis",
                  pads.size());
  const auto axes = chosen_axes(context, 3, count);
  if (!axes) return;
  for (std::size_t i = 0; i < count; ++i) {
    Dim& size = dims[(*axes)[i]];
    size = padded_size(context, mode, size, pads[i], pads[count + i]);
  }
  context.set_dims(std::move(dims));
}

}  // namespace

Ints transpose_permutation(const Node& node, std::size_t rank) {
  const Ints axes = leading_axes(rank);
  Ints permutation = node.attributes.get_ints("perm", Ints(axes.rbegin(), axes.rend()));
  if (!std::ranges::is_permutation(permutation, axes)) {
    fail(ErrorCode::InvalidModel, "'perm' is {}, but must name each of the {} axes once",
         to_dims(permutation), rank);
  }
  return permutation;
}

std::size_t concat_axis(const Node& node, std::size_t rank) {
  const Attributes& attributes = node.attributes;
  return ShapeContext::axis(
      node.opset < 4 ? attributes.get_int("axis", 1) : attributes.required<std::int64_t>("axis"), rank);
}

std::size_t split_axis(const Node& node, std::size_t rank) {
  return ShapeContext::axis(node.attributes.get_int("axis", 0), rank);
}

std::array<SliceRange, kMaxRank> slice_ranges(const Node& node, const Shape& shape,
                                              const SliceInputs& inputs) {
  const Ints starts = optional_list(node, "starts", inputs.starts).value();
  const Ints ends = optional_list(node, "ends", inputs.ends).value();
  const Ints axes = optional_list(node, "axes", inputs.axes).value_or(leading_axes(starts.size()));
  const Ints steps = optional_list(node, "steps", inputs.steps).value_or(Ints(starts.size(), 1));

  std::array<SliceRange, kMaxRank> ranges{};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) ranges[axis].count = shape[axis];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = ShapeContext::axis(axes[i], shape.rank());
    ranges[axis] = resolve_range(shape[axis], starts[i], ends[i], steps[i]);
  }
  return ranges;
}

PadParams pad_params(const Node& node, std::size_t rank, const Tensor* pads, const Tensor* axes) {
  const Ints amounts = optional_list(node, "pads", pads).value();
  const Ints padded_axes = optional_list(node, "axes", axes).value_or(leading_axes(rank));
  PadParams params{.mode = pad_mode(node), .value = node.attributes.get_float("value", 0)};
  for (std::size_t i = 0; i < padded_axes.size(); ++i) {
    const std::size_t axis = ShapeContext::axis(padded_axes[i], rank);
    params.before[axis] = amounts[i];
    params.after[axis] = amounts[padded_axes.size() + i];
  }
  return params;
}

void add_movement_operators(OperatorTable& table) {
  constexpr Arity kMany{1, kVariadic};
  constexpr std::uint32_t kSecond = inputs_at(1);
  table.add({.type = "Transpose", .rule = transpose_rule, .attributes = "perm"});
  table.add({.type = "Concat", .rule = concat_rule, .inputs = kMany, .attributes = "axis"});
  table.add({.type = "Split", .rule = split_rule, .outputs = kMany, .attributes = "axis split"});
  table.add({.type = "Split",
             .since = 13,
             .rule = split_rule,
             .inputs = {1, 2},
             .outputs = kMany,
             .attributes = "axis",
             .reads_values = kSecond});
  table.add({.type = "Split",
             .since = 18,
             .rule = split_rule,
             .inputs = {1, 2},
             .outputs = kMany,
             .attributes = "axis num_outputs",
             .reads_values = kSecond});
  table.add({.type = "Expand", .rule = expand_rule, .inputs = {2}, .reads_values = kSecond});
  table.add({.type = "Tile", .since = 6, .rule = tile_rule, .inputs = {2}, .reads_values = kSecond});
  table.add({.type = "Slice", .rule = slice_rule, .attributes = "starts ends axes"});
  table.add({.type = "Slice",
             .since = 10,
             .rule = slice_rule,
             .inputs = {3, 5},
             .reads_values = inputs_at(1, 2, 3, 4)});
  table.add({.type = "Pad", .since = 2, .rule = pad_rule, .attributes = "mode pads value"});
  table.add({.type = "Pad",
             .since = 11,
             .rule = pad_rule,
             .inputs = {2, 3},
             .attributes = "mode",
             .reads_values = kSecond});
  table.add({.type = "Pad",
             .since = 18,
             .rule = pad_rule,
             .inputs = {2, 4},
             .attributes = "mode",
             .reads_values = inputs_at(1, 3)});
}

}  // namespace ferrule::detail
