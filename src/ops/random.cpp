// Operators that draw random numbers.
#include "ops/random.hpp"

#include <cmath>

#include "ops/arguments.hpp"
#include "ops/expansion.hpp"
#include "ops/generator.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

/// A type that is not known yet passes.
void require_float(const ShapeContext& context, std::string_view name, DataType type) {
  context.require(type == DataType::Undefined || is_floating_point(type), "{} must be floating-point, not {}",
                  name, type);
}

void distribution_rule(ShapeContext& context) {
  const bool is_like = context.has_input(0);
  const DataType type = generated_type(context.node(), is_like ? context.dtype(0) : DataType::Float32);
  context.output().dtype = type;
  context.require(type == DataType::Undefined || (is_floating_point(type) && bit_width(type) >= 16),
                  "the result cannot be {}. Name a floating-point type in 'dtype'", type);
  const auto [first, second] = distribution_params(context.node());
  context.require(std::isfinite(first) && std::isfinite(second), "the parameters {} and {} must be finite",
                  first, second);
  Dims dims = is_like ? context.dims(0) : to_dims(context.attributes().required<Ints>("shape"));
  require_sizes(context, "shape", dims);
  context.set_dims(std::move(dims));
}

void bernoulli_rule(ShapeContext& context) {
  const DataType type = context.output().dtype = generated_type(context.node(), context.dtype(0));
  require_float(context, "the probabilities", context.dtype(0));
  context.require(
      type == DataType::Undefined || type == DataType::Bool || is_integer(type) || is_floating_point(type),
      "the result cannot be {}", type);
  context.set_dims(context.dims(0));
}

/// In float64, so that a small probability keeps its size.
void expand_bernoulli(Expansion& e) {
  Attributes attributes = e.attributes();
  attributes.erase("dtype");
  const Term probability = e.input(0).cast(DataType::Float64);
  const Term draw = probability.op("RandomUniformLike", {}, std::move(attributes));
  e.set_output(draw.op("Less", {probability}).cast(e.node().output()->type.dtype));
}

void multinomial_rule(ShapeContext& context) {
  const DataType type = context.output().dtype = generated_type(context.node(), DataType::Int32);
  context.require(type == DataType::Int32 || type == DataType::Int64,
                  "'dtype' must be int32 or int64, not {}", type);
  const std::int64_t samples = context.attributes().get_int("sample_size", 1);
  require_sizes(context, "sample_size", {samples});
  context.set_dims({Dim::unknown(), samples});
  const Dims& dims = context.dims(0);
  context.require(dims.size() == 2, "the input must be [batch,classes], but has the shape {}", dims);
  context.require(!dims[1].is(0) || may_equal(dims[0] * samples, 0), "there is no class to choose");
  context.require(type == DataType::Int64 || !dims[1].is_constant() || dims[1].value() <= INT32_MAX,
                  "int32 cannot number {} classes", dims[1]);
  context.set_dims({dims[0], samples});
}

void dropout_rule(ShapeContext& context) {
  const bool has_mask = context.output_count() > 1;
  if (has_mask && context.node().opset >= 10) context.output(1).dtype = DataType::Bool;
  context.output().dims = context.input(0).dims;
  if (has_mask) context.output(1).dims = context.input(0).dims;
  if (!context.has_input(2)) return;
  require_type(context, "training_mode", 2, DataType::Bool);
  require_one_element(context, "training_mode", 2);
  require_one_element(context, "ratio", 1);
  if (context.has_input(1)) require_float(context, "'ratio'", context.dtype(1));
}

void old_dropout_rule(ShapeContext& context) {
  dropout_rule(context);
  if (context.attributes().get_flag("is_test") || context.attributes().get_float("ratio", 0.5F) == 0) return;
  fail(ErrorCode::Unsupported,
       "Dropout in training mode is not implemented before opset 7. Export the model for inference");
}

void add_dropout(OperatorTable& table) {
  table.add({.type = "Dropout",
             .rule = old_dropout_rule,
             .outputs = {1, 2},
             .attributes = "ratio is_test consumed_inputs"});
  // These versions cannot ask for training, outside of which the ratio has no effect.
  table.add({.type = "Dropout", .since = 7, .rule = dropout_rule, .outputs = {1, 2}, .attributes = "ratio"});
  table.add({.type = "Dropout",
             .since = 12,
             .rule = dropout_rule,
             .inputs = {1, 3},
             .outputs = {1, 2},
             .attributes = "seed",
             .traits = kRandom});
}

}  // namespace

DistributionParams distribution_params(const Node& node) {
  const bool is_normal = node.is("RandomNormal") || node.is("RandomNormalLike");
  return {node.attributes.get_float(is_normal ? "mean" : "low", 0),
          node.attributes.get_float(is_normal ? "scale" : "high", 1)};
}

void add_random_operators(OperatorTable& table) {
  const auto add = [&](Operator op) {
    op.traits = kRandom;
    table.add(op);
  };
  add({.type = "RandomNormal",
       .rule = distribution_rule,
       .inputs = {0},
       .attributes = "dtype mean scale seed shape"});
  add({.type = "RandomUniform",
       .rule = distribution_rule,
       .inputs = {0},
       .attributes = "dtype high low seed shape"});
  add({.type = "RandomNormalLike", .rule = distribution_rule, .attributes = "dtype mean scale seed"});
  add({.type = "RandomUniformLike", .rule = distribution_rule, .attributes = "dtype high low seed"});
  add({.type = "Bernoulli",
       .since = 15,
       .rule = bernoulli_rule,
       .attributes = "dtype seed",
       .expand = expand_bernoulli});
  add({.type = "Multinomial", .since = 7, .rule = multinomial_rule, .attributes = "dtype sample_size seed"});
  add_dropout(table);
}

}  // namespace ferrule::detail
