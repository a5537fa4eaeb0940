#include "onnx/restate.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "onnx/model_proto.hpp"
#include "onnx/opset_changes.hpp"

namespace ferrule::detail {
namespace {

bool lists(std::string_view names, std::string_view name) {
  return fmt::format(" {} ", names).find(fmt::format(" {} ", name)) != std::string::npos;
}

bool is_float8(DataType type) { return is_floating_point(type) && bit_width(type) == 8; }

/// The first opset in which any operator takes the type.
std::int64_t first_opset(DataType type) {
  if (type == DataType::Float6E2M3 || type == DataType::Float6E3M2) return 28;
  if (type == DataType::Int2 || type == DataType::UInt2) return 25;
  if (type == DataType::Float8E8M0) return 24;
  if (type == DataType::Float4E2M1) return 23;
  if (type == DataType::Int4 || type == DataType::UInt4) return 21;
  if (is_float8(type)) return 19;
  return type == DataType::BFloat16 ? 13 : 1;
}

/// The elements of an int64 constant, where they are at hand.
std::optional<Ints> constant_ints(const Edge* edge) {
  if (edge == nullptr || !edge->is_constant() || edge->type.dtype != DataType::Int64) return std::nullopt;
  if (edge->type.contents) return to_constants(*edge->type.contents);
  if (std::holds_alternative<ExternalData>(edge->weight->source)) return std::nullopt;
  const Tensor tensor = WeightResolver().load(*edge->weight);
  const auto values = tensor.values<std::int64_t>();
  return Ints(values.begin(), values.end());
}

class Restatement {
 public:
  Restatement(const Node& node, NodeSpec& spec, Graph& scratch)
      : node_(node), spec_(spec), scratch_(scratch), goes_back_(spec.opset < node.opset) {}

  void run() {
    require(node_.domain.empty() || node_.domain == kMlDomain,
            "Ferrule does not know that domain's versions");
    for (const OpsetChange& change : kRedefined)
      require(!crosses(change), fmt::format("opset {} changed its meaning", change.version));
    if (crosses({13, "Hardmax LogSoftmax Softmax"})) name_last_axis();
    if (crosses({24, "Cast CastLike QuantizeLinear"}))
      require(!is_float8(result_type()) || !spec_.attributes.get_flag("saturate", true),
              "opset 24 saturates otherwise");
    for (const AttributeChange& change : kBecameInputs) {
      if (crosses(change)) goes_back_ ? move_to_attribute(change.attribute) : move_to_input(change.attribute);
    }
    if (goes_back_) go_back();
    spec_.attributes.erase("consumed_inputs");
  }

 private:
  bool crosses(const OpsetChange& change) const {
    return (node_.opset < change.version) != (spec_.opset < change.version) &&
           lists(change.operators, node_.op_type);
  }

  void require(bool condition, std::string_view reason) const {
    if (condition) return;
    fail(ErrorCode::Unsupported, "{} is of opset {} and cannot be written in opset {}: {}", describe(node_),
         node_.opset, spec_.opset, reason);
  }

  DataType result_type() const {
    return node_.output() != nullptr ? node_.output()->type.dtype : DataType::Undefined;
  }

  void go_back() {
    for (const OpsetChange& change : kExtended)
      require(!crosses(change), fmt::format("it needs opset {}", change.version));
    require_known_types();
    drop_idle_attributes();
    for (const AttributeChange& change : kNewAttributes) {
      if (!crosses(change)) continue;
      const bool is_neutral =
          !spec_.attributes.has(change.attribute) ||
          (change.neutral && spec_.attributes.get_int(change.attribute, 0) == change.neutral);
      require(is_neutral, fmt::format("its attribute '{}' needs opset {}", change.attribute, change.version));
      spec_.attributes.erase(change.attribute);
    }
  }

  void require_known_types() const {
    for (const auto* edges : {&node_.inputs, &node_.outputs}) {
      for (const Edge* edge : *edges) {
        if (edge == nullptr || !node_.domain.empty()) continue;
        const DataType type = edge->type.dtype;
        require(first_opset(type) <= spec_.opset, fmt::format("{} needs opset {}", type, first_opset(type)));
        for (const OpsetChange& change : kTakesIntegers)
          require(!is_integer(type) || !crosses(change),
                  fmt::format("integers need opset {}", change.version));
      }
    }
    const Edge* indices = node_.input(1);
    if (indices != nullptr && crosses({29, "GatherND ScatterND"}))
      require(indices->type.dtype != DataType::Int32, "int32 indices need opset 29");
  }

  /// Expansions set these whether or not they have an effect.
  void drop_idle_attributes() {
    Attributes& attributes = spec_.attributes;
    if (node_.is("Cast") && !is_float8(result_type())) attributes.erase("saturate");
    if (node_.is("Shape") && attributes.get_int("end", 0) >= static_cast<std::int64_t>(kMaxRank))
      attributes.erase("end");
    if (!node_.is("Reshape")) return;
    const std::optional<Ints> target = constant_ints(node_.input(1));
    if (target && std::ranges::count(*target, 0) == 0) attributes.erase("allowzero");
  }

  /// Before opset 13 these work on all axes from `axis` on, which is the same only for the last.
  void name_last_axis() {
    const std::int64_t axis = spec_.attributes.get_int("axis", goes_back_ ? -1 : 1);
    const Edge* input = node_.input(0);
    require(axis == -1 ||
                (axis >= 0 && input != nullptr && input->type.has_rank(static_cast<std::size_t>(axis) + 1)),
            "opset 13 changed the meaning of an axis that is not the last");
    spec_.attributes.set("axis", axis);
  }

  void move_to_attribute(std::string_view name) {
    const std::optional<Ints> values = constant_ints(node_.input(1));
    const bool is_left_out = node_.input(1) == nullptr && !spec_.attributes.get_flag("noop_with_empty_axes");
    require(is_left_out || (values && !values->empty()),
            fmt::format("'{}' is no constant, or is empty", name));
    if (values) spec_.attributes.set(name, *values);
    spec_.attributes.erase("noop_with_empty_axes");
    spec_.inputs.resize(1);
  }

  void move_to_input(std::string_view name) {
    const Ints values = spec_.attributes.get_ints(name);
    spec_.attributes.erase(name);
    if (values.empty()) return;
    spec_.inputs.push_back(scratch_.add_constant(Weight::of(Tensor::from(values, {std::ssize(values)})),
                                                 fmt::format("{}/{}", node_.name, name)));
  }

  const Node& node_;
  NodeSpec& spec_;
  Graph& scratch_;
  const bool goes_back_;
};

}  // namespace

NodeSpec restate(const Node& node, std::int64_t opset, Graph& scratch) {
  if (node.domain == kFerruleDomain)
    fail(ErrorCode::Unsupported, "{} is one of Ferrule's own operators, which no file may hold",
         describe(node));
  for (const auto& [name, value] : node.attributes) {
    if (!is_stand_in(value)) continue;
    fail(ErrorCode::Unsupported, "{} has the attribute {}, of a kind that Ferrule does not keep",
         describe(node), quote(name));
  }
  NodeSpec spec = spec_of(node);
  spec.inputs.resize(spec.inputs.size() - node.captures);
  spec.opset = opset;
  if (opset != node.opset) Restatement(node, spec, scratch).run();
  return spec;
}

}  // namespace ferrule::detail
