#include "passes/rewrite.hpp"

#include <algorithm>

#include "ops/float_constants.hpp"
#include "ops/infer.hpp"
#include "passes/folding.hpp"

namespace ferrule::detail {
namespace {

// Many times what any rule adds, and few enough to keep a pass linear.
constexpr std::size_t kVisitsPerNode = 256;

/// Removes a node whose results are unused, and then the nodes that only it needed, so that they do not stand
/// in the way of later matches as second readers.
void remove_unused(Node& root) {
  const auto is_used = [](const Edge* output) { return output != nullptr && output->is_used(); };
  for (std::vector<Node*> pending = {&root}; !pending.empty();) {
    Node* node = pending.back();
    pending.pop_back();
    if (node->is_dead || std::ranges::any_of(node->outputs, is_used)) continue;
    for (const Edge* input : node->inputs) {
      if (input != nullptr && input->producer != nullptr) pending.push_back(input->producer);
    }
    const std::vector<Edge*> inputs = node->inputs;
    Graph::remove_node(node);
    remove_unused_constants(inputs);
  }
}

}  // namespace

Floats Match::floats(const Edge* constant) const { return to_floats(value(constant)); }

float Match::number(std::string_view name, float fallback) const {
  const Edge* edge = (*this)[name];
  return edge != nullptr ? floats(edge)[0] : fallback;
}

Edge* Match::build(NodeSpec spec) {
  built_ = add_node(std::move(spec));
  return built_->outputs[0];
}

Edge* Match::add(NodeSpec spec) {
  if (spec.name.empty()) spec.name = root().name + "/" + spec.op_type;
  const std::vector<Edge*> node_inputs = spec.inputs;
  Node* node = add_node(std::move(spec));
  Edge* result = node->outputs[0];
  if (try_fold(*node, context_)) spent_.insert(spent_.end(), node_inputs.begin(), node_inputs.end());
  return result;
}

Edge* Match::add_floats(const Floats& values, const Shape& shape) {
  return add(float_tensor(values, result().dtype, shape));
}

Edge* Match::reshape(Edge* edge, const Ints& shape) {
  return add(
      {"Reshape", {edge, add(Tensor::from(shape, {std::ssize(shape)}))}, {{"allowzero", std::int64_t{1}}}});
}

Node* Match::add_node(NodeSpec spec) {
  if (spec.name.empty()) spec.name = root().name;
  while (!spec.inputs.empty() && spec.inputs.back() == nullptr) spec.inputs.pop_back();
  Node* node = graph_.add_node(std::move(spec), {graph_.add_edge()});
  node->provider = root().provider;
  node->outputs[0]->device = node->device = root().device;
  infer_node(*node, graph_, context_.weights);
  return added_.emplace_back(node);
}

void RewritePass::run(Graph& graph, const PassContext& context) const {
  std::vector<Node*> pending = graph.sorted_nodes();
  std::ranges::reverse(pending);
  // The graph is valid after every rewrite, so rules that go round in a circle cost speed and not the load.
  std::size_t visits_left = kVisitsPerNode * pending.size();
  while (!pending.empty()) {
    if (visits_left-- == 0) {
      if (context.check) fail(ErrorCode::Internal, "the pass {} does not come to an end", quote(name_));
      return;
    }
    Node* node = pending.back();
    pending.pop_back();
    for (auto rule = rules_.begin(); rule != rules_.end() && !node->is_dead; ++rule) {
      match_pattern(rule->pattern, *node, context, [&](const Bindings& bindings) {
        Match match(bindings, graph, context);
        if (!rule->guard(match)) return false;
        replace_root(match, rule->builder(match));
        pending.insert(pending.end(), match.added_.rbegin(), match.added_.rend());
        return true;
      });
    }
  }
}

void RewritePass::replace_root(Match& match, Edge* replacement) {
  Edge* replaced = match.root().outputs[0];
  if (std::ranges::count(match.added_, replacement->producer) > 0) {
    // The rest of the graph knows the value by this name and these symbols.
    replacement->name = replaced->name;
    if (replaced->type.dims) replacement->type = replaced->type;
  }
  match.graph_.replace_uses(replaced, replacement);
  remove_unused(match.root());
  remove_unused_constants(match.spent_);
  if (match.built_ == nullptr) return;
  std::vector<std::string>& origins = match.built_->origins;
  for (Node* node : std::views::reverse(match.bindings_.nodes)) {
    if (!node->is_dead) continue;
    if (origins.empty()) origins.swap(node->origins);
    std::ranges::move(node->origins, std::back_inserter(origins));
    node->origins.clear();
  }
}

}  // namespace ferrule::detail
