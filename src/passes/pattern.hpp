// Patterns over standard and fused operators, written as expressions:
//
//     const Pattern x = any("x");
//     const Pattern swish = x * op("Sigmoid", {x});
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.hpp"
#include "ops/pass_context.hpp"

namespace ferrule::detail {

/// Whether the node's provider has the fused operators for this type. The CPU widens float16 instead.
inline bool is_fused_type(DataType type, const Node& node) {
  return type == DataType::Float32 || (type == DataType::Float16 && node.device.type != DeviceType::Cpu);
}

/// Describes an edge. A name that occurs twice stands for one edge. Names and types must be string literals.
class Pattern {
 public:
  enum class Kind : std::uint8_t { Any, Constant, Scalar, Node, Either };

  struct Term {
    Kind kind = Kind::Any;
    std::string_view name{};
    /// Empty for any operator.
    std::string_view op_type{};
    std::string_view domain{};
    std::vector<Pattern> parts{};
    std::optional<float> value{};
    bool is_shared = false;
  };

  explicit Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

  const Term& term() const { return *term_; }
  Pattern named(std::string_view name) const;
  /// Allows readers outside the match. Otherwise a node's result must be read by matched nodes alone, so that
  /// the node goes away with the rewrite.
  Pattern shared() const;

 private:
  std::shared_ptr<const Term> term_;
};

Pattern any(std::string_view name = {});
Pattern constant(std::string_view name = {});
/// A constant of one element and of a fused type, whose rank does not widen the result of the node that reads
/// it.
Pattern scalar(std::string_view name);
/// The same, with this value to within rounding.
Pattern scalar(float value);
/// The first output of a node whose other outputs are unused, and whose first inputs match. Those of Add and
/// Mul match in either order.
Pattern op(std::string_view type, std::vector<Pattern> inputs = {});
/// The same in Ferrule's domain.
Pattern fused_op(std::string_view type, std::vector<Pattern> inputs = {});
Pattern any_op(std::vector<Pattern> inputs = {});

/// The first alternative is tried first.
Pattern operator|(Pattern first, Pattern second);
Pattern operator+(Pattern a, Pattern b);
Pattern operator-(Pattern a, Pattern b);
Pattern operator*(Pattern a, Pattern b);
Pattern operator/(Pattern a, Pattern b);

/// What a pattern matched.
struct Bindings {
  std::vector<std::pair<std::string_view, Edge*>> edges;
  /// From the root down.
  std::vector<Node*> nodes;

  /// Null if the name is not bound, as in an alternative that was not taken.
  Edge* find(std::string_view name) const;
};

/// Offers each way in which the pattern matches the node's result to `accept`, until that returns true. Only
/// nodes of `context.provider` that are understood can match.
bool match_pattern(const Pattern& pattern, Node& root, const PassContext& context,
                   FunctionRef<bool(const Bindings&)> accept);

}  // namespace ferrule::detail
