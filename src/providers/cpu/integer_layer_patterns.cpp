// The forms in which a product or convolution of bytes reaches the provider.
#include <algorithm>
#include <cmath>

#include "ops/integer_layers.hpp"
#include "ops/matmul.hpp"
#include "ops/permutation.hpp"
#include "ops/quantize.hpp"
#include "ops/window.hpp"
#include "passes/rewrite.hpp"
#include "providers/cpu/integer_layer.hpp"
#include "providers/cpu/quantize.hpp"

namespace ferrule::detail::cpu {
namespace {

using enum DataType;

// Where the graph sums in floats, the integer sums must not wrap.
constexpr int64_t kMaxExactDepth = INT32_MAX / (255 * 255);

/// The axis of the weights that has the output channels.
std::size_t column_axis(const Node& product) {
  return product.is("Conv") || gemm_params(product).transpose_b ? 0 : 1;
}

bool is_layer(const Match& m) {
  const Node& product = m.node("product");
  const Shape& weights = m["w"]->weight->shape;
  if (!is_byte(m["x"]->type.dtype) || !is_byte(m["w"]->type.dtype) || weights.element_count() == 0)
    return false;
  if (!product.is("Conv")) return weights.rank() == 2;
  return weights.rank() <= 2 + kImageAxes && m["x"]->type.has_rank(weights.rank());
}

/// For a node whose first input is an image of this rank.
Edge* build_on_image(Match& m, NodeSpec spec, std::size_t rank) {
  const Ints perm = channels_last_permutation(rank);
  spec.inputs[0] = m.transpose(spec.inputs[0], perm);
  spec.inputs[0]->layout = Layout::ChannelsLast;
  Edge* result = m.build(std::move(spec));
  result->layout = Layout::ChannelsLast;
  return m.transpose(result, inverse_permutation(perm));
}

/// `inputs` has those of the layer that are not the first two.
Edge* build_layer(Match& m, std::vector<Edge*> inputs) {
  const Node& product = m.node("product");
  inputs[0] = m["x"];
  inputs[1] = m["w"];
  const std::string domain(kFerruleDomain);
  if (!product.is("Conv"))
    return m.build(
        {"IntegerLinear", inputs, {{"transB", int64_t{column_axis(product) == 0 ? 1 : 0}}}, domain});
  return build_on_image(m, {"IntegerConv", inputs, product.attributes, domain}, m["w"]->weight->shape.rank());
}

// The standard's integer operators expand to a product of bytes that are widened, less their zero points.

Pattern centered(const Pattern& bytes, std::string_view zero) {
  const Pattern wide = op("Cast", {bytes}).shared();
  return (wide - (op("Cast", {any(zero)}).shared() | constant(zero))).shared() | wide;
}

/// Whether a zero point, which folding may have widened, is made of values of this type.
bool holds_bytes(const Match& m, const Edge* zero, DataType type) {
  if (zero->type.dtype == type) return true;
  if (!zero->is_constant()) return false;
  const ByteGrid grid = byte_grid(type, 1, nullptr);
  const auto is_on_grid = [&](double value) {
    return value >= grid.low && value <= grid.high && value == std::trunc(value);
  };
  const Tensor values = m.value(zero);
  return (values.dtype() == Int32 && std::ranges::all_of(values.values<std::int32_t>(), is_on_grid)) ||
         (values.dtype() == Float64 && std::ranges::all_of(values.values<double>(), is_on_grid));
}

bool has_input_zero(const Match& m) {
  const Edge* zero = m["x_zero"];
  if (zero == nullptr) return true;
  const std::optional<Shape> shape = zero->type.static_shape();
  return shape && shape->rank() == 0 && holds_bytes(m, zero, m["x"]->type.dtype);
}

bool has_weight_zeros(const Match& m) {
  const Edge* zero = m["w_zero"];
  if (zero == nullptr) return true;
  const Shape& weights = m["w"]->weight->shape;
  if (!zero->is_constant() || zero->weight->shape.rank() > weights.rank()) return false;
  const Shape& shape = zero->weight->shape;
  const std::size_t axis = column_axis(m.node("product"));
  const std::size_t missing = weights.rank() - shape.rank();
  const bool is_per_column =
      axis >= missing && shape[axis - missing] == weights[axis] && shape.element_count() == weights[axis];
  return (shape.element_count() == 1 || is_per_column) && holds_bytes(m, zero, m["w"]->type.dtype);
}

bool is_integer_product(const Match& m) {
  return m.result().dtype == Int32 && is_layer(m) && has_input_zero(m) && has_weight_zeros(m);
}

Edge* build_integer_product(Match& m) {
  const auto narrowed = [&](Edge* zero, DataType type) {
    if (zero == nullptr || zero->type.dtype == type) return zero;
    return m.add({"Cast", {zero}, {{"to", static_cast<int64_t>(type)}}});
  };
  std::vector<Edge*> inputs(kIntegerLayerInputs);
  inputs[kInputZero] = narrowed(m["x_zero"], m["x"]->type.dtype);
  inputs[kWeightZero] = narrowed(m["w_zero"], m["w"]->type.dtype);
  return build_layer(m, std::move(inputs));
}

void add_integer_products(RewritePass& rules) {
  const std::vector<Pattern> factors = {centered(any("x"), "x_zero"), centered(constant("w"), "w_zero")};
  rules.add(op("MatMul", factors).named("product"), is_integer_product, build_integer_product);
  rules.add(
      op("Cast", {op("Cast", {op("Conv", factors).named("product")}).named("whole")}),
      [](const Match& m) {
        return m["product"]->type.dtype == Float64 && m["whole"]->type.dtype == Int64 &&
               m.node("product").input(kBiasInput) == nullptr && is_integer_product(m);
      },
      build_integer_product);
}

// In a QDQ graph, a float32 layer reads DequantizeLinear nodes.

bool has_column_scales(const Match& m) {
  const Node& node = m.node("weights");
  const Edge* scale = node.inputs[1];
  const QuantizeParams params = quantize_params(node);
  if (!scale->is_constant() || scale->type.dtype != Float32 || params.block_size != 0 ||
      (node.input(2) != nullptr && !node.input(2)->is_constant()))
    return false;
  return has_one_scale(node) ||
         ShapeContext::axis(params.axis, m["w"]->weight->shape.rank()) == column_axis(m.root());
}

bool is_dequantized_product(const Match& m) {
  if (m.result().dtype != Float32 || !is_layer(m) || !is_byte_conversion(m.node("input")) ||
      !has_column_scales(m))
    return false;
  if (const Edge* zero = m.node("input").input(2)) {
    const std::optional<Shape> shape = zero->type.static_shape();
    if (!shape || shape->element_count() != 1) return false;
  }
  const Shape& weights = m["w"]->weight->shape;
  const int64_t columns = weights[column_axis(m.root())];
  return weights.element_count() / columns <= kMaxExactDepth && is_product_with_bias(m.root(), columns);
}

Edge* build_dequantized_product(Match& m) {
  std::vector<Edge*> inputs(kIntegerLayerInputs);
  inputs[kBiasInput] = m.root().input(kBiasInput);
  inputs[kLayerScale] = m.add({"Mul", {m.node("input").inputs[1], m.node("weights").inputs[1]}});
  inputs[kInputZero] = m.node("input").input(2);
  inputs[kWeightZero] = m.node("weights").input(2);
  return build_layer(m, std::move(inputs));
}

void add_dequantized_products(RewritePass& rules) {
  const std::vector<Pattern> factors = {op("DequantizeLinear", {any("x")}).named("input").shared(),
                                        op("DequantizeLinear", {constant("w")}).named("weights").shared()};
  rules.add((op("Conv", factors) | op("MatMul", factors) | op("Gemm", factors)).named("product"),
            is_dequantized_product, build_dequantized_product);
}

// The largest byte stands for the largest number, so a pool between two layers needs no floats.

bool pools_bytes(const Match& m) {
  const std::optional<Dims>& dims = m["x"]->type.dims;
  // Fewer channels do not fill a vector.
  constexpr int64_t kMinChannels = 16;
  return is_byte(m["x"]->type.dtype) && dims && dims->size() >= 3 && dims->size() <= 2 + kImageAxes &&
         (*dims)[1].is_constant() && (*dims)[1].value() >= kMinChannels;
}

void add_byte_pools(RewritePass& rules) {
  const auto build = [](Match& m) {
    return build_on_image(
        m, {"ChannelsLastMaxPool", {m["x"]}, m.node("pool").attributes, std::string(kFerruleDomain)},
        m["x"]->type.dims->size());
  };
  rules.add(op("MaxPool", {any("x")}).named("pool"), pools_bytes, build);
  const Pattern input = op("DequantizeLinear", {any("x")}).named("input").shared();
  rules.add(
      op("QuantizeLinear", {op("MaxPool", {input}).named("pool")}),
      [](const Match& m) {
        const std::optional<ByteGrid> grid = constant_grid(m, m.root());
        return pools_bytes(m) && grid && std::isfinite(grid->scale * UINT8_MAX) &&
               grid == constant_grid(m, m.node("input"));
      },
      build);
}

/// A pattern cannot replace a node that has three results.
class QuantizeChannelsLast final : public Pass {
 public:
  std::string_view name() const override { return "quantize_channels_last"; }

  void run(Graph& graph, const PassContext& context) const override {
    for (Node* node : graph.sorted_nodes()) {
      if (node->is_dead || !node->is("DynamicQuantizeLinear") || !node->is_understood() ||
          node->provider != context.provider)
        continue;
      Edge* x = node->inputs[0];
      Edge* bytes = node->outputs[0];
      if (bytes == nullptr || !bytes->has_one_use() || !bytes->type.dims) continue;
      Node* transpose = bytes->uses[0].node;
      if (!transpose->is("Transpose") || !transpose->is_understood() || transpose->provider != node->provider)
        continue;
      // The two nodes trade places, and `bytes` becomes the transposed floats.
      Edge* result = transpose->outputs[0];
      Graph::set_input(transpose, 0, x);
      Graph::set_output(node, 0, nullptr);
      Graph::set_output(transpose, 0, bytes);
      Graph::set_output(node, 0, result);
      Graph::set_input(node, 0, bytes);
      bytes->type = {.dtype = Float32, .dims = result->type.dims};
      bytes->layout = result->layout;
    }
  }
};

}  // namespace

std::shared_ptr<const Pass> find_integer_layers() {
  auto rules = std::make_shared<RewritePass>("find_integer_layers");
  add_integer_products(*rules);
  add_dequantized_products(*rules);
  add_byte_pools(*rules);
  return rules;
}

std::shared_ptr<const Pass> quantize_channels_last() { return std::make_shared<QuantizeChannelsLast>(); }

}  // namespace ferrule::detail::cpu
