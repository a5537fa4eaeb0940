#include "ops/text.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "ir/shape_context.hpp"
#include "ops/arguments.hpp"
#include "ops/attribute_lists.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void require_text(const ShapeContext& context) { require_type(context, "X", 0, DataType::String); }

void concat_rule(ShapeContext& context) {
  require_text(context);
  require_type(context, "Y", 1, DataType::String);
  context.set_dims(broadcast_dims(context.dims(0), context.dims(1)));
}

void match_rule(ShapeContext& context) {
  context.output().dtype = DataType::Bool;
  require_text(context);
  context.set_dims(context.dims(0));
}

/// Each string becomes a row of pieces.
void pieces_rule(ShapeContext& context) {
  require_text(context);
  Dims dims = context.dims(0);
  dims.push_back(Dim::unknown());
  context.set_dims(std::move(dims));
}

void split_rule(ShapeContext& context) {
  context.output(1) = {.dtype = DataType::Int64, .dims = context.input(0).dims};
  pieces_rule(context);
}

void normalizer_rule(ShapeContext& context) {
  require_text(context);
  case_change(context.attributes());
  Dims dims = context.dims(0);
  context.require(dims.size() == 1 || (dims.size() == 2 && may_equal(dims[0], 1)),
                  "the input must have the shape [C] or [1,C]");
  dims.back() = Dim::unknown();
  context.set_dims(std::move(dims));
}

void ngram_rule(ShapeContext& context) {
  context.output().dtype = DataType::Float32;
  const NgramParams params = ngram_params(context.attributes());
  if (params.pool.dtype() == DataType::String) {
    require_text(context);
  } else {
    require_index_type(context, "X", 0);
  }
  Dims dims = context.dims(0);
  context.require(dims.size() == 1 || dims.size() == 2, "the input must have one or two dimensions");
  dims.back() = params.width;
  context.set_dims(std::move(dims));
}

std::size_t count_ngrams(const Ints& bounds) {
  if (bounds.front() < 0 || !std::ranges::is_sorted(bounds))
    fail(ErrorCode::InvalidModel, "'ngram_counts' must be ascending positions in the pool");
  std::size_t count = 0;
  for (std::size_t length = 1; length < bounds.size(); ++length) {
    const auto items = static_cast<std::size_t>(bounds[length] - bounds[length - 1]);
    if (items % length != 0)
      fail(ErrorCode::InvalidModel, "the pool has {} items for its {}-grams", items, length);
    count += items / length;
  }
  return count;
}

}  // namespace

CaseChange case_change(const Attributes& attributes) {
  return named_choice<CaseChange>(attributes, "case_change_action", {"NONE", "LOWER", "UPPER"});
}

NgramParams ngram_params(const Attributes& attributes) {
  NgramParams params{.mode = named_choice<NgramParams::Mode>(attributes, "mode", {"TF", "IDF", "TFIDF"}),
                     .min_length = attributes.required<std::int64_t>("min_gram_length"),
                     .max_length = attributes.required<std::int64_t>("max_gram_length"),
                     .max_skip = attributes.required<std::int64_t>("max_skip_count"),
                     .pool = required_list_among(attributes, {"pool_int64s", "pool_strings"}),
                     .bounds = attributes.required<Ints>("ngram_counts"),
                     .columns = attributes.required<Ints>("ngram_indexes"),
                     .weights = listed<float>(attributes, "weights")};
  if (params.min_length < 1 || params.max_length < params.min_length)
    fail(ErrorCode::InvalidModel, "n-grams cannot be from {} to {} long", params.min_length,
         params.max_length);
  if (params.max_skip < 0) fail(ErrorCode::InvalidModel, "'max_skip_count' cannot be negative");
  if (params.pool.dtype() != DataType::Int64 && params.pool.dtype() != DataType::String)
    fail(ErrorCode::InvalidModel, "the pool must list integers or strings");
  params.bounds.push_back(params.pool.element_count());
  require_length("ngram_indexes", params.columns.size(), count_ngrams(params.bounds));
  if (!params.weights.empty()) require_length("weights", params.weights.size(), params.columns.size());
  if (params.columns.empty()) return params;
  const auto [lowest, highest] = std::ranges::minmax(params.columns);
  if (lowest < 0) fail(ErrorCode::InvalidModel, "'ngram_indexes' cannot be negative");
  params.width = checked_add(highest, 1);
  return params;
}

void add_text_operators(OperatorTable& table) {
  table.add({.type = "RegexFullMatch", .since = 20, .rule = match_rule, .attributes = "pattern"});
  table.add({.type = "StringConcat", .since = 20, .rule = concat_rule, .inputs = {2}});
  table.add({.type = "StringNormalizer",
             .since = 10,
             .rule = normalizer_rule,
             .attributes = "case_change_action is_case_sensitive locale stopwords"});
  table.add({.type = "StringSplit",
             .since = 20,
             .rule = split_rule,
             .outputs = {2},
             .attributes = "delimiter maxsplit"});
  table.add({.type = "TfIdfVectorizer",
             .since = 9,
             .rule = ngram_rule,
             .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
                           "pool_int64s pool_strings weights"});
  table.add({.type = "Tokenizer",
             .rule = pieces_rule,
             .attributes = "mark mincharnum pad_value separators tokenexp",
             .domain = kMicrosoftDomain});
}

}  // namespace ferrule::detail
