#include "passes/axes.hpp"

namespace ferrule::detail {

bool is_per_channel(const Edge& constant, const TypeInfo& tensor) {
  const Shape& shape = constant.weight->shape;
  if (!tensor.dims || tensor.dims->empty() || !tensor.dims->back().is_constant() ||
      shape.rank() > tensor.dims->size())
    return false;
  const std::int64_t count = shape.element_count();
  return count == 1 || (count > 0 && count == shape.back() && tensor.dims->back().is(count));
}

Edge* channel_vector(Match& match, Edge* constant, std::int64_t channels) {
  const Shape& shape = constant->weight->shape;
  if (shape == Shape{channels}) return constant;
  const Tensor value = match.value(constant);
  if (shape.element_count() == channels) return match.add(value.clone().reshaped({channels}));
  return match.add_floats(Floats(static_cast<std::size_t>(channels), match.floats(constant)[0]), {channels});
}

bool likely_same(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  return a && b &&
         std::ranges::equal(*a, *b, [](Dim x, Dim y) { return may_equal(x, y) && x.is(1) == y.is(1); });
}

std::optional<ReduceParams> known_reduction(const Match& match, const Node& node) {
  const std::optional<Dims>& dims = node.inputs[0]->type.dims;
  const Edge* axes = node.input(1);
  if (!dims || (axes != nullptr && !axes->is_constant())) return std::nullopt;
  const Tensor value = axes != nullptr ? match.value(axes) : Tensor();
  return reduce_params(node, dims->size(), axes != nullptr ? &value : nullptr);
}

}  // namespace ferrule::detail
