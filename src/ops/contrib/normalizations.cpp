// Layer and RMS normalization, alone, behind a residual sum, and behind BERT's embeddings.
#include <algorithm>
#include <array>
#include <numeric>

#include "ir/shape_context.hpp"
#include "ops/contrib/input_checks.hpp"
#include "ops/contrib/layers.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/contrib/quantized.hpp"
#include "ops/normalization.hpp"
#include "ops/working_type.hpp"

namespace ferrule::detail {
namespace {

/// BERT's, and so the default of the operators that were made for it.
constexpr float kBertEpsilon = 1e-12F;

Attributes bert_attributes(const Expansion& e) {
  return {{"epsilon", e.attributes().get_float("epsilon", kBertEpsilon)}};
}

/// Sets the first output, and the mean and the inverse deviation that follow it.
void set_layer_norm(Expansion& e, Term x, Term scale, Term bias, Attributes attributes, DataType result) {
  const std::size_t count = e.has_output(2) ? 3 : e.has_output(1) ? 2 : 1;
  const std::vector<Term> results =
      e.add({"LayerNormalization", {x.edge(), scale.edge(), bias.edge()}, std::move(attributes)}, count);
  for (std::size_t i = 0; i < count; ++i) e.set_output(i == 0 ? results[i].cast(result) : results[i], i);
}

/// What RMS normalization multiplies by, which the standard's operator does not give out.
Term inverse_rms(Term x, std::int64_t axis, float epsilon, DataType type) {
  const std::size_t rank = x.dims().size();
  Ints axes(rank - ShapeContext::axis(axis, rank));
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  const Term wide = x.cast(working_float_type({x}));
  return ((wide * wide).reduce("ReduceMean", axes) + epsilon).op("Sqrt").op("Reciprocal").cast(type);
}

/// Unlike the standard's of opset 17, it allows parameters of another type, which the result then has.
void expand_early_layer_norm(Expansion& e) {
  const Term x = e.input(0);
  const Term scale = e.input(1);
  const Term bias = e.input(2);
  const DataType type = x.dtype() == scale.dtype() ? x.dtype() : working_float_type({x, scale});
  set_layer_norm(e, x.cast(type), scale.cast(type), bias ? bias.cast(type) : bias, e.attributes(),
                 scale.dtype());
}

void expand_simplified_norm(Expansion& e) {
  const Term x = e.input(0);
  e.set_output(x.op("RMSNormalization", {e.input(1)}, e.attributes()));
  if (!e.has_output(1)) return;
  const LayerNormParams params = layer_norm_params(e.node(), x.dims().size());
  e.set_output(
      inverse_rms(x, static_cast<std::int64_t>(params.axis), params.epsilon, statistics_type(e.node())), 1);
}

/// The bias comes first, so that a product before it takes both terms into its epilogue.
Term skip_sum(Expansion& e, Term bias) {
  const Term x = e.input(0);
  const Dim width = known_size(x, -1);
  check_shape("gamma", e.input(2), {width});
  check_shape("bias", bias, {width});
  const Term sum = (bias ? x + bias : x) + e.input(1);
  if (x.type().dims && sum.type().dims) {
    e.require(std::ranges::equal(sum.dims(), x.dims(), may_equal),
              "'skip' must broadcast to the input's shape");
  }
  e.set_output(sum, 3);
  return sum;
}

void expand_skip_norm(Expansion& e) {
  check_shape("beta", e.input(3), {known_size(e.input(0), -1)});
  const Term sum = skip_sum(e, e.input(4));
  set_layer_norm(e, sum, e.input(2), e.input(3), bert_attributes(e), sum.dtype());
}

void expand_skip_simplified_norm(Expansion& e) {
  const Term sum = skip_sum(e, e.input(3));
  const Attributes attributes = bert_attributes(e);
  e.set_output(sum.op("RMSNormalization", {e.input(2)}, attributes));
  if (!e.has_output(1) && !e.has_output(2)) return;
  const Term factor = inverse_rms(sum, -1, attributes.required<float>("epsilon"), DataType::Float32);
  // The mean that is subtracted: none.
  if (e.has_output(1)) e.set_output(factor.scalar(0).op("Expand", {factor.shape()}), 1);
  e.set_output(factor, 2);
}

/// How many tokens of each sequence the mask marks with 1, and 0 without a mask.
Term token_counts(Expansion& e, Term ids, Term mask) {
  if (!mask) return e.integer(0).cast(DataType::Int32).op("Expand", {ids.size(0)});
  return mask.op("Equal", {mask.scalar(1)}).cast(DataType::Int32).reduce("ReduceSum", {1}, false);
}

enum EmbeddingInput : std::uint8_t {
  kIds,
  kSegmentIds,
  kWords,
  kPlaces,
  kSegments,
  kGamma,
  kBeta,
  kMask,
  kPlaceIds
};

/// `real` gives the numbers that some elements of a table or a parameter stand for.
void embed_and_normalize(Expansion& e, Term places, Term (*real)(Expansion&, EmbeddingInput, Term)) {
  const Term ids = e.input(kIds);
  check_rank("input_ids", ids, 2);
  check_rank("word_embedding", e.input(kWords), 2);
  const Dims tokens = {known_size(ids, 0), known_size(ids, 1)};
  const Dim width = known_size(e.input(kWords), 1);
  e.require(!e.input(kSegmentIds) == !e.input(kSegments),
            "'segment_ids' and 'segment_embedding' must come together");
  check_shape("segment_ids", e.input(kSegmentIds), tokens);
  check_shape("mask", e.input(kMask), tokens);
  check_broadcasts("position_ids", places, tokens);
  check_shape("position_embedding", e.input(kPlaces), {Dim::unknown(), width});
  check_shape("segment_embedding", e.input(kSegments), {Dim::unknown(), width});
  check_shape("gamma", e.input(kGamma), {width});
  check_shape("beta", e.input(kBeta), {width});

  const auto rows = [&](EmbeddingInput table, Term indices) {
    return real(e, table, e.input(table).op("Gather", {indices}));
  };
  const auto whole = [&](EmbeddingInput parameter) { return real(e, parameter, e.input(parameter)); };
  if (!places) places = e.op("Range", {e.integer(0), ids.size(1).squeeze({0}), e.integer(1)});
  const Term words = rows(kWords, ids);
  Term sum = words + rows(kPlaces, places);
  if (e.input(kSegments)) sum = sum + rows(kSegments, e.input(kSegmentIds));
  e.set_output(sum.op("LayerNormalization", {whole(kGamma), whole(kBeta)}, bert_attributes(e)));
  if (e.has_output(1)) e.set_output(token_counts(e, ids, e.input(kMask)), 1);
  e.set_output(sum, 2);
}

// `mask_index_type` only tells whether the graph reads the second output.
void expand_embedding_norm(Expansion& e) {
  embed_and_normalize(e, e.input(kPlaceIds),
                      [](Expansion& /*e*/, EmbeddingInput /*input*/, Term x) { return x; });
}

/// After the mask come the scales of the five quantized inputs, and then their zero points.
Term dequantized_embedding(Expansion& e, EmbeddingInput input, Term codes) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"word_embedding", "position_embedding", "segment_embedding", "gamma", "beta"});
  const auto place = static_cast<std::size_t>(input - kWords);
  const Term scale = e.input(kMask + 1 + place);
  e.require(static_cast<bool>(scale), "'{}' needs its scale", kNames[place]);
  return dequantized(e, kNames[place], codes, scale, e.input(kMask + 1 + kNames.size() + place));
}

void expand_quantized_embedding_norm(Expansion& e) { embed_and_normalize(e, {}, dequantized_embedding); }

}  // namespace

void add_contrib_normalizations(OperatorTable& table) {
  // ONNX Runtime put these two into the standard's domain.
  table.add({.type = "LayerNormalization",
             .inputs = {2, 3},
             .outputs = {1, 3},
             .attributes = "axis epsilon stash_type",
             .expand = expand_early_layer_norm});
  table.add({.type = "SimplifiedLayerNormalization",
             .inputs = {2},
             .outputs = {1, 2},
             .attributes = "axis epsilon stash_type",
             .expand = expand_simplified_norm});
  table.add({.type = "SkipLayerNormalization",
             .inputs = {3, 5},
             .outputs = {1, 4},
             .attributes = "epsilon",
             .domain = kMicrosoftDomain,
             .expand = expand_skip_norm});
  table.add({.type = "SkipSimplifiedLayerNormalization",
             .inputs = {3, 4},
             .outputs = {1, 4},
             .attributes = "epsilon",
             .domain = kMicrosoftDomain,
             .expand = expand_skip_simplified_norm});
  table.add({.type = "EmbedLayerNormalization",
             .inputs = {7, 9, inputs_at(1, 4)},
             .outputs = {1, 3},
             .attributes = "epsilon mask_index_type",
             .domain = kMicrosoftDomain,
             .expand = expand_embedding_norm});
  table.add({.type = "QEmbedLayerNormalization",
             .inputs = {18, 18, inputs_at(1, 4, 7, 10, 15)},
             .outputs = {1, 2},
             .attributes = "epsilon",
             .domain = kMicrosoftDomain,
             .expand = expand_quantized_embedding_norm});
}

}  // namespace ferrule::detail
