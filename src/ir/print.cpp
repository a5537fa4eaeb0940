#include "ir/print.hpp"

namespace ferrule::detail {
namespace {

struct AttributeText {
  std::string operator()(const std::string& text) const { return quote(text); }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    std::vector<std::string> texts;
    for (const T& value : values) texts.push_back((*this)(value));
    return fmt::format("[{}]", fmt::join(texts, ","));
  }
  template <typename T>
  std::string operator()(const T& value) const {
    return fmt::format("{}", value);
  }
};

std::string edge_list(const std::vector<Edge*>& edges, bool with_types) {
  std::vector<std::string> texts;
  for (const Edge* edge : edges) {
    if (edge == nullptr) {
      texts.emplace_back();
      continue;
    }
    const std::string name = edge->name.empty() ? fmt::format("%{}", edge->id) : printable(edge->name);
    texts.push_back(with_types ? fmt::format("{} {}", edge->type, name) : name);
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string attribute_list(const Attributes& attributes) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : attributes) {
    texts.push_back(printable(name) + "=" + std::visit(AttributeText{}, value));
  }
  return texts.empty() ? "" : fmt::format("<{}>", fmt::join(texts, ", "));
}

std::string graph_text(const Graph& graph, const std::string& indent) {
  std::string text =
      fmt::format("({}) => ({}) {{\n", edge_list(graph.inputs(), true), edge_list(graph.outputs(), false));
  for (const Node* node : graph.sorted_nodes()) {
    text += fmt::format("{}  {} = {}{}({})\n", indent, edge_list(node->outputs, true), qualified_type(*node),
                        attribute_list(node->attributes), edge_list(node->inputs, false));
    for (const Subgraph& subgraph : node->subgraphs) {
      text += fmt::format("{}    {} {}", indent, printable(subgraph.attribute),
                          graph_text(*subgraph.graph, indent + "    "));
    }
  }
  return text + indent + "}\n";
}

}  // namespace

std::string to_string(const Graph& graph) { return graph_text(graph, ""); }

}  // namespace ferrule::detail
