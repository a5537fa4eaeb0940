// Field numbers are those of onnx.proto. Fields may come in any order, and unknown ones are skipped.
#include "onnx/model_proto.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "ir/graph.hpp"
#include "onnx/string_pair.hpp"
#include "onnx/value_info.hpp"

namespace ferrule::detail {
namespace {

constexpr std::string_view kStandInPrefix = "<attribute of type ";

/// The fields of an `AttributeProto`, of which its kind selects one.
struct AttributeFields {
  std::string_view name;
  std::string_view reference;
  AttributeKind kind = AttributeKind::Undefined;
  float real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  Bytes tensor;
  Bytes sparse_tensor;
  Bytes graph;
  Bytes type;
  Floats floats;
  Ints ints;
  Strings strings;
};

AttributeFields read_attribute_fields(Bytes message) {
  enum { kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
  enum { kTypeProto = 14, kType = 20, kReference, kSparseTensor };
  AttributeFields fields;
  // The first IR version had no `type`, so the field that is present tells the kind.
  AttributeKind present = AttributeKind::Undefined;
  for (FieldReader field(message, "AttributeProto"); field.next();) {
    switch (field.number()) {
      case kName: fields.name = field.text(); break;
      case kFloat: fields.real = field.real(); break;
      case kInt: fields.integer = field.integer(); break;
      case kString: fields.text = field.text(); break;
      case kTensor: fields.tensor = field.bytes(); break;
      case kGraph: fields.graph = field.bytes(); break;
      case kFloats: field.append_to(fields.floats); break;
      case kInts: field.append_to(fields.ints); break;
      case kStrings: fields.strings.emplace_back(field.text()); break;
      case kTypeProto: fields.type = field.bytes(); break;
      case kType: fields.kind = static_cast<AttributeKind>(field.integer()); break;
      case kReference: fields.reference = field.text(); break;
      case kSparseTensor: fields.sparse_tensor = field.bytes(); break;
    }
    if (field.number() >= kFloat && field.number() <= kStrings) {
      present = static_cast<AttributeKind>(field.number() - kFloat + 1);
    }
  }
  if (fields.kind == AttributeKind::Undefined) fields.kind = present;
  return fields;
}

/// The kinds of its containers from the outside in, and then the element type.
Ints encode_type(const ValueType& type) {
  if (type.item.empty()) return {static_cast<std::int64_t>(type.dtype)};
  Ints codes = encode_type(type.item[0]);
  codes.insert(codes.begin(), static_cast<std::int64_t>(type.kind));
  return codes;
}

void add_opset(Bytes message, Opsets& opsets) {
  enum { kDomain = 1, kVersion = 2 };
  std::string_view domain;
  std::int64_t version = 0;
  for (FieldReader field(message, "OperatorSetIdProto"); field.next();) {
    if (field.number() == kDomain) domain = field.text();
    if (field.number() == kVersion) version = field.integer();
  }
  // Of several imports of one domain, the standard binds nodes to the highest.
  std::int64_t& entry = opsets[canonical_domain(domain)];
  entry = std::max(entry, version);
}

/// One of these takes as little as two bytes in a file, and a hundred times that in memory.
class Tally {
 public:
  Tally(std::string_view what, std::size_t limit) : what_(what), limit_(limit) {}

  void add() {
    if (++count_ > limit_)
      fail(ErrorCode::Unsupported, "it has more than {} {}, which is the limit", limit_, what_);
  }

 private:
  std::string_view what_;
  std::size_t limit_;
  std::size_t count_ = 0;
};

/// Reads the messages that nest within each other. `depth` counts the graphs around one.
class Parser {
 public:
  explicit Parser(TensorReader& tensors) : tensors_(tensors) {}

  /// Adds to `graph`, as protobuf does with a message that is given in several parts.
  void read_graph(Bytes message, std::size_t depth, GraphProto& graph);
  FunctionProto read_function(Bytes message);

 private:
  NodeProto read_node(Bytes message, std::size_t depth);
  AttributeProto read_attribute(Bytes message, std::string_view owner, std::size_t depth);

  TensorReader& tensors_;
  Tally nodes_{"nodes and functions", 1'000'000};
  Tally values_{"initializers, inputs and outputs", 1'000'000};
  Tally attributes_{"attributes", 1'000'000};
  Tally names_{"inputs and outputs of nodes", 8'000'000};
};

AttributeProto Parser::read_attribute(Bytes message, std::string_view owner, std::size_t depth) {
  attributes_.add();
  AttributeFields fields = read_attribute_fields(message);
  const std::string_view name = fields.name;
  if (!fields.reference.empty()) return {name, AttributeReference{fields.reference}};
  switch (fields.kind) {
    case AttributeKind::Float: return {name, Attribute(fields.real)};
    case AttributeKind::Int: return {name, Attribute(fields.integer)};
    case AttributeKind::String: return {name, fields.text};
    case AttributeKind::FloatList: return {name, Attribute(std::move(fields.floats))};
    case AttributeKind::IntList: return {name, Attribute(std::move(fields.ints))};
    case AttributeKind::StringList: return {name, Attribute(std::move(fields.strings))};
    case AttributeKind::Tensor: return {name, tensors_.read(fields.tensor, owner).weight};
    case AttributeKind::SparseTensor: return {name, tensors_.read_sparse(fields.sparse_tensor, owner).weight};
    case AttributeKind::Type:
      return {name, Attribute(encode_type(read_attribute_type(fields.type, name))), true};
    case AttributeKind::Graph: {
      auto graph = std::make_unique<GraphProto>();
      read_graph(fields.graph, depth + 1, *graph);
      return {name, std::move(graph)};
    }
    default: return {name, stand_in(fields.kind), true};
  }
}

NodeProto Parser::read_node(Bytes message, std::size_t depth) {
  enum { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
  nodes_.add();
  NodeProto node;
  Tally own_attributes("attributes on one node", 10'000);
  for (FieldReader field(message, "NodeProto"); field.next();) {
    if (field.number() == kInput || field.number() == kOutput) names_.add();
    switch (field.number()) {
      case kInput: node.inputs.push_back(field.text()); break;
      case kOutput: node.outputs.push_back(field.text()); break;
      case kName: node.name = field.text(); break;
      case kOpType: node.op_type = field.text(); break;
      case kDomain: node.domain = canonical_domain(field.text()); break;
      case kOverload: node.overload = field.text(); break;
      case kAttribute: {
        own_attributes.add();
        // A Constant's tensor seldom has a name, and people know it by the node's output.
        const std::string_view owner = node.outputs.empty() ? node.name : node.outputs.front();
        node.attributes.push_back(read_attribute(field.bytes(), owner, depth));
      }
    }
  }
  return node;
}

void Parser::read_graph(Bytes message, std::size_t depth, GraphProto& graph) {
  enum { kNode = 1, kName = 2, kInitializer = 5, kDoc = 10, kInput = 11, kOutput = 12 };
  enum { kValueInfo = 13, kSparse = 15 };
  check_nesting(depth);
  for (FieldReader field(message, "GraphProto"); field.next();) {
    const auto number = field.number();
    if (number == kInitializer || number == kSparse || number == kInput || number == kOutput) values_.add();
    switch (field.number()) {
      case kNode: graph.nodes.push_back(read_node(field.bytes(), depth)); break;
      case kName: graph.name = field.text(); break;
      case kInitializer: graph.initializers.push_back(tensors_.read(field.bytes())); break;
      case kDoc: graph.description = field.text(); break;
      case kInput: graph.inputs.push_back(read_value_info(field.bytes())); break;
      case kOutput: graph.outputs.push_back(read_value_info(field.bytes())); break;
      case kValueInfo: graph.value_infos.push_back(field.bytes()); break;
      case kSparse: graph.initializers.push_back(tensors_.read_sparse(field.bytes())); break;
    }
  }
}

FunctionProto Parser::read_function(Bytes message) {
  enum { kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain, kDefault, kOverload = 13 };
  nodes_.add();
  FunctionProto function;
  for (FieldReader field(message, "FunctionProto"); field.next();) {
    if (field.number() == kInput || field.number() == kOutput) names_.add();
    switch (field.number()) {
      case kName: function.name = field.text(); break;
      case kInput: function.inputs.push_back(field.text()); break;
      case kOutput: function.outputs.push_back(field.text()); break;
      case kNode: function.nodes.push_back(read_node(field.bytes(), 0)); break;
      case kOpset: add_opset(field.bytes(), function.opsets); break;
      case kDomain: function.domain = canonical_domain(field.text()); break;
      case kDefault: function.defaults.push_back(read_attribute(field.bytes(), function.name, 0)); break;
      case kOverload: function.overload = field.text(); break;
    }
  }
  return function;
}

void add_metadata(Bytes message, ModelInfo& info) {
  const StringPair entry = read_string_pair(message);
  info.metadata[std::string(entry.key)] = entry.value;
}

/// Fills in what follows from the fields once all of them have been read.
void complete(ModelProto& model) {
  // Imports came with IR version 3; before it there was only the first opset.
  if (model.info.ir_version < 3) model.opsets.emplace("", 1);
  for (const auto& [domain, version] : model.opsets) {
    model.info.opsets.emplace(domain.empty() ? "ai.onnx" : domain, version);
  }
  model.info.graph_name = model.graph.name;
  model.info.graph_description = model.graph.description;
}

}  // namespace

Attribute stand_in(AttributeKind kind) {
  return fmt::format("{}{}>", kStandInPrefix, static_cast<std::int64_t>(kind));
}

bool is_stand_in(const Attribute& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr && text->starts_with(kStandInPrefix);
}

void check_nesting(std::size_t depth) {
  if (depth <= kMaxNesting) return;
  fail(ErrorCode::Unsupported, "its subgraphs, function calls or types nest more than {} deep. Flatten them.",
       kMaxNesting);
}

ModelProto parse_model(Bytes message, TensorReader& tensors) {
  enum { kIrVersion = 1, kProducer, kProducerVersion, kDomain, kModelVersion, kDoc, kGraph, kOpset };
  enum { kMetadata = 14, kFunction = 25 };
  Parser parser(tensors);
  ModelProto model;
  bool has_graph = false;
  for (FieldReader field(message, "ModelProto"); field.next();) {
    switch (field.number()) {
      case kIrVersion: model.info.ir_version = field.integer(); break;
      case kProducer: model.info.producer_name = field.text(); break;
      case kProducerVersion: model.info.producer_version = field.text(); break;
      case kDomain: model.info.domain = field.text(); break;
      case kModelVersion: model.info.model_version = field.integer(); break;
      case kDoc: model.info.description = field.text(); break;
      case kGraph: parser.read_graph(field.bytes(), 0, model.graph); break;
      case kOpset: add_opset(field.bytes(), model.opsets); break;
      case kMetadata: add_metadata(field.bytes(), model.info); break;
      case kFunction: model.functions.push_back(parser.read_function(field.bytes())); break;
    }
    has_graph |= field.number() == kGraph;
  }
  if (!has_graph) {
    fail(ErrorCode::InvalidModel,
         "it holds no graph, so it is cut short or not an ONNX model. Download or export it again.");
  }
  complete(model);
  return model;
}

}  // namespace ferrule::detail
