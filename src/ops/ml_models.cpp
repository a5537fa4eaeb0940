#include "ops/ml_models.hpp"

#include "base/arithmetic.hpp"
#include "ops/attribute_lists.hpp"
#include "ops/ml.hpp"

namespace ferrule::detail::ml {
namespace {

std::span<const float> floats(const Attributes& attributes, std::string_view name, std::int64_t length) {
  const auto list = listed<float>(attributes, name);
  require_length(name, list.size(), static_cast<std::size_t>(length));
  return list;
}

VectorModel with_vectors(const Attributes& attributes, std::string_view name, std::int64_t count) {
  const auto vectors = listed<float>(attributes, name);
  if (count <= 0 || vectors.empty() || std::ssize(vectors) % count != 0) {
    fail(ErrorCode::InvalidModel, "'{}' has {} elements, which do not form {} vectors", name, vectors.size(),
         count);
  }
  return {.vectors = vectors, .count = count, .features = std::ssize(vectors) / count};
}

VectorModel linear_classifier(const Attributes& attributes) {
  ScoreParams scores = class_scores(attributes);
  const auto intercepts = listed<float>(attributes, "intercepts");
  const bool has_one_score = scores.columns == 2 && intercepts.size() == 1;
  VectorModel model = with_vectors(attributes, "coefficients", has_one_score ? 1 : scores.columns);
  if (!intercepts.empty()) model.intercepts = floats(attributes, "intercepts", model.count);
  if (has_one_score) {
    const bool is_margin =
        scores.transform != PostTransform::None && scores.transform != PostTransform::Probit;
    scores.first = is_margin ? FirstScore::Negated : FirstScore::Complement;
    scores.threshold = 0;
  }
  model.scores = std::move(scores);
  return model;
}

VectorModel linear_regressor(const Attributes& attributes) {
  VectorModel model = with_vectors(attributes, "coefficients", attributes.get_int("targets", 1));
  model.intercepts = listed<float>(attributes, "intercepts");
  if (model.intercepts.size() > 1) floats(attributes, "intercepts", model.count);
  model.scores = {model.count, post_transform(attributes)};
  return model;
}

VectorModel with_support_vectors(const Attributes& attributes, std::int64_t count) {
  VectorModel model = with_vectors(attributes, "support_vectors", count);
  model.kernel = named_choice<SvmKernel>(attributes, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (listed<float>(attributes, "kernel_params").empty()) return model;
  const auto parameters = floats(attributes, "kernel_params", 3);
  model.gamma = parameters[0];
  model.coef0 = parameters[1];
  model.degree = parameters[2];
  return model;
}

/// Without support vectors, a machine is a linear model whose scores share the first intercept.
VectorModel linear_svm(const Attributes& attributes, ScoreParams scores) {
  VectorModel model = with_vectors(attributes, "coefficients", scores.columns);
  const auto rho = listed<float>(attributes, "rho");
  model.intercepts = rho.first(rho.empty() ? 0 : 1);
  model.scores = std::move(scores);
  return model;
}

VectorModel svm_classifier(const Attributes& attributes) {
  ScoreParams scores = class_scores(attributes);
  const auto class_sizes = listed<std::int64_t>(attributes, "vectors_per_class");
  std::int64_t count = 0;
  for (const std::int64_t size : class_sizes) {
    if (size < 0) fail(ErrorCode::InvalidModel, "'vectors_per_class' cannot be negative");
    count = checked_add(count, size);
  }
  if (count == 0) return linear_svm(attributes, std::move(scores));

  const std::int64_t classes = scores.columns;
  if (classes < 2) fail(ErrorCode::InvalidModel, "support vectors need two classes or more");
  require_length("vectors_per_class", class_sizes.size(), static_cast<std::size_t>(classes));
  const std::int64_t pairs = checked_mul(classes, classes - 1) / 2;
  VectorModel model = with_support_vectors(attributes, count);
  model.combination = VectorModel::Combination::Pairs;
  model.class_sizes = class_sizes;
  model.coefficients = floats(attributes, "coefficients", checked_mul(classes - 1, count));
  model.intercepts = floats(attributes, "rho", pairs);
  const bool is_calibrated = !listed<float>(attributes, "prob_a").empty();
  model.prob_a = floats(attributes, "prob_a", is_calibrated ? pairs : 0);
  model.prob_b = floats(attributes, "prob_b", is_calibrated ? pairs : 0);
  if (!is_calibrated && classes == 2) scores.first = FirstScore::Negated;
  if (!is_calibrated && classes > 2) scores.columns = pairs;
  model.scores = std::move(scores);
  return model;
}

VectorModel svm_regressor(const Attributes& attributes) {
  const ScoreParams scores{1, post_transform(attributes)};
  const std::int64_t count = attributes.get_int("n_supports", 0);
  VectorModel model = count == 0 ? linear_svm(attributes, scores) : with_support_vectors(attributes, count);
  model.one_class = attributes.get_flag("one_class");
  if (count == 0) return model;
  model.combination = VectorModel::Combination::Sum;
  model.coefficients = floats(attributes, "coefficients", count);
  model.intercepts = floats(attributes, "rho", 1);
  model.scores = scores;
  return model;
}

void vector_model_rule(ShapeContext& context) {
  const VectorModel model = vector_model(context.node());
  require_features(context);
  set_score_outputs(context, model.scores);
  context.require(may_equal(context.dims(0).back(), model.features), "the model takes {} features, not {}",
                  model.features, context.dims(0).back());
  context.count_products(Dims{row_count(context), model.count}, model.features);
}

}  // namespace

PostTransform post_transform(const Attributes& attributes) {
  return named_choice<PostTransform>(attributes, "post_transform",
                                     {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

ScoreParams class_scores(const Attributes& attributes) {
  const Tensor labels = class_labels(attributes);
  if (labels.element_count() == 0) fail(ErrorCode::InvalidModel, "there are no class labels");
  return {labels.element_count(), post_transform(attributes), labels};
}

void set_score_outputs(ShapeContext& context, const ScoreParams& scores, DataType type) {
  TypeInfo& matrix = context.output(scores.is_classifier() ? 1 : 0);
  const Dim rows = context.input(0).dims ? row_count(context) : Dim::unknown();
  matrix = {.dtype = type, .dims = Dims{rows, scores.columns}};
  if (scores.is_classifier()) context.output() = {.dtype = scores.labels.dtype(), .dims = Dims{rows}};
}

VectorModel vector_model(const Node& node) {
  if (node.op_type == "LinearClassifier") return linear_classifier(node.attributes);
  if (node.op_type == "LinearRegressor") return linear_regressor(node.attributes);
  return node.op_type == "SVMClassifier" ? svm_classifier(node.attributes) : svm_regressor(node.attributes);
}

void add_vector_model_operators(OperatorTable& table) {
  const auto add = [&](std::string_view type, std::size_t outputs, std::string_view attributes) {
    table.add({.type = type,
               .rule = vector_model_rule,
               .outputs = {outputs},
               .attributes = attributes,
               .domain = kMlDomain});
  };
  // 'multi_class' tells how the model was trained. What follows from that is in 'post_transform'.
  add("LinearClassifier", 2,
      "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform");
  add("LinearRegressor", 1, "coefficients intercepts post_transform targets");
  add("SVMClassifier", 2,
      "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a "
      "prob_b rho support_vectors vectors_per_class");
  add("SVMRegressor", 1,
      "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors");
}

}  // namespace ferrule::detail::ml
