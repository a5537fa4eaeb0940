#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Computes nodes while a model loads.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// The outputs of a node whose inputs are all constants. Nothing if no kernel accepts it, or if it fails:
  /// that is left for a run to report.
  virtual std::optional<std::vector<Tensor>> evaluate(const Node& node) const = 0;

  /// Whether folding may make the model this many bytes larger than it has so far. If so, they are counted.
  virtual bool allows_growth(std::size_t bytes) const = 0;
};

#ifdef NDEBUG
inline constexpr bool kCheckPassesByDefault = false;
#else
inline constexpr bool kCheckPassesByDefault = true;
#endif

/// What a pass may read. Fields are only ever added, with defaults.
struct PassContext {
  const WeightResolver& weights;
  const Evaluator& evaluator;
  /// The devices of the selected providers, by priority.
  std::span<const DeviceId> targets{};
  /// The provider whose nodes are being rewritten; absent before placement.
  std::optional<ProviderId> provider{};
  /// Whether postconditions are checked after each pass.
  bool check = kCheckPassesByDefault;
};

}  // namespace ferrule::detail
