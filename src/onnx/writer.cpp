// Every name in a written model is unique, across subgraphs too, so that none can hide another.
#include "onnx/writer.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"
#include "onnx/encode.hpp"
#include "onnx/opset_choice.hpp"
#include "onnx/restate.hpp"

namespace ferrule::detail {
namespace {

enum GraphField : std::uint8_t {
  kNode = 1,
  kGraphName = 2,
  kInitializer = 5,
  kGraphDoc = 10,
  kGraphInput = 11,
  kGraphOutput = 12,
  kValueInfo = 13,
};

constexpr std::uint32_t kMetadata = 14;

// A page, so that a reader can map each external weight.
constexpr std::uint64_t kExternalAlignment = 4096;

class Names {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }

  /// `wanted`, with a suffix if it is taken.
  std::string fresh(std::string_view wanted) {
    const std::string stem = wanted.empty() ? "value" : printable(wanted);
    std::string name = stem;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++suffixes_[stem] + 1);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, std::size_t> suffixes_;
};

/// Equal for the copies that subgraphs hold of one constant.
std::string identity_of(const Weight& weight) {
  const std::string type = fmt::format("{}{}", weight.dtype, weight.shape);
  if (const auto* data = std::get_if<ExternalData>(&weight.source))
    return fmt::format("{} at {} in {}", type, data->offset, data->location);
  const auto* raw = std::get_if<RawData>(&weight.source);
  return fmt::format("{} {}", type,
                     fmt::ptr(raw != nullptr ? raw->bytes.data() : std::get<Tensor>(weight.source).bytes()));
}

bool is_large(const Weight& weight) {
  return weight.dtype != DataType::String && byte_size(weight) >= kLargeWeightBytes;
}

class Writer {
 public:
  Writer(const GraphPart& part, const WriteOptions& options)
      : part_(part), options_(options), info_(options.info), opsets_(choose_opsets(part.nodes, options)) {}

  WrittenModel write(const WeightResolver& weights);

 private:
  Message main_graph();
  void add_main_inputs(Message& graph);
  void name_main_outputs(Message& graph);
  Message subgraph(const Node& host, const Subgraph& body);
  void add_node(Message& graph, const Node& node);
  void add_identity(Message& graph, const std::string& from, const std::string& to);
  void add_initializer(Message& graph, const std::string& name, const Weight& weight);
  Message model(Message graph) const;
  Message with_large_weights(Message graph, bool external);

  /// The name of a value that `graph` reads. A constant becomes an initializer when it is first read.
  const std::string& read(Message& graph, const Edge* edge);
  const std::string& define(const Edge* edge);
  ValueType declare(const TypeInfo& type, bool with_symbols);

  const GraphPart& part_;
  const WriteOptions& options_;
  const ModelInfo* info_;
  const OpsetsByDomain opsets_;
  Names value_names_;
  Names node_names_;
  std::unordered_map<const Edge*, std::string> names_;
  std::vector<Dim> symbols_;
  /// Owns the constants that restating makes.
  Graph scratch_;
  /// These all go in the main graph, once each, and last: only then is it known whether they fit.
  std::vector<ExternalWeight> large_;
  std::unordered_map<std::string, std::string> large_names_;
  WrittenModel result_;
};

WrittenModel Writer::write(const WeightResolver& weights) {
  Message graph = main_graph();
  std::size_t size = graph.size() + model({}).size() + sizeof(std::uint64_t);
  for (const ExternalWeight& large : large_)
    size += Message().message(kInitializer, encode_tensor(large.name, large.weight)).size();
  const Message whole = model(with_large_weights(std::move(graph), size > options_.external_above));
  if (whole.size() > kMaxModelBytes) {
    fail(ErrorCode::Unsupported, "the model takes {} bytes, and one ONNX file holds at most {}", whole.size(),
         kMaxModelBytes);
  }
  result_.bytes = whole.serialize(weights);
  return std::move(result_);
}

Message Writer::main_graph() {
  Message graph;
  graph.text(kGraphName, info_ != nullptr && !info_->graph_name.empty() ? info_->graph_name : "main");
  if (info_ != nullptr && !info_->graph_description.empty()) graph.text(kGraphDoc, info_->graph_description);
  add_main_inputs(graph);
  name_main_outputs(graph);
  for (const Node* node : part_.nodes) add_node(graph, *node);

  std::unordered_set<std::string_view> provided;
  for (std::size_t i = 0; i < part_.outputs.size(); ++i) {
    const std::string& name = result_.outputs[i];
    const std::string& source = read(graph, part_.outputs[i]);
    if (provided.insert(name).second && source != name) add_identity(graph, source, name);
    const ValueType type =
        info_ != nullptr ? ValueType(info_->outputs[i]) : declare(part_.outputs[i]->type, true);
    graph.message(kGraphOutput, encode_value_info(name, type));
  }
  return graph;
}

void Writer::add_main_inputs(Message& graph) {
  if (info_ == nullptr) {
    for (const Edge* input : part_.inputs) {
      result_.inputs.push_back(define(input));
      graph.message(kGraphInput, encode_value_info(result_.inputs.back(), declare(input->type, true)));
    }
    return;
  }
  for (const auto* list : {&info_->inputs, &info_->overridable_inputs}) {
    for (const ValueInfo& declared : *list) {
      const Edge* input = part_.inputs[result_.inputs.size()];
      value_names_.reserve(names_[input] = result_.inputs.emplace_back(declared.name));
      graph.message(kGraphInput, encode_value_info(declared.name, declared));
      if (input->weight) add_initializer(graph, declared.name, *input->weight);
    }
  }
}

/// A value takes the name of the first output that it is. An input keeps its own.
void Writer::name_main_outputs(Message& graph) {
  std::unordered_set<std::string> given;
  for (std::size_t i = 0; i < part_.outputs.size(); ++i) {
    const Edge* output = part_.outputs[i];
    const std::string name = info_ != nullptr ? info_->outputs[i].name : value_names_.fresh(output->name);
    value_names_.reserve(name);
    result_.outputs.push_back(name);
    if (!given.insert(name).second || !names_.try_emplace(output, name).second) continue;
    if (output->is_constant()) add_initializer(graph, name, *output->weight);
  }
}

Message Writer::subgraph(const Node& host, const Subgraph& body) {
  Message graph;
  graph.text(kGraphName, body.attribute);
  const std::span inputs = body.graph->inputs();
  const std::span own = inputs.first(inputs.size() - host.captures);
  for (const Edge* input : own)
    graph.message(kGraphInput, encode_value_info(define(input), declare(input->type, false)));
  for (std::size_t from_end = 1; from_end <= host.captures; ++from_end)
    names_[inputs[inputs.size() - from_end]] = read(graph, host.inputs[host.inputs.size() - from_end]);
  for (const Node* node : body.graph->sorted_nodes()) add_node(graph, *node);

  std::unordered_set<const Edge*> seen;
  for (const Edge* output : body.graph->outputs()) {
    // Readers want a node of the subgraph behind each output, but old opsets have no Identity for containers.
    const bool is_own_container =
        output->type.kind != ValueKind::Tensor && std::ranges::count(own, output) > 0;
    std::string name = read(graph, output);
    if (!seen.insert(output).second || (output->producer == nullptr && !is_own_container)) {
      const std::string source = std::exchange(name, value_names_.fresh(output->name));
      add_identity(graph, source, name);
    }
    graph.message(kGraphOutput, encode_value_info(name, declare(output->type, false)));
  }
  return graph;
}

void Writer::add_node(Message& graph, const Node& node) {
  enum { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7 };
  const std::string_view domain = canonical_domain(node.domain);
  const NodeSpec spec = restate(node, opsets_.find(domain)->second, scratch_);
  Message proto;
  for (const Edge* input : spec.inputs) proto.text(kInput, input != nullptr ? read(graph, input) : "");
  for (const Edge* output : node.outputs) proto.text(kOutput, output != nullptr ? define(output) : "");
  result_.nodes[&node] = node_names_.fresh(node.name.empty() ? node.op_type : node.name);
  proto.text(kName, result_.nodes[&node]).text(kOpType, spec.op_type);
  if (!domain.empty()) proto.text(kDomain, domain);
  for (const auto& [name, value] : spec.attributes)
    proto.message(kAttribute, encode_attribute(spec, name, value));
  // A captured constant must be defined out here, where every subgraph sees it.
  for (const Edge* captured : std::span(node.inputs).last(node.captures)) read(graph, captured);
  for (const Subgraph& body : node.subgraphs)
    proto.message(kAttribute, encode_graph_attribute(body.attribute, subgraph(node, body)));
  graph.message(kNode, std::move(proto));
  // A reader that does not know the operator either has no other way to its types.
  for (const Edge* output : node.outputs) {
    if (node.op != nullptr || output == nullptr || output->is_output) continue;
    if (output->type.dtype == DataType::Undefined || std::ranges::count(part_.outputs, output) > 0) continue;
    graph.message(kValueInfo, encode_value_info(define(output), declare(output->type, false)));
  }
}

void Writer::add_identity(Message& graph, const std::string& from, const std::string& to) {
  enum { kInput = 1, kOutput = 2, kName = 3, kOpType = 4 };
  const std::string name = node_names_.fresh(to + "/Identity");
  graph.message(kNode,
                Message().text(kInput, from).text(kOutput, to).text(kName, name).text(kOpType, "Identity"));
}

void Writer::add_initializer(Message& graph, const std::string& name, const Weight& weight) {
  if (is_large(weight)) return large_.push_back({name, weight});
  graph.message(kInitializer, encode_tensor(name, weight));
}

Message Writer::with_large_weights(Message graph, bool external) {
  std::uint64_t end = 0;
  for (ExternalWeight& large : large_) {
    large.offset = (end + kExternalAlignment - 1) / kExternalAlignment * kExternalAlignment;
    end = large.offset + byte_size(large.weight);
    graph.message(kInitializer, external ? encode_external_tensor(large.name, large.weight,
                                                                  options_.external_location, large.offset)
                                         : encode_tensor(large.name, large.weight));
  }
  if (external) result_.external = std::move(large_);
  return graph;
}

Message Writer::model(Message graph) const {
  enum { kIrVersion = 1, kProducer, kProducerVersion, kDomain, kModelVersion, kDoc, kGraph, kOpset };
  enum { kOpsetDomain = 1, kOpsetVersion = 2 };
  ModelInfo plain;

  plain.producer_name = "ferrule";
  const ModelInfo& info = info_ != nullptr ? *info_ : plain;
  Message proto;
  proto.integer(kIrVersion, choose_ir_version(opsets_, info_))
      .text(kProducer, info.producer_name)
      .text(kProducerVersion, info.producer_version)
      .text(kDomain, info.domain)
      .integer(kModelVersion, info.model_version)
      .text(kDoc, info.description)
      .message(kGraph, std::move(graph));
  for (const auto& [domain, version] : opsets_)
    proto.message(kOpset, Message().text(kOpsetDomain, domain).integer(kOpsetVersion, version));
  for (const auto& [key, value] : info.metadata) proto.message(kMetadata, encode_string_pair(key, value));
  return proto;
}

const std::string& Writer::read(Message& graph, const Edge* edge) {
  if (const auto known = names_.find(edge); known != names_.end()) return known->second;
  if (!edge->is_constant())
    fail(ErrorCode::Internal, "the value {} is read, but nothing that is written provides it",
         quote(edge->name));
  const Weight& weight = *edge->weight;
  if (is_large(weight)) {
    const auto [shared, is_new] = large_names_.try_emplace(identity_of(weight));
    if (!is_new) return names_[edge] = shared->second;
    shared->second = define(edge);
  }
  add_initializer(graph, define(edge), weight);
  return define(edge);
}

const std::string& Writer::define(const Edge* edge) {
  const auto [entry, is_new] = names_.try_emplace(edge);
  if (is_new) entry->second = value_names_.fresh(edge->name);
  return entry->second;
}

/// Readers rely on sizes of one name being equal, so only those that certainly are share one. In a subgraph
/// none has a name, since it may differ in each iteration.
ValueType Writer::declare(const TypeInfo& type, bool with_symbols) {
  ValueType declared{.kind = type.kind, .dtype = type.dtype};
  if (type.item) declared.item.push_back(declare(*type.item, false));
  if (type.is_empty && type.item) declared.item[0].shape.reset();
  if (!type.dims) return declared;
  declared.shape.emplace();
  for (const Dim dim : *type.dims) {
    Dimension& entry = declared.shape->emplace_back();
    if (dim.is_constant()) entry.size = dim.value();
    if (dim.is_constant() || dim.is_unknown() || !with_symbols) continue;
    const auto symbol = std::ranges::find_if(symbols_, [&](Dim other) { return same(dim, other); });
    entry.symbol = fmt::format("size_{}", symbol - symbols_.begin());
    if (symbol == symbols_.end()) symbols_.push_back(dim);
  }
  return declared;
}

}  // namespace

WrittenModel write_model(const Graph& graph, const WeightResolver& weights, const WriteOptions& options) {
  return write_model(GraphPart{graph.sorted_nodes(), graph.inputs(), graph.outputs()}, weights, options);
}

WrittenModel write_model(const GraphPart& part, const WeightResolver& weights, const WriteOptions& options) {
  return Writer(part, options).write(weights);
}

std::string write_metadata(const std::string& key, const std::string& value) {
  return Message().message(kMetadata, encode_string_pair(key, value)).serialize(WeightResolver());
}

std::optional<std::string> why_unwritable(const Node& node, const WriteOptions& options) {
  try {
    choose_opsets(std::array{&node}, options);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace ferrule::detail
