#include "onnx/scope.hpp"

#include "base/fail.hpp"

namespace ferrule::detail {

Edge* GraphFrame::import(Edge* edge, const GraphFrame& home) {
  if (this == &home) return edge;
  // A constant goes straight to its reader, and leaves no copy in the graphs between.
  Edge* source = edge->is_constant() ? edge : outer_->import(edge, home);
  Edge*& inner = imported_[source];
  if (inner != nullptr) return inner;
  if (source->is_constant()) {
    inner = graph_.add_constant(*source->weight, source->name);
  } else {
    inner = graph_.add_edge(source->name);
    captures_->add(source);
  }
  return inner;
}

void GraphFrame::add_captured_inputs() {
  for (Edge* edge : captures_->edges()) graph_.add_input(import(edge, *outer_));
}

void Scope::define(std::string_view name, Edge* edge) {
  if (name.empty() || edges_.emplace(name, edge).second) return;
  fail(ErrorCode::InvalidModel,
       "the value {} has two sources, but a name may be given to only one input, initializer or node output. "
       "Rename one of them.",
       quote(name));
}

std::optional<Edge*> Scope::find(std::string_view name) const {
  if (name.empty()) return nullptr;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->edges_.find(name);
    if (found == scope->edges_.end()) continue;
    return found->second == nullptr ? nullptr : frame_.import(found->second, scope->frame_);
  }
  return std::nullopt;
}

}  // namespace ferrule::detail
