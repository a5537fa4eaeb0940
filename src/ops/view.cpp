// Operators whose output is their input's elements, in the same order.
#include <algorithm>

#include "ops/arguments.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void set_view(ShapeContext& context, Dims dims) {
  context.set_dims(std::move(dims));
  const Dims* contents = context.followed_contents(0);
  if (contents != nullptr && product(*context.output().dims).is(std::ssize(*contents))) {
    context.output().contents = *contents;
  }
}

void identity_rule(ShapeContext& context) {
  context.output() = context.input(0);
  set_view(context, context.dims(0));
}

/// The product of the sizes, leaving out the axes for which `is_skipped` holds.
template <typename Predicate>
Dim product_without(const Dims& dims, const Predicate& is_skipped) {
  Dim result = 1;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (!is_skipped(axis)) result = result * dims[axis];
  }
  return result;
}

/// A symbolic entry that turns out to be 0 copies the input's size instead. Exporters build targets from the
/// sizes of the data, so that this happens only when there is none.
bool names_its_size(Dim entry, const std::optional<Dims>& input, std::size_t axis, bool allow_zero) {
  if (input && std::ranges::any_of(*input, [&](Dim size) { return same(size, entry); })) return true;
  if (!entry.is_non_negative()) return false;
  if (entry.is_constant() || allow_zero) return true;
  return input && (axis >= input->size() || same(floor_div(product(*input), entry) * entry, product(*input)));
}

/// The size that each entry of a Reshape's target names by itself; unknown for -1 and for what could be -1.
Dims stated_sizes(const ShapeContext& context, const Dims& target, bool allow_zero) {
  const std::optional<Dims>& input = context.input(0).dims;
  Dims sizes(target.size(), Dim::unknown());
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    const Dim entry = target[axis];
    context.require(!entry.is_constant() || entry.value() >= -1, "the shape {} has a size below -1", target);
    if (!entry.is(0) || allow_zero) {
      if (names_its_size(entry, input, axis, allow_zero)) sizes[axis] = entry;
    } else if (input) {
      context.require(axis < input->size(), "the 0 in the shape {} copies axis {}, which {} does not have",
                      target, axis, *input);
      sizes[axis] = (*input)[axis];
    }
  }
  return sizes;
}

/// The size that the -1 at `open` stands for. Copied axes are left out on both sides, so that an empty batch
/// can be reshaped to [0, -1].
Dim remaining_size(const ShapeContext& context, const Dims& target, const Dims& sizes, std::size_t open,
                   bool allow_zero) {
  const Dims& input = context.dims(0);
  const auto is_copied = [&](std::size_t axis) {
    return !allow_zero && axis < target.size() && target[axis].is(0);
  };
  const Dim total = product_without(input, is_copied);
  const Dim others =
      product_without(sizes, [&](std::size_t axis) { return axis == open || is_copied(axis); });
  context.require(!others.is(0), "the shape {} has both a size of 0 and -1, which leaves the -1 open",
                  target);
  context.require(!total.is_constant() || !others.is_constant() || total.value() % others.value() == 0,
                  "{} cannot be reshaped to {}: {} is not a multiple of {}", input, target, total, others);
  return floor_div(total, others);
}

void reshape_rule(ShapeContext& context) {
  const Dims target = required_list(context, "shape", 1);
  const bool allow_zero = context.attributes().get_flag("allowzero");
  const auto is_open = [](Dim entry) { return entry.is(-1); };
  context.require(std::ranges::count_if(target, is_open) <= 1, "the shape {} has more than one -1", target);

  Dims sizes = stated_sizes(context, target, allow_zero);
  context.set_dims(sizes);
  const Dims& input = context.dims(0);
  const auto open = static_cast<std::size_t>(std::ranges::find_if(target, is_open) - target.begin());
  const auto unknown =
      static_cast<std::size_t>(std::ranges::find_if(sizes, &Dim::is_unknown) - sizes.begin());
  if (open < sizes.size()) {
    sizes[open] = remaining_size(context, target, sizes, open, allow_zero);
  } else if (unknown < sizes.size()) {
    // Whatever the entry turns out to be, the element count leaves it one size.
    const Dim others = product_without(sizes, [&](std::size_t axis) { return axis == unknown; });
    if (others.is_constant()) sizes[unknown] = floor_div(product(input), others);
  } else {
    context.require(may_equal(product(input), product(sizes)),
                    "{} cannot be reshaped to {}: it has {} elements, not {}", input, target, product(input),
                    product(sizes));
  }
  set_view(context, std::move(sizes));
}

void flatten_rule(ShapeContext& context) {
  context.set_dims(Dims(2, Dim::unknown()));
  const std::span<const Dim> dims = context.dims(0);
  const std::int64_t given = context.attributes().get_int("axis", 1);
  const std::size_t axis = given == std::ssize(dims) ? dims.size() : ShapeContext::axis(given, dims.size());
  set_view(context, {product(dims.first(axis)), product(dims.subspan(axis))});
}

void squeeze_rule(ShapeContext& context) {
  Dims dims = context.dims(0);
  const std::optional<Dims> list = optional_list(context, "axes", 1);
  if (!list) {
    // Any symbolic size may be 1, so the rank is known only if all are constants.
    if (!to_constants(dims)) return;
    std::erase_if(dims, [](Dim size) { return size.is(1); });
    return set_view(context, std::move(dims));
  }

  context.require(list->size() <= dims.size(), "{} has fewer axes than the {} to remove", dims, list->size());
  const std::optional<Ints> given = to_constants(*list);
  if (!given) return context.set_dims(Dims(dims.size() - list->size(), Dim::unknown()));

  std::vector<std::size_t> axes = distinct_axes(*given, dims.size());
  std::ranges::sort(axes, std::greater());
  for (const std::size_t axis : axes) {
    context.require(may_equal(dims[axis], 1),
                    "axis {} has the size {}, and only one of size 1 can be removed", axis, dims[axis]);
    dims.erase(dims.begin() + static_cast<std::ptrdiff_t>(axis));
  }
  set_view(context, std::move(dims));
}

void unsqueeze_rule(ShapeContext& context) {
  const Dims list = required_list(context, "axes", 1);
  Dims dims = context.dims(0);
  const std::size_t rank = dims.size() + list.size();
  const std::optional<Ints> given = to_constants(list);
  if (!given) return context.set_dims(Dims(rank, Dim::unknown()));

  std::vector<std::size_t> axes = distinct_axes(*given, rank);
  std::ranges::sort(axes);
  for (const std::size_t axis : axes) dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  set_view(context, std::move(dims));
}

}  // namespace

void add_view_operators(OperatorTable& table) {
  const auto add_view = [&](Operator op) {
    op.traits |= kView;
    if (op.inputs.max > 1) op.reads_values = inputs_at(1);
    table.add(op);
  };
  add_view({.type = "Identity", .rule = identity_rule, .traits = kTakesContainers});
  add_view({.type = "Flatten", .rule = flatten_rule, .attributes = "axis"});
  add_view({.type = "Reshape", .rule = reshape_rule, .attributes = "shape consumed_inputs"});
  add_view({.type = "Reshape", .since = 5, .rule = reshape_rule, .inputs = {2}});
  add_view({.type = "Reshape", .since = 14, .rule = reshape_rule, .inputs = {2}, .attributes = "allowzero"});
  add_view({.type = "Squeeze", .rule = squeeze_rule, .attributes = "axes"});
  add_view({.type = "Squeeze", .since = 13, .rule = squeeze_rule, .inputs = {1, 2}});
  add_view({.type = "Unsqueeze", .rule = unsqueeze_rule, .attributes = "axes"});
  add_view({.type = "Unsqueeze", .since = 13, .rule = unsqueeze_rule, .inputs = {2}});
}

}  // namespace ferrule::detail
