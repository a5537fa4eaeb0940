#include "ir/graph.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::detail {
namespace {

void unlink(Node* node, std::size_t slot) {
  Edge* edge = std::exchange(node->inputs[slot], nullptr);
  if (edge == nullptr) return;
  const Use moved = edge->uses.back();
  const std::size_t position = node->use_positions[slot];
  edge->uses[position] = moved;
  moved.node->use_positions[moved.slot] = position;
  edge->uses.pop_back();
}

template <typename Part>
std::vector<Part*> live(const std::vector<std::unique_ptr<Part>>& parts) {
  std::vector<Part*> result;
  for (const auto& part : parts) {
    if (!part->is_dead) result.push_back(part.get());
  }
  return result;
}

}  // namespace

Graph* Node::subgraph(std::string_view attribute) const {
  const auto found = std::ranges::find(subgraphs, attribute, &Subgraph::attribute);
  return found == subgraphs.end() ? nullptr : found->graph.get();
}

NodeSpec spec_of(const Node& node) {
  return {node.op_type, node.inputs, node.attributes, node.domain, node.opset, node.name};
}

std::string qualified_type(const Node& node) {
  return printable(node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type);
}

std::string describe(const Node& node) {
  return fmt::format("node {} ({})", quote(node.name), qualified_type(node));
}

Graph::Graph(std::shared_ptr<SymbolTable> symbols) : symbols_(std::move(symbols)) {}

Edge* Graph::add_edge(std::string name) {
  Edge* edge = edges_.emplace_back(std::make_unique<Edge>()).get();
  edge->id = edges_.size() - 1;
  edge->name = std::move(name);
  return edge;
}

Edge* Graph::add_constant(Weight weight, std::string name) {
  Edge* edge = add_edge(std::move(name));
  set_weight(edge, std::move(weight));
  return edge;
}

void Graph::set_weight(Edge* edge, Weight weight) {
  edge->type = {.dtype = weight.dtype, .dims = to_dims(weight.shape)};
  edge->weight = std::move(weight);
}

Node* Graph::add_node(NodeSpec spec, std::vector<Edge*> outputs) {
  Node* node = nodes_.emplace_back(std::make_unique<Node>()).get();
  node->id = nodes_.size() - 1;
  node->owner = this;
  order_.reset();
  node->name = std::move(spec.name);
  node->op_type = std::move(spec.op_type);
  node->domain = canonical_domain(spec.domain);
  node->opset = spec.opset;
  node->attributes = std::move(spec.attributes);
  for (std::size_t slot = 0; slot < spec.inputs.size(); ++slot) set_input(node, slot, spec.inputs[slot]);
  node->outputs = std::move(outputs);
  for (Edge* output : node->outputs) {
    if (output != nullptr) output->producer = node;
  }
  return node;
}

void Graph::add_input(Edge* edge) {
  edge->is_input = true;
  inputs_.push_back(edge);
}

void Graph::remove_input(std::size_t index) {
  inputs_[index]->is_input = false;
  inputs_.erase(inputs_.begin() + static_cast<std::ptrdiff_t>(index));
}

void Graph::add_output(Edge* edge) {
  edge->is_output = true;
  outputs_.push_back(edge);
}

void Graph::replace_output(std::size_t index, Edge* edge) {
  Edge* former = std::exchange(outputs_[index], edge);
  former->is_output = std::ranges::find(outputs_, former) != outputs_.end();
  edge->is_output = true;
}

void Graph::set_input(Node* node, std::size_t slot, Edge* edge) {
  node->owner->order_.reset();
  if (slot >= node->inputs.size()) {
    node->inputs.resize(slot + 1);
    node->use_positions.resize(slot + 1);
  }
  unlink(node, slot);
  if (edge == nullptr) return;
  node->inputs[slot] = edge;
  node->use_positions[slot] = edge->uses.size();
  edge->uses.push_back({node, slot});
}

void Graph::erase_input(Node* node, std::size_t slot) {
  node->owner->order_.reset();
  for (; slot + 1 < node->inputs.size(); ++slot) set_input(node, slot, node->inputs[slot + 1]);
  unlink(node, slot);
  node->inputs.pop_back();
  node->use_positions.pop_back();
}

void Graph::set_output(Node* node, std::size_t slot, Edge* edge) {
  node->owner->order_.reset();
  if (node->outputs[slot] != nullptr) node->outputs[slot]->producer = nullptr;
  node->outputs[slot] = edge;
  if (edge != nullptr) edge->producer = node;
}

void Graph::replace_uses(Edge* from, Edge* to) {
  if (from == to) return;
  while (!from->uses.empty()) set_input(from->uses.back().node, from->uses.back().slot, to);
  if (!from->is_output) return;
  std::ranges::replace(outputs_, from, to);
  from->is_output = false;
  to->is_output = true;
}

void Graph::remove_node(Node* node) {
  node->owner->order_.reset();
  for (std::size_t slot = 0; slot < node->inputs.size(); ++slot) unlink(node, slot);
  for (std::size_t slot = 0; slot < node->outputs.size(); ++slot) set_output(node, slot, nullptr);
  node->subgraphs.clear();
  node->is_dead = true;
}

void Graph::remove_edge(Edge* edge) {
  edge->weight.reset();
  edge->is_dead = true;
}

std::vector<Node*> Graph::nodes() const { return live(nodes_); }
std::vector<Edge*> Graph::edges() const { return live(edges_); }

std::vector<Node*> Graph::sorted_nodes() const {
  if (!order_) order_ = sort();
  return *order_;
}

// Depth first from each node in the order of addition. A file's order is kept, and a node that a pass added
// runs just before its first reader, which keeps lifetimes short.
std::vector<Node*> Graph::sort() const {
  enum class Mark : std::uint8_t { New, Open, Done };
  std::vector<Mark> marks(nodes_.size(), Mark::New);
  std::vector<Node*> order;
  std::vector<Use> path;
  for (Node* root : nodes()) {
    if (marks[root->id] == Mark::New) path.push_back({root, 0});
    while (!path.empty()) {
      auto& [node, slot] = path.back();
      marks[node->id] = Mark::Open;
      if (slot == node->inputs.size()) {
        marks[node->id] = Mark::Done;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const Edge* input = node->inputs[slot++];
      if (input == nullptr || input->producer == nullptr || marks[input->producer->id] == Mark::Done)
        continue;
      if (marks[input->producer->id] == Mark::Open) {
        fail(ErrorCode::InvalidModel, "the graph has a cycle through {}", describe(*input->producer));
      }
      path.push_back({input->producer, 0});
    }
  }
  return order;
}

void Graph::for_each_node(FunctionRef<void(Node&)> visit) const {
  for (Node* node : sorted_nodes()) {
    visit(*node);
    for (const Subgraph& subgraph : node->subgraphs) subgraph.graph->for_each_node(visit);
  }
}

bool Graph::contains(const Node* node) const {
  return node != nullptr && node->id < nodes_.size() && nodes_[node->id].get() == node && !node->is_dead;
}

bool Graph::contains(const Edge* edge) const {
  return edge != nullptr && edge->id < edges_.size() && edges_[edge->id].get() == edge && !edge->is_dead;
}

}  // namespace ferrule::detail
