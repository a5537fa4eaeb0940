// What all classifiers and regressors give, and the linear models and support vector machines.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ir/operator.hpp"
#include "ir/shape_context.hpp"

namespace ferrule::detail::ml {

/// In the order of TreeEnsemble's numbers.
enum class PostTransform : std::uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };
PostTransform post_transform(const Attributes& attributes);

/// How a classifier with one score `s` for two classes gets the first class's. The standard leaves this open,
/// and exporters count on what ONNX Runtime does.
enum class FirstScore : std::uint8_t {
  Computed,
  Negated,     ///< -s, for a margin
  Complement,  ///< 1 - s, for a probability
};

struct ScoreParams {
  /// The scores in a row of the output.
  std::int64_t columns = 0;
  PostTransform transform = PostTransform::None;
  /// `Undefined` for a regressor.
  Tensor labels{};
  FirstScore first = FirstScore::Computed;
  /// If it is set, the second of two classes wins with a score above it. Otherwise the highest score wins.
  std::optional<float> threshold{};

  bool is_classifier() const { return labels.dtype() != DataType::Undefined; }
};

/// A classifier's, with one score for each class.
ScoreParams class_scores(const Attributes& attributes);
/// For a rule: the labels, if there are any, and then the scores.
void set_score_outputs(ShapeContext& context, const ScoreParams& scores, DataType type = DataType::Float32);

enum class SvmKernel : std::uint8_t { Linear, Polynomial, Rbf, Sigmoid };

/// Compares each row with some vectors through a kernel, and combines the results into scores. The lists view
/// the node's attributes.
struct VectorModel {
  enum class Combination : std::uint8_t {
    Each,   ///< a score for each vector
    Sum,    ///< one score, weighted by `coefficients`
    Pairs,  ///< a score for each pair of classes, laid out as in LIBSVM
  };

  /// [count][features].
  std::span<const float> vectors{};
  std::int64_t count = 0;
  std::int64_t features = 0;

  SvmKernel kernel = SvmKernel::Linear;
  float gamma = 0;
  float coef0 = 0;
  float degree = 0;

  Combination combination = Combination::Each;
  std::span<const float> coefficients{};
  /// Added to the scores. `Each` may also have none, or one for all.
  std::span<const float> intercepts{};
  /// For `Pairs`: the vectors of each class, and the sigmoids, if any, that turn scores into probabilities.
  std::span<const std::int64_t> class_sizes{};
  std::span<const float> prob_a{};
  std::span<const float> prob_b{};
  /// Only the score's sign is given, as 1 or -1.
  bool one_class = false;

  ScoreParams scores{};
};

/// Of LinearClassifier, LinearRegressor, SVMClassifier or SVMRegressor.
VectorModel vector_model(const Node& node);

void add_vector_model_operators(OperatorTable& table);

}  // namespace ferrule::detail::ml
