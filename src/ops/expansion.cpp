#include "ops/expansion.hpp"

#include "ir/shape_context.hpp"
#include "ops/infer.hpp"

namespace ferrule::detail {

const Dims& Term::dims() const {
  if (!type().dims) throw Undetermined{};
  return *type().dims;
}

Term Term::op(std::string_view op_type, std::vector<Term> others, Attributes attributes) const {
  others.insert(others.begin(), *this);
  return expansion_->op(op_type, others, std::move(attributes));
}

Term Term::scalar(double value) const {
  if (dtype() == DataType::Int64) return expansion_->integer(static_cast<std::int64_t>(value));
  if (dtype() == DataType::Float32)
    return expansion_->constant(Tensor::from(Floats{static_cast<float>(value)}, {}));
  return expansion_->constant(Tensor::from(std::vector{value}, {})).cast(dtype());
}

Term Term::cast(DataType to) const {
  // Behind an operator that is not understood, there is no type to convert to.
  if (to == DataType::Undefined) throw Undetermined{};
  return to == dtype()
             ? *this
             : op("Cast", {}, {{"to", static_cast<std::int64_t>(to)}, {"saturate", std::int64_t{0}}});
}

Term Term::reshape(const Ints& sizes) const { return op("Reshape", {expansion_->ints(sizes)}); }

Term Term::reshape_to(std::vector<Term> sizes) const {
  const Term target =
      sizes.size() == 1 ? sizes[0] : expansion_->op("Concat", sizes, {{"axis", std::int64_t{0}}});
  return op("Reshape", {target}, {{"allowzero", std::int64_t{1}}});
}

Term Term::unsqueeze(const Ints& axes) const {
  return axes.empty() ? *this : op("Unsqueeze", {expansion_->ints(axes)});
}
Term Term::squeeze(const Ints& axes) const {
  return axes.empty() ? *this : op("Squeeze", {expansion_->ints(axes)});
}

Term Term::reduce(std::string_view op_type, const Ints& axes, bool keep_dims) const {
  return op(op_type, {expansion_->ints(axes)},
            {{"keepdims", std::int64_t{keep_dims ? 1 : 0}}, {"noop_with_empty_axes", std::int64_t{1}}});
}

Term Term::shape(std::int64_t begin, std::int64_t end) const {
  return op("Shape", {}, {{"start", begin}, {"end", end}});
}

void Expansion::set_output(Term term, std::size_t index) {
  if (has_output(index)) outputs_[index] = term.edge();
}

std::vector<Term> Expansion::add(NodeSpec spec, std::size_t output_count) {
  while (!spec.inputs.empty() && spec.inputs.back() == nullptr) spec.inputs.pop_back();
  spec.name = fmt::format("{}/{}_{}", node_.name, spec.op_type, added_.size());
  std::vector<Edge*> edges(output_count);
  std::vector<Term> results;
  for (Edge*& edge : edges) results.emplace_back(*this, edge = graph_.add_edge(spec.name));
  Node* added = added_.emplace_back(graph_.add_node(std::move(spec), std::move(edges)));
  added->origins = node_.origins;
  flops_ += infer_node(*added, graph_, weights_);
  if (added->op == nullptr)
    fail(ErrorCode::Internal, "its expansion has {}, which is unknown", describe(*added));
  if (added->fault) throw *added->fault;
  return results;
}

Term Expansion::op(std::string_view op_type, const std::vector<Term>& inputs, Attributes attributes) {
  NodeSpec spec{.op_type = std::string(op_type), .attributes = std::move(attributes)};
  for (const Term& term : inputs) spec.inputs.push_back(term.edge());
  return add(std::move(spec), 1).front();
}

void rehearse(const Node& node, FunctionRef<void(Expansion&)> expand, const Graph& graph,
              const WeightResolver& weights, FunctionRef<void(const Expansion&)> inspect) {
  Graph stage(graph.symbols());
  std::vector<Edge*> inputs = node.inputs;
  for (Edge*& input : inputs) {
    if (input == nullptr) continue;
    Edge* copy = input->is_constant() ? stage.add_constant(*input->weight) : stage.add_edge();
    copy->type = input->type;
    input = copy;
  }
  Expansion expansion(node, inputs, stage, weights);
  expand(expansion);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != nullptr && expansion.outputs()[i] == nullptr)
      fail(ErrorCode::InvalidModel, "it has no output {} with these inputs and attributes", i);
  }
  inspect(expansion);
}

}  // namespace ferrule::detail
