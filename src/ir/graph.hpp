// The one intermediate representation: generic nodes joined by edges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "ferrule/device.hpp"
#include "ferrule/error.hpp"
#include "ir/attributes.hpp"
#include "ir/type_info.hpp"
#include "ir/weight.hpp"

namespace ferrule {
struct CustomOperator;
}

namespace ferrule::detail {

class Graph;
struct Node;
struct Operator;

/// The domain of Ferrule's own fused operators. It never appears in a file.
inline constexpr std::string_view kFerruleDomain = "ai.ferrule";

/// The domain of the standard's classical machine learning.
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
/// The domain of ONNX Runtime's own operators.
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

/// "ai.onnx" and "" are one domain, which nodes and tables spell "".
constexpr std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

/// A position in a `ProviderRegistry`.
using ProviderId = std::uint32_t;

/// What an edge's axes mean. Its dims are always in memory order, so `ChannelsLast` is [N, H, W, C].
enum class Layout : std::uint8_t { Standard, ChannelsLast };

/// `node->inputs[slot]` is the edge that holds this use.
struct Use {
  Node* node;
  std::size_t slot;
};

/// A value. Its source is one of: a producer, a graph input, a weight. An input with a weight has a default.
struct Edge {
  std::size_t id = 0;
  std::string name;
  TypeInfo type;
  std::optional<Weight> weight;
  DeviceId device;
  Layout layout = Layout::Standard;

  // Links, which only `Graph` changes.
  Node* producer = nullptr;
  std::vector<Use> uses;
  bool is_input = false;
  bool is_output = false;
  bool is_dead = false;

  /// A weight that no caller can override.
  bool is_constant() const { return weight && !is_input; }
  bool is_used() const { return is_output || !uses.empty(); }
  /// Read by one input of one node, and not an output of the graph.
  bool has_one_use() const { return uses.size() == 1 && !is_output; }
};

struct Subgraph {
  std::string attribute;
  std::unique_ptr<Graph> graph;
};

struct Node {
  std::size_t id = 0;
  std::string name;
  std::string op_type;
  std::string domain;
  /// The version of its domain that the node is written against.
  std::int64_t opset = 0;
  /// Its row in the operator table, set by shape inference. Null if Ferrule does not know the operator, or
  /// one of the node's attributes.
  const Operator* op = nullptr;
  /// The user's operator that the node calls, or null.
  std::shared_ptr<const CustomOperator> custom;
  /// Set by shape inference if the node fails for every input. In a branch, that matters only if it runs.
  std::optional<Error> fault;
  Attributes attributes;
  std::vector<Subgraph> subgraphs;
  /// How many of the last inputs are outer values that the subgraphs read. Every subgraph has the same
  /// number of extra inputs at its end, in the same order.
  std::size_t captures = 0;
  /// Absent until the node is placed.
  std::optional<ProviderId> provider;
  DeviceId device;
  /// The names of the model's nodes whose work this one does.
  std::vector<std::string> origins;

  // Links, which only `Graph` changes. An omitted optional input or output is null.
  Graph* owner = nullptr;
  std::vector<Edge*> inputs;
  std::vector<Edge*> outputs;
  /// `inputs[i]->uses[use_positions[i]]` is this node, so that unlinking takes constant time.
  std::vector<std::size_t> use_positions;
  bool is_dead = false;

  /// Null if it is omitted or past the end.
  Edge* input(std::size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  Edge* output(std::size_t index = 0) const { return index < outputs.size() ? outputs[index] : nullptr; }
  bool is(std::string_view type, std::string_view in_domain = "") const {
    return op_type == type && domain == in_domain;
  }
  /// Whether Ferrule knows what the node means. Passes leave the others alone.
  bool is_understood() const { return op != nullptr && !fault; }
  /// Null if there is none.
  Graph* subgraph(std::string_view attribute) const;
};

/// What `Graph::add_node` makes a node from.
struct NodeSpec {
  std::string op_type;
  std::vector<Edge*> inputs{};
  Attributes attributes{};
  std::string domain{};
  /// By default, one that has every standard operator that a rewrite makes.
  std::int64_t opset = 29;
  std::string name{};
};

/// A spec for another node like this one.
NodeSpec spec_of(const Node& node);

/// "Conv", or "com.example::Conv" outside the default domain; printable.
std::string qualified_type(const Node& node);
/// Such as "node 'conv1' (Conv)", for messages.
std::string describe(const Node& node);

/// Owns nodes and edges and keeps their links consistent. Removing one only marks it dead, so pointers and
/// ids stay valid for the life of the graph. Every edit takes time in proportion to the links it changes.
class Graph {
 public:
  /// A subgraph shares the symbols of the graph around it.
  explicit Graph(std::shared_ptr<SymbolTable> symbols = std::make_shared<SymbolTable>());
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Names are for people and need not be unique.
  Edge* add_edge(std::string name = {});
  Edge* add_constant(Weight weight, std::string name = {});
  /// Makes an edge that has no source a constant of the weight's type and shape.
  static void set_weight(Edge* edge, Weight weight);
  /// `outputs` must have no producer.
  Node* add_node(NodeSpec spec, std::vector<Edge*> outputs);

  void add_input(Edge* edge);
  /// The edge stays, as a constant if it has a weight.
  void remove_input(std::size_t index);
  /// An edge may be an output more than once, and may be an input or a constant too.
  void add_output(Edge* edge);
  void replace_output(std::size_t index, Edge* edge);

  /// Null omits the input. A slot past the end lengthens the list.
  static void set_input(Node* node, std::size_t slot, Edge* edge);
  /// Removes an input; those after it move up.
  static void erase_input(Node* node, std::size_t slot);
  /// The node's former output is left without a source, and `edge` must have none.
  static void set_output(Node* node, std::size_t slot, Edge* edge);
  /// Makes every reader of `from`, the graph's outputs included, read `to`.
  void replace_uses(Edge* from, Edge* to);

  /// Leaves its outputs without a source, to be given a new one or removed.
  static void remove_node(Node* node);
  /// The edge must have no producer and no uses.
  static void remove_edge(Edge* edge);

  /// A model's inputs and outputs are told apart by position; `ModelInfo` has their names.
  const std::vector<Edge*>& inputs() const { return inputs_; }
  const std::vector<Edge*>& outputs() const { return outputs_; }

  /// The live nodes and edges, in the order in which they were added.
  std::vector<Node*> nodes() const;
  std::vector<Edge*> edges() const;
  /// The live nodes, each after the producers of its inputs. A cycle is an `InvalidModel` error. The order is
  /// kept until the next edit, so one thread at a time may ask for it.
  std::vector<Node*> sorted_nodes() const;

  /// Calls `visit` on every live node, and on those of its subgraphs after it.
  void for_each_node(FunctionRef<void(Node&)> visit) const;

  /// Upper bounds on ids, for side tables.
  std::size_t node_id_limit() const { return nodes_.size(); }
  std::size_t edge_id_limit() const { return edges_.size(); }
  /// Whether it is a live part of this graph.
  bool contains(const Node* node) const;
  bool contains(const Edge* edge) const;

  const std::shared_ptr<SymbolTable>& symbols() const { return symbols_; }

 private:
  std::vector<Node*> sort() const;

  std::shared_ptr<SymbolTable> symbols_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Edge>> edges_;
  std::vector<Edge*> inputs_;
  std::vector<Edge*> outputs_;
  /// Most passes change nothing, and sorting a graph that is larger than the cache is much of their time.
  mutable std::optional<std::vector<Node*>> order_;
};

}  // namespace ferrule::detail
