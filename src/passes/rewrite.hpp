// A rewrite is a pattern, a guard and a builder:
//
//     rules->add(x * op("Sigmoid", {x}), is_float, [](Match& m) { return m.build({"Swish", {m["x"]}}); });
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "passes/pass.hpp"
#include "passes/pattern.hpp"

namespace ferrule::detail {

/// What a guard reads and a builder builds with. New nodes are inferred, and belong to the root's provider.
class Match {
 public:
  Match(const Bindings& bindings, Graph& graph, const PassContext& context)
      : bindings_(bindings), graph_(graph), context_(context) {}

  /// Null if the name was not bound.
  Edge* operator[](std::string_view name) const { return bindings_.find(name); }
  /// The producer of a named edge.
  Node& node(std::string_view name) const { return *(*this)[name]->producer; }
  Node& root() const { return *bindings_.nodes.front(); }
  /// The type of the value that is being replaced.
  const TypeInfo& result() const { return root().outputs[0]->type; }

  const WeightResolver& weights() const { return context_.weights; }
  Tensor value(const Edge* constant) const { return context_.weights.load(constant->weight.value()); }
  /// The elements of a float32 or float16 constant.
  Floats floats(const Edge* constant) const;
  /// The value of a named scalar, or `fallback` if the name was not bound.
  float number(std::string_view name, float fallback) const;

  /// Adds the node that does the matched nodes' work, and is reported under their names.
  Edge* build(NodeSpec spec);
  /// Adds a node that serves another. If its inputs are constants, so is its result.
  Edge* add(NodeSpec spec);
  Edge* add(const Tensor& constant) { return graph_.add_constant(Weight::of(constant)); }
  /// A constant of the result's type.
  Edge* add_floats(const Floats& values, const Shape& shape);
  Edge* reshape(Edge* edge, const Ints& shape);
  Edge* transpose(Edge* edge, Ints perm) { return add({"Transpose", {edge}, {{"perm", std::move(perm)}}}); }

 private:
  friend class RewritePass;

  Node* add_node(NodeSpec spec);

  const Bindings& bindings_;
  Graph& graph_;
  const PassContext& context_;
  Node* built_ = nullptr;
  std::vector<Node*> added_;
  /// The inputs of folded nodes, which stay until the builder has finished.
  std::vector<Edge*> spent_;
};

/// The guard of a rewrite to an operator that is implemented for floats.
inline bool is_float(const Match& match) { return is_fused_type(match.result().dtype, match.root()); }

/// Visits the nodes in order, and applies the first rule that matches each. The nodes that a rule adds are
/// visited next, so rules build on each other; each must bring the graph closer to an end.
class RewritePass final : public Pass {
 public:
  using Guard = std::function<bool(const Match&)>;
  /// Returns the edge that takes the place of the root's result.
  using Builder = std::function<Edge*(Match&)>;

  explicit RewritePass(std::string_view name) : name_(name) {}

  void add(Pattern pattern, Guard guard, Builder builder) {
    rules_.push_back({std::move(pattern), std::move(guard), std::move(builder)});
  }

  std::string_view name() const override { return name_; }
  void run(Graph& graph, const PassContext& context) const override;

 private:
  struct Rule {
    Pattern pattern;
    Guard guard;
    Builder builder;
  };

  static void replace_root(Match& match, Edge* replacement);

  std::string_view name_;
  std::vector<Rule> rules_;
};

}  // namespace ferrule::detail
