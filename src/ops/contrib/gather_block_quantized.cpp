#include "ops/contrib/gather_block_quantized.hpp"

#include "ops/arguments.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/layer_checks.hpp"
#include "ops/quantize.hpp"

namespace ferrule::detail {
namespace {

using enum DataType;

void gather_block_rule(ShapeContext& context) {
  context.output().dtype = context.dtype(2);
  const DataType type = context.dtype(0);
  require_index_type(context, "indices", 1);
  require_one_of("scales", context.dtype(2), {Float32, Float16, BFloat16});
  require_type(context, "zero_points", 3, type);
  if (type == Undefined) return;
  // The kernel declines tables of small floats, whose scales follow other rules, and leaves them to a
  // provider that knows them.
  const bool has_codes = !is_floating_point(type) || bit_width(type) > 8;
  Dims dims = context.dims(0);
  const std::size_t axis = ShapeContext::axis(context.attributes().get_int("gather_axis", 0), dims.size());
  if (has_codes) {
    const GatherBlockParams params = gather_block_params(context.node(), type, dims.size());
    dims.back() = dims.back() * params.codes_per_element;
    Dims blocks = dims;
    blocks[params.quantize_axis] = ceil_div(dims[params.quantize_axis], Dim(params.block_size));
    require_shape(context, "scales", 2, blocks);
    blocks.back() = ceil_div(blocks.back(), Dim(params.codes_per_element));
    require_shape(context, "zero_points", 3, blocks);
  }
  const Dims& indices = context.dims(1);
  dims.insert(dims.erase(dims.begin() + static_cast<std::ptrdiff_t>(axis)), indices.begin(), indices.end());
  context.set_dims(std::move(dims));
}

}  // namespace

GatherBlockParams gather_block_params(const Node& node, DataType type, std::size_t rank) {
  const Attributes& attributes = node.attributes;
  require_one_of("data", type, {Int4, UInt4, UInt8});
  const std::int64_t bits = attributes.get_int("bits", 4);
  if (bits != 4 && (type != UInt8 || (bits != 2 && bits != 8))) {
    fail(ErrorCode::InvalidModel, "'bits' is {}, but must be {} for {} data", bits,
         type == UInt8 ? "2, 4 or 8" : "4", type);
  }
  const GatherBlockParams params{
      .gather_axis = ShapeContext::axis(attributes.get_int("gather_axis", 0), rank),
      .quantize_axis = ShapeContext::axis(attributes.get_int("quantize_axis", 1), rank),
      .block_size = attributes.get_int("block_size", 128),
      .bits = static_cast<int>(bits),
      .codes_per_element = type == UInt8 ? 8 / bits : 1};
  if (params.block_size < 1)
    fail(ErrorCode::InvalidModel, "'block_size' must be positive, not {}", params.block_size);
  if (params.codes_per_element > 1 && (params.quantize_axis != rank - 1 || params.gather_axis == rank - 1)) {
    fail(ErrorCode::InvalidModel,
         "with several codes in each uint8, 'quantize_axis' must be the last axis and 'gather_axis' another");
  }
  return params;
}

void add_gather_block_quantized(OperatorTable& table) {
  table.add({.type = "GatherBlockQuantized",
             .rule = gather_block_rule,
             .inputs = {3, 4},
             .attributes = "bits block_size gather_axis quantize_axis",
             .domain = kMicrosoftDomain});
}

}  // namespace ferrule::detail
