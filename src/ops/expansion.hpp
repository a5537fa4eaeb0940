// Writes an operator in terms of others:
//
//     void expand_mish(Expansion& e) { e.set_output(e.input(0) * e.input(0).op("Softplus").op("Tanh")); }
//
// The new nodes are of the newest opset, and each is inferred as it is added. To serve inputs of any rank,
// count axes from the back and compute sizes with `size` and `shape`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/fail.hpp"
#include "ir/graph.hpp"

namespace ferrule::detail {

class Expansion;

/// A value in an expansion. A default one stands for an omitted input.
class Term {
 public:
  Term() = default;
  Term(Expansion& expansion, Edge* edge) : expansion_(&expansion), edge_(edge) {}

  explicit operator bool() const { return edge_ != nullptr; }
  Edge* edge() const { return edge_; }
  const TypeInfo& type() const { return edge_->type; }
  DataType dtype() const { return type().dtype; }
  /// If the rank is unknown, these end the expansion, and the node is declined.
  const Dims& dims() const;
  std::int64_t rank() const { return std::ssize(dims()); }

  /// An operator on this and the `others`.
  Term op(std::string_view op_type, std::vector<Term> others = {}, Attributes attributes = {}) const;
  /// A scalar of this term's element type.
  Term scalar(double value) const;
  Term cast(DataType to) const;
  /// A size of 0 keeps the input's.
  Term reshape(const Ints& sizes) const;
  /// To the concatenation of these int64 vectors, in which 0 is a size like any other.
  Term reshape_to(std::vector<Term> sizes) const;
  Term transpose(Ints perm) const { return op("Transpose", {}, {{"perm", std::move(perm)}}); }
  Term unsqueeze(const Ints& axes) const;
  Term squeeze(const Ints& axes) const;
  /// With an operator such as "ReduceSum".
  Term reduce(std::string_view op_type, const Ints& axes, bool keep_dims = true) const;
  /// The sizes from `begin` to before `end`, or one of them, as an int64 vector.
  Term shape(std::int64_t begin = 0, std::int64_t end = kMaxRank) const;
  Term size(std::int64_t axis) const { return shape(axis, axis == -1 ? kMaxRank : axis + 1); }

  friend Term operator+(Term a, Term b) { return a.op("Add", {b}); }
  friend Term operator-(Term a, Term b) { return a.op("Sub", {b}); }
  friend Term operator*(Term a, Term b) { return a.op("Mul", {b}); }
  friend Term operator/(Term a, Term b) { return a.op("Div", {b}); }
  friend Term operator+(Term a, double b) { return a + a.scalar(b); }
  friend Term operator-(Term a, double b) { return a - a.scalar(b); }
  friend Term operator*(Term a, double b) { return a * a.scalar(b); }
  friend Term operator/(Term a, double b) { return a / a.scalar(b); }

 private:
  Expansion* expansion_ = nullptr;
  Edge* edge_ = nullptr;
};

class Expansion {
 public:
  /// `inputs` are the node's, or stand for them in another graph.
  Expansion(const Node& node, std::span<Edge* const> inputs, Graph& graph, const WeightResolver& weights)
      : node_(node), inputs_(inputs), graph_(graph), weights_(weights), outputs_(node.outputs.size()) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  Term input(std::size_t index) { return {*this, index < inputs_.size() ? inputs_[index] : nullptr}; }
  bool has_output(std::size_t index) const { return node_.output(index) != nullptr; }
  /// Every output that the node has must be set. Setting another does nothing.
  void set_output(Term term, std::size_t index = 0);

  /// The results of a new node. If its rule refuses it, so does the expansion.
  std::vector<Term> add(NodeSpec spec, std::size_t output_count);
  Term op(std::string_view op_type, const std::vector<Term>& inputs, Attributes attributes = {});
  Term constant(const Tensor& value) { return {*this, graph_.add_constant(Weight::of(value))}; }
  /// An int64 vector, and an int64 scalar.
  Term ints(const Ints& values) { return constant(Tensor::from(values, {std::ssize(values)})); }
  Term integer(std::int64_t value) { return constant(Tensor::from(Ints{value}, {})); }

  template <typename... Args>
  void require(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (!condition) throw_error(ErrorCode::InvalidModel, format, fmt::make_format_args(args...));
  }

  const std::vector<Edge*>& outputs() const { return outputs_; }
  /// The new nodes, in order, and the sum of their FLOPs.
  const std::vector<Node*>& added() const { return added_; }
  double flops() const { return flops_; }

 private:
  const Node& node_;
  std::span<Edge* const> inputs_;
  Graph& graph_;
  const WeightResolver& weights_;
  std::vector<Edge*> outputs_;
  std::vector<Node*> added_;
  double flops_ = 0;
};

/// Expands a node in a graph of its own, and shows the result to `inspect`. It throws what the expansion
/// does: an `Error`, or `Undetermined`.
void rehearse(const Node& node, FunctionRef<void(Expansion&)> expand, const Graph& graph,
              const WeightResolver& weights, FunctionRef<void(const Expansion&)> inspect);

}  // namespace ferrule::detail
