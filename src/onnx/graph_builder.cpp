// A graph is built in three sweeps. Every name is defined before any node is added, so nodes may come in any
// order. Every node is added, and every call inlined, before any subgraph is built, so a subgraph knows which
// outer values are constants.
#include "onnx/graph_builder.hpp"

#include <algorithm>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "onnx/constant_node.hpp"
#include "onnx/functions.hpp"
#include "onnx/node_names.hpp"
#include "onnx/scope.hpp"
#include "onnx/value_info.hpp"

namespace ferrule::detail {
namespace {

/// Before this, every initializer had to be listed as an input, so listing one did not ask for a default.
constexpr std::int64_t kFirstIrWithDefaults = 4;
/// The first in which `Identity` takes every kind of value.
constexpr std::int64_t kIdentityOpset = 16;

/// What all the graphs of a model share.
struct ModelContext {
  const ModelProto& model;
  const WeightResolver& weights;
  const CustomTable& custom;
  FunctionLibrary functions;
  InliningBudget budget{};
  NodeNames names{};
};

/// One list of nodes on its way into a graph: the graph's own, or a function's for one call.
struct Body {
  Site site;
  /// The subgraphs and calls around it.
  std::size_t depth = 0;
  /// The names of the calls around it, such as "encoder/Block_3/"; empty outside any.
  std::string prefix{};

  std::string qualify(std::string_view name) const { return std::string(prefix).append(name); }
};

using EdgesByName = std::unordered_map<std::string_view, Edge*>;

/// Split cuts as many parts as it has outputs, and those of control flow are matched with a subgraph's.
bool output_count_matters(const NodeProto& node) {
  constexpr std::string_view kTypes[] = {"If", "Loop", "Scan", "SequenceMap", "Split"};
  return node.domain.empty() && std::ranges::find(kTypes, node.op_type) != std::end(kTypes);
}

void drop_trailing_nulls(std::vector<Edge*>& edges) {
  while (!edges.empty() && edges.back() == nullptr) edges.pop_back();
}

std::vector<Edge*> find_all(std::span<const std::string_view> names, const Body& body, const NodeProto& node,
                            std::string_view node_name) {
  std::vector<Edge*> edges;
  edges.reserve(names.size());
  for (const std::string_view name : names) {
    const std::optional<Edge*> edge = body.site.scope->find(name);
    if (!edge) {
      fail(ErrorCode::InvalidModel,
           "node {} ({}) reads {}, which is no input, initializer or node output. Export the model again.",
           quote(node_name), printable(node.op_type), quote(name));
    }
    edges.push_back(*edge);
  }
  return edges;
}

Edge* find_output(const Body& body, std::string_view name, std::string_view owner) {
  if (Edge* edge = body.site.scope->find(name).value_or(nullptr)) return edge;
  fail(ErrorCode::InvalidModel, "nothing provides the output {} of {}. Export the model again.", quote(name),
       quote(owner));
}

void set_default(Edge* input, const Weight& weight) {
  const bool is_declared = input->type.dtype != DataType::Undefined;
  if (input->type.kind != ValueKind::Tensor || (is_declared && input->type.dtype != weight.dtype)) {
    fail(ErrorCode::InvalidModel, "input {} has an initializer of another type, {}. Export the model again.",
         quote(input->name), weight.dtype);
  }
  // Not `Graph::set_weight`: a run may give it another shape and other contents.
  input->weight = weight;
  input->type.dtype = weight.dtype;
}

/// A user's operator would take a stand-in for the attribute's value.
void require_plain_attributes(const NodeProto& node, const Site& site, std::string_view name) {
  for (const AttributeProto& attribute : node.attributes) {
    const AttributeProto* bound = bind(attribute, site).proto;
    if (bound == nullptr || !bound->is_stand_in) continue;
    fail(ErrorCode::Unsupported,
         "node {} has the attribute {}, which is a type or a list of tensors or graphs. A custom operator "
         "cannot take those.",
         quote(name), quote(attribute.name));
  }
}

TypeInfo without_shape(const ValueType& declared) {
  if (declared.item.empty()) return {.dtype = declared.dtype};
  return TypeInfo::container(declared.kind, without_shape(declared.item[0]), declared.dtype);
}

/// No rule gives the types behind an engine, or behind another runtime's operator, so the file's are taken.
void type_foreign_results(const GraphProto& proto, const Body& body, const Graph& graph) {
  const auto is_foreign = [](const Node* node) {
    return node != nullptr && !node->custom && !node->domain.empty() && node->domain != kMlDomain;
  };
  if (std::ranges::none_of(graph.nodes(), is_foreign)) return;
  std::unordered_set<std::string_view> results;
  for (const NodeProto& node : proto.nodes) results.insert(node.outputs.begin(), node.outputs.end());
  const auto declare = [&](const ValueInfo& value) {
    Edge* edge = results.contains(value.name) ? body.site.scope->find(value.name).value_or(nullptr) : nullptr;
    if (edge == nullptr || !is_foreign(edge->producer) || edge->type.dtype != DataType::Undefined) return;
    edge->type = without_shape(value);
    // Some providers size an engine's outputs by these, and every run checks the outputs against them.
    if (!edge->producer->is("EPContext", kMicrosoftDomain) || !value.shape || value.shape->size() > kMaxRank)
      return;
    Dims& dims = edge->type.dims.emplace();
    for (const Dimension& dim : *value.shape) dims.push_back(dim.size ? Dim(*dim.size) : Dim::unknown());
  };
  std::ranges::for_each(proto.outputs, declare);
  for (const Bytes message : proto.value_infos) {
    try {
      declare(read_value_info(message));
    } catch (const Error&) {
      // It is only a hint, and one that cannot be read says nothing.
      continue;
    }
  }
}

class GraphBuilder {
 public:
  GraphBuilder(ModelContext& context, GraphFrame& frame)
      : context_(context), frame_(frame), graph_(frame.graph()) {}

  /// `info` is null for a subgraph.
  void build(const GraphProto& proto, const Body& body, ModelInfo* info);

 private:
  /// A node whose subgraphs wait for the last sweep.
  struct Host {
    Node* node;
    Body body;
    std::vector<std::pair<std::string_view, BoundAttribute>> graphs;
  };

  Edge* add_input(const ValueInfo& input, const Body& body);
  void add_inputs_and_initializers(const GraphProto& proto, const Body& body, ModelInfo* info);
  void add_nodes(std::span<const NodeProto> nodes, const Body& body, const EdgesByName& given_outputs = {});
  void add_node(const NodeProto& proto, const Body& body, std::string name);
  std::shared_ptr<const CustomOperator> custom_operator_for(const NodeProto& proto, const Site& site,
                                                            std::string_view name) const;
  Node* add_operator(const NodeProto& proto, const Body& body, NodeSpec spec, std::vector<Edge*> outputs);
  void inline_call(const Call& call, const Body& caller, const NodeSpec& spec,
                   std::span<Edge* const> outputs);
  void add_identity(Edge* from, Edge* to, const Body& body);
  void add_subgraphs(const Host& host);
  std::int64_t opset_of(const NodeProto& proto, const Site& site, std::string_view name) const;

  ModelContext& context_;
  GraphFrame& frame_;
  Graph& graph_;
  std::vector<Host> hosts_;
  // Hosts point into these.
  std::deque<Call> calls_;
  std::deque<Scope> call_scopes_;
};

void GraphBuilder::build(const GraphProto& proto, const Body& body, ModelInfo* info) {
  check_nesting(body.depth);
  add_inputs_and_initializers(proto, body, info);
  add_nodes(proto.nodes, body);
  type_foreign_results(proto, body, graph_);
  for (const Host& host : hosts_) add_subgraphs(host);
  for (const ValueInfo& output : proto.outputs) graph_.add_output(find_output(body, output.name, proto.name));
  if (info != nullptr) info->outputs = proto.outputs;
  // Only for its error: a cycle can pass through a capture, so none is certain to show before now.
  graph_.sorted_nodes();
}

Edge* GraphBuilder::add_input(const ValueInfo& input, const Body& body) {
  Edge* edge = graph_.add_edge(body.qualify(input.name));
  edge->type.kind = input.kind;
  edge->type.dtype = input.dtype;
  // Inference replaces this, except for the counter and the condition of a Loop.
  if (input.shape && input.shape->size() == 1) edge->type.dims = Dims{Dim::unknown()};
  body.site.scope->define(input.name, edge);
  graph_.add_input(edge);
  return edge;
}

void GraphBuilder::add_inputs_and_initializers(const GraphProto& proto, const Body& body, ModelInfo* info) {
  std::unordered_map<std::string_view, const NamedWeight*> initializers;
  for (const NamedWeight& initializer : proto.initializers)
    initializers.emplace(initializer.name, &initializer);

  std::vector<const ValueInfo*> initialized;
  for (const ValueInfo& input : proto.inputs) {
    if (initializers.contains(input.name)) {
      initialized.push_back(&input);
      continue;
    }
    add_input(input, body);
    if (info != nullptr) info->inputs.push_back(input);
  }

  // Nobody could override a subgraph's initializer, so there it is a constant in every IR version.
  std::vector<bool> is_default(proto.initializers.size());
  if (info != nullptr && info->ir_version >= kFirstIrWithDefaults) {
    for (const ValueInfo* input : initialized) {
      const NamedWeight* initializer = initializers[input->name];
      set_default(add_input(*input, body), initializer->weight);
      is_default[static_cast<std::size_t>(initializer - proto.initializers.data())] = true;
      info->overridable_inputs.emplace_back(*input).dtype = initializer->weight.dtype;
    }
  }
  for (std::size_t i = 0; i < proto.initializers.size(); ++i) {
    const auto& [name, weight] = proto.initializers[i];
    if (!is_default[i]) body.site.scope->define(name, graph_.add_constant(weight, body.qualify(name)));
  }
}

/// A function's nodes write straight to the edges of the call, which are `given_outputs`.
void GraphBuilder::add_nodes(std::span<const NodeProto> nodes, const Body& body,
                             const EdgesByName& given_outputs) {
  for (const NodeProto& node : nodes) {
    if (!body.prefix.empty()) context_.budget.spend(node, body.site, body.prefix);
    for (const std::string_view name : node.outputs) {
      if (name.empty()) continue;
      const auto given = given_outputs.find(name);
      body.site.scope->define(
          name, given != given_outputs.end() ? given->second : graph_.add_edge(body.qualify(name)));
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const NodeProto& node = nodes[i];
    add_node(
        node, body,
        node.name.empty() ? fmt::format("{}{}_{}", body.prefix, node.op_type, i) : body.qualify(node.name));
  }
}

void GraphBuilder::add_node(const NodeProto& proto, const Body& body, std::string name) {
  NodeSpec spec{.op_type = std::string(proto.op_type),
                .inputs = find_all(proto.inputs, body, proto, name),
                .domain = std::string(proto.domain),
                .name = std::move(name)};
  std::vector<Edge*> outputs = find_all(proto.outputs, body, proto, spec.name);
  if (auto custom = custom_operator_for(proto, body.site, spec.name)) {
    require_plain_attributes(proto, body.site, spec.name);
    mark_custom(*add_operator(proto, body, std::move(spec), std::move(outputs)), std::move(custom));
  } else if (const FunctionProto* function = context_.functions.find(proto)) {
    inline_call(calls_.emplace_back(Call{*function, proto, body.site}), body, spec, outputs);
  } else if (proto.op_type == "Constant" && proto.domain.empty()) {
    Weight value = constant_value(proto, body.site, spec.name);
    if (outputs.front() != nullptr) Graph::set_weight(outputs.front(), std::move(value));
  } else {
    add_operator(proto, body, std::move(spec), std::move(outputs));
  }
}

std::shared_ptr<const CustomOperator> GraphBuilder::custom_operator_for(const NodeProto& proto,
                                                                        const Site& site,
                                                                        std::string_view name) const {
  const CustomTable& table = context_.custom;
  const std::optional<std::int64_t> earliest = table.earliest_since_version(proto.op_type, proto.domain);
  if (!earliest) return nullptr;
  if (const auto* op = table.lookup(proto.op_type, proto.domain, opset_of(proto, site, name))) return *op;
  // If nothing else could serve the node, it gets one that is too new, and is declined for that reason.
  const bool has_other_meaning =
      proto.domain.empty() || proto.domain == kMlDomain || context_.functions.find(proto) != nullptr;
  return has_other_meaning ? nullptr : *table.lookup(proto.op_type, proto.domain, *earliest);
}

Node* GraphBuilder::add_operator(const NodeProto& proto, const Body& body, NodeSpec spec,
                                 std::vector<Edge*> outputs) {
  spec.opset = opset_of(proto, body.site, spec.name);
  std::vector<std::pair<std::string_view, BoundAttribute>> graphs;
  for (const AttributeProto& attribute : proto.attributes) {
    const BoundAttribute bound = bind(attribute, body.site);
    if (bound.proto == nullptr) continue;
    if (const auto* value = std::get_if<Attribute>(&bound.proto->value)) {
      const bool is_type = bound.proto->is_stand_in && !is_stand_in(*value);
      const bool takes_type = proto.op_type == "Optional" && proto.domain.empty();
      spec.attributes.set(attribute.name, is_type && !takes_type ? stand_in(AttributeKind::Type) : *value);
    } else if (const auto* text = std::get_if<std::string_view>(&bound.proto->value)) {
      spec.attributes.set(attribute.name, std::string(*text));
    } else if (const auto* weight = std::get_if<Weight>(&bound.proto->value)) {
      spec.attributes.set(attribute.name, context_.weights.keep(*weight));
    } else {
      graphs.emplace_back(attribute.name, bound);
    }
  }
  // Captures follow the inputs, and would slide into the places of omitted ones.
  if (graphs.empty()) drop_trailing_nulls(spec.inputs);
  if (output_count_matters(proto)) {
    for (Edge*& output : outputs) output = output != nullptr ? output : graph_.add_edge();
  }
  drop_trailing_nulls(outputs);

  Node* node = graph_.add_node(std::move(spec), std::move(outputs));
  context_.names.add(node, !proto.name.empty() && body.prefix.empty());
  if (!graphs.empty()) hosts_.push_back({node, body, std::move(graphs)});
  return node;
}

void GraphBuilder::inline_call(const Call& call, const Body& caller, const NodeSpec& spec,
                               std::span<Edge* const> outputs) {
  check_call(call);
  const FunctionProto& function = call.function;
  Scope& scope = call_scopes_.emplace_back(frame_, nullptr);
  const Body body{{&scope, &call}, caller.depth + 1, spec.name + '/'};
  check_nesting(body.depth);
  context_.budget.spend(function);

  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    scope.define(function.inputs[i], i < spec.inputs.size() ? spec.inputs[i] : nullptr);
  }
  EdgesByName given_outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) given_outputs.emplace(function.outputs[i], outputs[i]);
  }
  add_nodes(function.nodes, body, given_outputs);

  // A function may return one of its inputs, or one value twice.
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr || outputs[i]->producer != nullptr || outputs[i]->weight) continue;
    add_identity(find_output(body, function.outputs[i], function.name), outputs[i], body);
  }
}

void GraphBuilder::add_identity(Edge* from, Edge* to, const Body& body) {
  const auto imported = context_.model.opsets.find("");
  NodeSpec spec{.op_type = "Identity",
                .inputs = {from},
                .opset = imported != context_.model.opsets.end() ? imported->second : kIdentityOpset,
                .name = body.qualify("Identity")};
  context_.names.add(graph_.add_node(std::move(spec), {to}), false);
}

void GraphBuilder::add_subgraphs(const Host& host) {
  Node* node = host.node;
  Captures captures;
  std::deque<GraphFrame> frames;
  for (const auto& [attribute, bound] : host.graphs) {
    node->subgraphs.push_back({std::string(attribute), std::make_unique<Graph>(graph_.symbols())});
    GraphFrame& frame = frames.emplace_back(*node->subgraphs.back().graph, frame_, captures);
    Scope scope(frame, bound.site.scope);
    const Body body{{&scope, bound.site.call}, host.body.depth + 1, host.body.prefix};
    GraphBuilder(context_, frame)
        .build(*std::get<std::unique_ptr<GraphProto>>(bound.proto->value), body, nullptr);
  }
  for (GraphFrame& frame : frames) frame.add_captured_inputs();
  for (Edge* edge : captures.edges()) Graph::set_input(node, node->inputs.size(), edge);
  node->captures = captures.edges().size();
}

std::int64_t GraphBuilder::opset_of(const NodeProto& proto, const Site& site, std::string_view name) const {
  // Fused kernels rely on what the passes that make their nodes have checked.
  if (proto.domain == kFerruleDomain) {
    fail(ErrorCode::InvalidModel,
         "node {} ({}) is of the domain {}, which is reserved. Use standard operators.", quote(name),
         printable(proto.op_type), quote(proto.domain));
  }
  // A function should import all that it uses, but some exporters count on the model's imports.
  for (const Opsets* opsets :
       {site.call != nullptr ? &site.call->function.opsets : nullptr, &context_.model.opsets}) {
    if (opsets != nullptr && opsets->contains(proto.domain)) return opsets->at(proto.domain);
  }
  fail(ErrorCode::InvalidModel,
       "node {} ({}) is of the domain {}, which the model does not import. Add it to opset_import; if the "
       "model "
       "imports nothing, the file may be cut short.",
       quote(name), printable(proto.op_type), quote(proto.domain.empty() ? "ai.onnx" : proto.domain));
}

}  // namespace

std::unique_ptr<Graph> build_graph(const ModelProto& model, const WeightResolver& weights,
                                   const CustomTable& custom, ModelInfo& info) {
  ModelContext context{model, weights, custom, FunctionLibrary(model.functions)};
  auto graph = std::make_unique<Graph>();
  GraphFrame frame(*graph);
  Scope scope(frame, nullptr);
  GraphBuilder(context, frame).build(model.graph, {.site = {&scope, nullptr}}, &info);
  context.names.assign();
  return graph;
}

}  // namespace ferrule::detail
