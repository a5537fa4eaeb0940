#include "passes/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "ops/float_constants.hpp"

namespace ferrule::detail {
namespace {

// Two units in the last place: exporters compute constants such as 1 / sqrt(2) in different precisions.
constexpr float kScalarTolerance = 2.4e-7F;
// One unit in float16's.
constexpr float kHalfScalarTolerance = 1e-3F;

/// Matches by backtracking: each step calls `next` to match the rest, and undoes itself if that fails.
class Matcher {
 public:
  using Next = FunctionRef<bool()>;

  explicit Matcher(const PassContext& context) : context_(context) {}

  bool match(const Pattern& pattern, Edge* edge, const Node* reader, Next next) {
    const Pattern::Term& term = pattern.term();
    if (edge == nullptr) return false;
    if (term.name.empty()) return match_kind(term, edge, reader, next);
    if (const Edge* bound = bindings_.find(term.name)) return bound == edge && next();
    bindings_.edges.emplace_back(term.name, edge);
    if (match_kind(term, edge, reader, next)) return true;
    bindings_.edges.pop_back();
    return false;
  }

  /// Whether the results that must be private to the match are.
  bool is_closed() const {
    const auto is_matched = [&](const Use& use) { return std::ranges::count(bindings_.nodes, use.node) > 0; };
    return std::ranges::all_of(private_, [&](const Edge* edge) {
      return !edge->is_output && std::ranges::all_of(edge->uses, is_matched);
    });
  }

  const Bindings& bindings() const { return bindings_; }

 private:
  bool match_kind(const Pattern::Term& term, Edge* edge, const Node* reader, Next next) {
    switch (term.kind) {
      case Pattern::Kind::Any: return next();
      case Pattern::Kind::Constant: return edge->is_constant() && next();
      case Pattern::Kind::Scalar: return is_scalar(term, *edge, reader) && next();
      case Pattern::Kind::Node: return match_node(term, edge, reader, next);
      case Pattern::Kind::Either: break;
    }
    return match(term.parts[0], edge, reader, next) || match(term.parts[1], edge, reader, next);
  }

  bool is_scalar(const Pattern::Term& term, const Edge& edge, const Node* reader) const {
    if (!edge.is_constant() || reader == nullptr || !is_fused_type(edge.type.dtype, *reader) ||
        edge.weight->shape.element_count() != 1)
      return false;
    const std::size_t rank = edge.weight->shape.rank();
    const auto is_as_deep = [&](const Edge* other) {
      return other != nullptr && other != &edge && other->type.dims && other->type.dims->size() >= rank;
    };
    if (rank > 0 && std::ranges::none_of(reader->inputs, is_as_deep)) return false;
    if (!term.value) return true;
    const float value = to_floats(context_.weights.load(*edge.weight))[0];
    const float tolerance = edge.type.dtype == DataType::Float32 ? kScalarTolerance : kHalfScalarTolerance;
    // Whole numbers and halves are exact in any precision, so a near one is another number.
    const bool is_exact = std::trunc(2 * *term.value) == 2 * *term.value;
    return std::abs(value - *term.value) <= (is_exact ? 0 : tolerance * std::abs(*term.value));
  }

  bool match_node(const Pattern::Term& term, Edge* edge, const Node* reader, Next next) {
    Node* node = edge->producer;
    if (node == nullptr || (!term.op_type.empty() && !node->is(term.op_type, term.domain))) return false;
    if (!node->is_understood() || node->provider != context_.provider || node->outputs[0] != edge)
      return false;
    const auto is_used = [](const Edge* output) { return output != nullptr && output->is_used(); };
    if (std::any_of(node->outputs.begin() + 1, node->outputs.end(), is_used)) return false;

    const bool is_private = reader != nullptr && !term.is_shared;
    bindings_.nodes.push_back(node);
    if (is_private) private_.push_back(edge);
    const bool commutes = term.parts.size() == 2 && (node->is("Add") || node->is("Mul"));
    if (match_inputs(term, *node, 0, false, next) || (commutes && match_inputs(term, *node, 0, true, next)))
      return true;
    if (is_private) private_.pop_back();
    bindings_.nodes.pop_back();
    return false;
  }

  bool match_inputs(const Pattern::Term& term, const Node& node, std::size_t index, bool swapped, Next next) {
    if (index == term.parts.size()) return next();
    return match(term.parts[index], node.input(swapped ? 1 - index : index), &node,
                 [&] { return match_inputs(term, node, index + 1, swapped, next); });
  }

  const PassContext& context_;
  Bindings bindings_;
  std::vector<const Edge*> private_;
};

}  // namespace

Pattern Pattern::named(std::string_view name) const {
  Term term = *term_;
  term.name = name;
  return Pattern(std::move(term));
}

Pattern Pattern::shared() const {
  Term term = *term_;
  term.is_shared = true;
  return Pattern(std::move(term));
}

Pattern any(std::string_view name) { return Pattern({.name = name}); }
Pattern constant(std::string_view name) { return Pattern({.kind = Pattern::Kind::Constant, .name = name}); }
Pattern scalar(std::string_view name) { return Pattern({.kind = Pattern::Kind::Scalar, .name = name}); }
Pattern scalar(float value) { return Pattern({.kind = Pattern::Kind::Scalar, .value = value}); }

Pattern op(std::string_view type, std::vector<Pattern> inputs) {
  return Pattern({.kind = Pattern::Kind::Node, .op_type = type, .parts = std::move(inputs)});
}

Pattern fused_op(std::string_view type, std::vector<Pattern> inputs) {
  return Pattern(
      {.kind = Pattern::Kind::Node, .op_type = type, .domain = kFerruleDomain, .parts = std::move(inputs)});
}

Pattern any_op(std::vector<Pattern> inputs) { return op({}, std::move(inputs)); }

Pattern operator|(Pattern first, Pattern second) {
  return Pattern({.kind = Pattern::Kind::Either, .parts = {std::move(first), std::move(second)}});
}
Pattern operator+(Pattern a, Pattern b) { return op("Add", {std::move(a), std::move(b)}); }
Pattern operator-(Pattern a, Pattern b) { return op("Sub", {std::move(a), std::move(b)}); }
Pattern operator*(Pattern a, Pattern b) { return op("Mul", {std::move(a), std::move(b)}); }
Pattern operator/(Pattern a, Pattern b) { return op("Div", {std::move(a), std::move(b)}); }

Edge* Bindings::find(std::string_view name) const {
  const auto entry = std::ranges::find(edges, name, &std::pair<std::string_view, Edge*>::first);
  return entry == edges.end() ? nullptr : entry->second;
}

bool match_pattern(const Pattern& pattern, Node& root, const PassContext& context,
                   FunctionRef<bool(const Bindings&)> accept) {
  Matcher matcher(context);
  return matcher.match(pattern, root.output(), nullptr,
                       [&] { return matcher.is_closed() && accept(matcher.bindings()); });
}

}  // namespace ferrule::detail
