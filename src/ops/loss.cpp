#include "ops/loss.hpp"

#include <algorithm>

#include "ops/arguments.hpp"
#include "ops/operators.hpp"
#include "ops/working_type.hpp"

namespace ferrule::detail {
namespace {

void likelihood_loss_rule(ShapeContext& context) {
  require_index_type(context, "target", 1);
  require_type(context, "weight", 2, context.dtype(0));
  const bool is_reduced = loss_params(context.node()).reduction != LossReduction::None;
  context.set_dims(is_reduced ? Dims{} : context.dims(1));
  Dims samples = context.dims(0);
  context.require(samples.size() >= 2, "the input needs a batch and a class dimension");
  const Dims classes = {samples[1]};
  samples.erase(samples.begin() + 1);
  context.require(std::ranges::equal(context.dims(1), samples, may_equal),
                  "the targets must have the shape {}", samples);
  context.require(!context.has_input(2) || std::ranges::equal(context.dims(2), classes, may_equal),
                  "the weights must have the shape {}", classes);
}

void expand_cross_entropy_loss(Expansion& e) {
  const Term scores = e.input(0);
  const Term weights = e.input(2);
  const DataType type = working_float_type({scores, weights});
  const Term log_probabilities = scores.cast(type).op("LogSoftmax", {}, {{"axis", std::int64_t{1}}});
  const Term loss = log_probabilities.op("NegativeLogLikelihoodLoss",
                                         {e.input(1), weights ? weights.cast(type) : Term()}, e.attributes());
  e.set_output(loss.cast(scores.dtype()));
  if (e.has_output(1)) e.set_output(log_probabilities.cast(scores.dtype()), 1);
}

}  // namespace

LossParams loss_params(const Node& node) {
  const std::string_view name = node.attributes.get_string("reduction", "mean");
  if (name != "none" && name != "sum" && name != "mean")
    fail(ErrorCode::InvalidModel, "the reduction {} is none of 'none', 'sum' and 'mean'", quote(name));
  const auto* ignored = node.attributes.find<std::int64_t>("ignore_index");
  return {name == "none"  ? LossReduction::None
          : name == "sum" ? LossReduction::Sum
                          : LossReduction::Mean,
          ignored != nullptr ? std::optional(*ignored) : std::nullopt};
}

void add_loss_operators(OperatorTable& table) {
  table.add({.type = "NegativeLogLikelihoodLoss",
             .since = 12,
             .rule = likelihood_loss_rule,
             .inputs = {2, 3},
             .attributes = "ignore_index reduction"});
  table.add({.type = "SoftmaxCrossEntropyLoss",
             .since = 12,
             .inputs = {2, 3},
             .outputs = {1, 2},
             .attributes = "ignore_index reduction",
             .expand = expand_cross_entropy_loss});
}

}  // namespace ferrule::detail
