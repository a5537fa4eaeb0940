// A model as its file states it: values are names, and nothing has been resolved or inlined. Names view the
// model's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "ferrule/model_info.hpp"
#include "ir/attributes.hpp"
#include "onnx/tensor_proto.hpp"
#include "onnx/wire.hpp"

namespace ferrule::detail {

/// How deep subgraphs and function calls, or types, may nest. It bounds the stack of all code that walks
/// them.
inline constexpr std::size_t kMaxNesting = 64;

/// An `Unsupported` error above `kMaxNesting`.
void check_nesting(std::size_t depth);

/// Canonical domain to version.
using Opsets = std::map<std::string_view, std::int64_t>;

struct GraphProto;

/// `AttributeProto.AttributeType`.
enum class AttributeKind : std::int64_t {
  Undefined = 0,
  Float = 1,
  Int = 2,
  String = 3,
  Tensor = 4,
  Graph = 5,
  FloatList = 6,
  IntList = 7,
  StringList = 8,
  SparseTensor = 11,
  Type = 13,
};

/// Inside a function: whatever the call gives for this attribute of the function.
struct AttributeReference {
  std::string_view name;
};

struct AttributeProto {
  std::string_view name;
  /// A tensor is a `Weight`, and a string a view, since it may be a whole engine.
  std::variant<Attribute, std::string_view, Weight, std::unique_ptr<GraphProto>, AttributeReference> value;
  /// Its kind is one that `Attribute` lacks. The type of an `Optional` is then a list of codes, and any other
  /// a string that names the kind.
  bool is_stand_in = false;
};

/// Makes and recognizes such a string.
Attribute stand_in(AttributeKind kind);
bool is_stand_in(const Attribute& value);

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  /// Canonical.
  std::string_view domain;
  std::string_view overload;
  /// An omitted input or output has an empty name.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<NamedWeight> initializers;
  /// The `ValueInfoProto` of each inner value that has one. Few are ever needed.
  std::vector<Bytes> value_infos;
  std::vector<NodeProto> nodes;
};

struct FunctionProto {
  std::string_view name;
  /// Canonical.
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  /// Complete but for the inputs and outputs.
  ModelInfo info;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

ModelProto parse_model(Bytes message, TensorReader& tensors);

}  // namespace ferrule::detail
