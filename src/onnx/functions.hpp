// What inlining a model's own functions takes: finding them, passing attributes, and bounding the result.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "onnx/model_proto.hpp"
#include "onnx/scope.hpp"

namespace ferrule::detail {

class FunctionLibrary {
 public:
  explicit FunctionLibrary(std::span<const FunctionProto> functions);

  /// The function that the node calls, or null.
  const FunctionProto* find(const NodeProto& node) const;

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
};

struct Call;

/// Where a node or an attribute is written, which gives its names and references their meaning.
struct Site {
  Scope* scope = nullptr;
  /// The call in whose function it is written; null in the model's own graphs.
  const Call* call = nullptr;
};

struct Call {
  const FunctionProto& function;
  const NodeProto& node;
  Site site;
};

/// Refuses a call that is recursive, or passes more inputs or outputs than its function has.
void check_call(const Call& call);

/// An attribute that is no reference, and where it is written: a graph reads the names of that place, not
/// those of the function that it is passed to.
struct BoundAttribute {
  const AttributeProto* proto = nullptr;
  Site site;
};

/// Follows references out through the calls. `proto` is null if no call and no default gives a value.
BoundAttribute bind(const AttributeProto& attribute, const Site& site);

/// Thirty functions that each call the next one twice make a billion nodes, so what inlining adds is bounded.
class InliningBudget {
 public:
  /// Far more than exporters write, and few enough that refusing more does not take long.
  static constexpr std::size_t kMaxNodes = 250'000;
  /// For names and attributes, which each call copies. `Constant` tensors are shared and do not count.
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 30U;

  /// Accounts for one copy of `node`, whose names will start with `prefix`.
  void spend(const NodeProto& node, const Site& site, std::string_view prefix);
  /// Accounts for the parameters of one call.
  void spend(const FunctionProto& function);

 private:
  void check() const;

  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace ferrule::detail
