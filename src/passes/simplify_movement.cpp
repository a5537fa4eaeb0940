#include <algorithm>

#include "ir/operator.hpp"
#include "ops/movement.hpp"
#include "ops/permutation.hpp"
#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::detail {
namespace {

Edge* first_input(Match& m) { return m.root().inputs[0]; }

bool has_rank(const Match& m) { return m["x"]->type.dims.has_value(); }

Ints perm_of(const Node& transpose) {
  return transpose_permutation(transpose, transpose.inputs[0]->type.dims->size());
}

bool keeps_shape(const Match& m) {
  return has_rank(m) && m.result().dims && same(*m["x"]->type.dims, *m.result().dims);
}

/// A target with an entry that only a run knows must stay, to be checked against the input.
bool has_known_target(const Match& m) {
  const Edge* target = m.root().input(1);
  return target == nullptr ||
         (target->type.contents && std::ranges::none_of(*target->type.contents, &Dim::is_unknown));
}

/// A constant target that gives a Reshape's result, with 0 for each size that stays at its place.
std::optional<Ints> constant_target(const Match& m) {
  const std::optional<Dims>& target = m["shape"]->type.contents;
  if (!has_rank(m) || !has_known_target(m) || !m.result().dims) return std::nullopt;
  const Dims& input = *m["x"]->type.dims;
  Ints entries;
  for (std::size_t axis = 0; axis < target->size(); ++axis) {
    const Dim size = (*m.result().dims)[axis];
    if (size.is_constant() && size.value() > 0) {
      entries.push_back(size.value());
    } else if (axis < input.size() && same(size, input[axis])) {
      entries.push_back(0);
    } else if ((*target)[axis].is(-1)) {
      entries.push_back(-1);
    } else {
      return std::nullopt;
    }
  }
  return entries;
}

Edge* build_reshape(Match& m, const Ints& target) {
  return m.build({"Reshape",
                  {m["x"], m.add(Tensor::from(target, {std::ssize(target)}))},
                  {},
                  "",
                  std::max<std::int64_t>(m.root().opset, 5)});
}

/// The target of a Reshape that does what a Transpose does which moves only axes of size 1.
std::optional<Ints> transpose_as_reshape(const Match& m) {
  if (!has_rank(m)) return std::nullopt;
  const Ints perm = perm_of(m.root());
  const Dims& input = *m["x"]->type.dims;
  Ints order;
  Ints target;
  for (std::size_t axis = 0; axis < perm.size(); ++axis) {
    const Dim size = input[static_cast<std::size_t>(perm[axis])];
    if (!size.is(1)) order.push_back(perm[axis]);
    if (size.is(0) || (!size.is_constant() && !same(size, input[axis]))) return std::nullopt;
    target.push_back(size.is_constant() ? size.value() : 0);
  }
  return std::ranges::is_sorted(order) ? std::optional(target) : std::nullopt;
}

Ints swap_last_two(std::size_t rank) {
  Ints perm = identity_permutation(rank);
  std::swap(perm[rank - 2], perm[rank - 1]);
  return perm;
}

/// Whether matrices are regrouped into another batch, transposed, and regrouped as they were.
bool transposes_matrices(const Match& m) {
  const std::optional<Dims>& flat = m["flat"]->type.dims;
  if (!has_rank(m) || !flat || !m.result().dims) return false;
  const Dims& input = *m["x"]->type.dims;
  return input.size() >= 2 && flat->size() >= 2 && same(std::span(input).last(2), std::span(*flat).last(2)) &&
         perm_of(m.node("swapped")) == swap_last_two(flat->size()) &&
         same(permuted(input, swap_last_two(input.size())), *m.result().dims);
}

void add_removals(RewritePass& rules) {
  const Pattern x = any("x");
  const auto always = [](const Match& /*m*/) { return true; };
  rules.add(op("Identity"), always, first_input);
  rules.add(op("Dropout"), [](const Match& m) { return m.root().input(2) == nullptr; }, first_input);
  rules.add(
      op("Cast", {x}), [](const Match& m) { return m["x"]->type.dtype == m.result().dtype; }, first_input);
  rules.add(
      op("Reshape", {x}) | op("Expand", {x}) | op("Flatten", {x}),
      [](const Match& m) { return keeps_shape(m) && has_known_target(m); }, first_input);
  rules.add(op("Concat"), [](const Match& m) { return m.root().inputs.size() == 1; }, first_input);
  rules.add(x * scalar(1) | x / scalar(1), always, [](Match& m) { return m["x"]; });
  rules.add(
      op("Transpose", {x}),
      [](const Match& m) { return has_rank(m) && std::ranges::is_sorted(perm_of(m.root())); }, first_input);
}

}  // namespace

std::shared_ptr<const Pass> simplify_movement() {
  auto rules = std::make_shared<RewritePass>("simplify_movement");
  const Pattern x = any("x");
  add_removals(*rules);

  // A constant target reads no shape, so it leaves the tensors around it with one reader each.
  rules->add(
      op("Reshape", {x, any("shape")}),
      [](const Match& m) { return !m["shape"]->is_constant() && constant_target(m); },
      [](Match& m) { return build_reshape(m, constant_target(m).value()); });

  rules->add(op("Transpose", {op("Transpose", {x}).named("inner").shared()}), has_rank, [](Match& m) {
    return m.build({"Transpose",
                    {m["x"]},
                    {{"perm", permuted(perm_of(m.node("inner")), perm_of(m.root()))}},
                    "",
                    m.root().opset});
  });

  rules->add(op("Reshape", {op("Transpose", {op("Reshape", {x}).named("flat")}).named("swapped")}),
             transposes_matrices, [](Match& m) {
               return m.build({"Transpose",
                               {m["x"]},
                               {{"perm", swap_last_two(m["x"]->type.dims->size())}},
                               "",
                               m.root().opset});
             });
  return rules;
}

std::shared_ptr<const Pass> transposes_to_views() {
  auto rules = std::make_shared<RewritePass>("transposes_to_views");
  rules->add(
      op("Transpose", {any("x")}), [](const Match& m) { return transpose_as_reshape(m).has_value(); },
      [](Match& m) { return build_reshape(m, transpose_as_reshape(m).value()); });
  return rules;
}

}  // namespace ferrule::detail
