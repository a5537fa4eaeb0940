#pragma once

#include <memory>

#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// Evaluates a node as a program of one step on a host provider, so that a folded value has the bits that a
/// run would give it.
class ProviderEvaluator final : public Evaluator {
 public:
  ProviderEvaluator(std::shared_ptr<const Provider> provider, const WeightResolver& weights);

  std::optional<std::vector<Tensor>> evaluate(const Node& node) const override;
  bool allows_growth(std::size_t bytes) const override;

 private:
  ProviderSet providers_;
  ProviderId provider_;
  const WeightResolver& weights_;
  mutable std::size_t growth_ = 0;
};

}  // namespace ferrule::detail
