#include "passes/strided_view.hpp"

#include <algorithm>
#include <ranges>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/permutation.hpp"

namespace ferrule::detail {
namespace {

// Twice what any exporter writes between a projection and its attention. It keeps a pass linear.
constexpr std::size_t kLongestWay = 16;

/// Each new axis must lie within one run of contiguous old ones.
bool reshape(StridedView& view, const Dims& sizes) {
  Dims strides(sizes.size(), 0);
  std::size_t old = view.sizes.size();
  Dim left = 1;
  Dim stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis].is(1)) continue;
    while (!same(floor_div(left, sizes[axis]) * sizes[axis], left)) {
      if (old-- == 0) return false;
      if (view.sizes[old].is(1)) continue;
      if (left.is(1)) stride = view.strides[old];
      if (!same(view.strides[old], stride * left)) return false;
      left = left * view.sizes[old];
    }
    strides[axis] = stride;
    stride = stride * sizes[axis];
    left = floor_div(left, sizes[axis]);
  }
  view.strides = std::move(strides);
  return true;
}

bool pick_slice(StridedView& view, const Node& gather, const WeightResolver& weights) {
  const Edge& indices = *gather.inputs[1];
  const std::size_t axis = gather_axis(gather, view.sizes.size());
  if (!indices.is_constant() || !indices.type.has_rank(0) || !view.sizes[axis].is_constant()) return false;
  const std::int64_t index = to_int64s(weights.load(*indices.weight))[0];
  if (index < 0 || index >= view.sizes[axis].value()) return false;
  view.offset = view.offset + view.strides[axis] * index;
  view.strides.erase(view.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  return true;
}

/// Takes the view from the node's first input to `result`.
bool follow(StridedView& view, const Node& node, const Edge& result, const WeightResolver& weights) {
  const std::size_t rank = view.sizes.size();
  // A target that only a run knows must stay, to be checked.
  const bool has_constant_target = node.input(1) == nullptr || node.input(1)->is_constant();
  if (node.op->has(kView)) return has_constant_target && reshape(view, *result.type.dims);
  if (node.is("Gather")) return pick_slice(view, node, weights);
  if (node.is("Transpose")) view.strides = permuted(view.strides, transpose_permutation(node, rank));
  if (!node.is("Split")) return node.is("Transpose");
  const std::size_t axis = split_axis(node, rank);
  for (const Edge* part : node.outputs) {
    if (part == &result) break;
    view.offset =
        view.offset + (part->type.dims ? (*part->type.dims)[axis] : Dim::unknown()) * view.strides[axis];
  }
  return has_constant_target;
}

}  // namespace

std::optional<StridedView> view_of(const Node& reader, std::size_t input,
                                   FunctionRef<bool(const Edge&)> is_source, const WeightResolver& weights) {
  Edge* edge = reader.inputs[input];
  std::vector<const Edge*> way;
  for (; edge->type.dims && !is_source(*edge); edge = edge->producer->inputs[0]) {
    const Node* node = edge->producer;
    if (way.size() == kLongestWay || node == nullptr || !node->is_understood() || node->input(0) == nullptr ||
        node->provider != reader.provider)
      return std::nullopt;
    way.push_back(edge);
  }
  if (!edge->type.dims) return std::nullopt;
  StridedView view{.source = edge, .sizes = *edge->type.dims};
  for (std::size_t axis = 0; axis < view.sizes.size(); ++axis)
    view.strides.push_back(product(std::span(view.sizes).subspan(axis + 1)));
  for (const Edge* step : std::views::reverse(way)) {
    if (!follow(view, *step->producer, *step, weights)) return std::nullopt;
    view.sizes = *step->type.dims;
  }
  return view;
}

}  // namespace ferrule::detail
