#include "ops/quantize_packing.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "ops/arguments.hpp"
#include "ops/cast.hpp"
#include "ops/quantize.hpp"

namespace ferrule::detail {
namespace {

using enum DataType;

constexpr auto kBlockFormats = std::to_array<BlockFormat>({
    {"gguf:q1_0", 128, 18},    {"gguf:q2_0", 64, 18},    {"gguf:q4_0", 32, 18},     {"gguf:q4_1", 32, 20},
    {"gguf:q5_0", 32, 22},     {"gguf:q5_1", 32, 24},    {"gguf:q8_0", 32, 34},     {"gguf:q8_1", 32, 36},
    {"gguf:q2_k", 256, 84},    {"gguf:q3_k", 256, 110},  {"gguf:q4_k", 256, 144},   {"gguf:q5_k", 256, 176},
    {"gguf:q6_k", 256, 210},   {"gguf:q8_k", 256, 292},  {"gguf:iq1_s", 256, 50},   {"gguf:iq1_m", 256, 56},
    {"gguf:iq2_xxs", 256, 66}, {"gguf:iq2_xs", 256, 74}, {"gguf:iq2_s", 256, 82},   {"gguf:iq3_xxs", 256, 98},
    {"gguf:iq3_s", 256, 110},  {"gguf:iq4_nl", 32, 18},  {"gguf:iq4_xs", 256, 136}, {"gguf:tq1_0", 256, 54},
    {"gguf:tq2_0", 256, 66},   {"gguf:mxfp4", 32, 17},   {"gguf:nvfp4", 64, 36},
});

Dim words_for(Dim codes, const PackParams& params, DataType word) {
  if (word == Undefined) return Dim::unknown();
  return ceil_div(ceil_div(codes, Dim(params.group_size)) * params.group_bits,
                  Dim(static_cast<std::int64_t>(bit_width(word))));
}

void pack_rule(ShapeContext& context) {
  const DataType word = context.output().dtype = type_attribute(context.attributes(), "output_type", UInt8);
  require_one_of("output_type", word, {UInt8, UInt32});
  require_type(context, "X", 0, UInt8);
  Dims dims = context.dims(0);
  const PackParams params = pack_params(context.node(), dims.size());
  dims[params.axis] = words_for(dims[params.axis], params, word);
  context.set_dims(std::move(dims));
}

void unpack_rule(ShapeContext& context) {
  context.output().dtype = UInt8;
  require_one_of("X", context.dtype(0), {UInt8, UInt32});
  require_type(context, "count", 1, Int64);
  require_one_element(context, "count", 1);
  Dims dims = context.dims(0);
  const PackParams params = pack_params(context.node(), dims.size());
  const Dims count = context.contents(1);
  require_sizes(context, "count", count);
  const Dim words = words_for(count[0], params, context.dtype(0));
  context.require(may_equal(words, dims[params.axis]), "{} codes take {} words, but there are {}", count[0],
                  words, dims[params.axis]);
  dims[params.axis] = count[0];
  context.set_dims(std::move(dims));
}

void dequantize_packed_rule(ShapeContext& context) {
  const DataType type = context.output().dtype =
      type_attribute(context.attributes(), "output_dtype", Float32);
  require_one_of("output_dtype", type, {Float32, Float16, BFloat16, Float64});
  require_type(context, "x", 0, UInt8);
  const BlockFormat& format = block_format(context.node());
  const Dims dims = to_dims(context.attributes().required<Ints>("shape"));
  require_sizes(context, "shape", dims);
  context.require(!dims.empty() && dims.back().value() % format.elements == 0,
                  "'shape' is {}, but must end in a multiple of {}", dims, format.elements);
  context.set_dims(dims);
  const Dim bytes = floor_div(product(dims), format.elements) * format.bytes;
  const Dims& x = context.dims(0);
  context.require(x.size() == 1 && may_equal(x[0], bytes), "'x' must have the shape [{}], not {}", bytes, x);
}

}  // namespace

PackParams pack_params(const Node& node, std::size_t rank) {
  const Attributes& attributes = node.attributes;
  const bool has_bits = attributes.has("bits");
  if (has_bits == attributes.has("radix") || has_bits == attributes.has("group_size"))
    fail(ErrorCode::InvalidModel, "it needs either 'bits', or both 'radix' and 'group_size'");
  const auto bounded = [&](std::string_view name, std::int64_t low, std::int64_t high) {
    const std::int64_t value = attributes.get_int(name, low);
    if (value < low || value > high)
      fail(ErrorCode::InvalidModel, "'{}' must be from {} to {}, not {}", name, low, high, value);
    return value;
  };
  const std::int64_t radix = has_bits ? std::int64_t{1} << bounded("bits", 1, 8) : bounded("radix", 2, 256);
  const std::int64_t group_size = bounded("group_size", 1, 62);
  std::int64_t numbers = 1;
  for (std::int64_t digit = 0; digit < group_size; ++digit) {
    if (__builtin_mul_overflow(numbers, radix, &numbers))
      fail(ErrorCode::InvalidModel, "{} digits of radix {} do not fit in an int64", group_size, radix);
  }
  return {ShapeContext::axis(attributes.get_int("axis", -1), rank), radix, group_size,
          static_cast<int>(std::bit_width(static_cast<std::uint64_t>(numbers - 1)))};
}

const BlockFormat& block_format(const Node& node) {
  const auto& name = node.attributes.required<std::string>("format");
  const auto* found = std::ranges::find(kBlockFormats, std::string_view(name), &BlockFormat::name);
  if (found == kBlockFormats.end()) fail(ErrorCode::InvalidModel, "there is no format {}", quote(name));
  return *found;
}

void add_packing_operators(OperatorTable& table) {
  table.add({.type = "Pack",
             .since = 29,
             .rule = pack_rule,
             .attributes = "axis bits group_size output_type radix"});
  table.add({.type = "Unpack",
             .since = 29,
             .rule = unpack_rule,
             .inputs = {2},
             .attributes = "axis bits group_size radix",
             .reads_values = inputs_at(1)});
  table.add({.type = "DequantizePacked",
             .since = 29,
             .rule = dequantize_packed_rule,
             .attributes = "format output_dtype shape"});
}

}  // namespace ferrule::detail
