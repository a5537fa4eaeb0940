#include "providers/openvino/model.hpp"

#include <algorithm>
#include <array>
#include <openvino/frontend/manager.hpp>
#include <openvino/op/constant.hpp>
#include <sstream>
#include <unordered_map>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "onnx/writer.hpp"

namespace ferrule::detail::openvino {
namespace {

using Parameter = ov::op::v0::Parameter;
using TypePair = std::pair<DataType, ov::element::Type_t>;

constexpr auto kTypes = std::to_array<TypePair>({
    {DataType::Float32, ov::element::Type_t::f32},
    {DataType::Float16, ov::element::Type_t::f16},
    {DataType::BFloat16, ov::element::Type_t::bf16},
    {DataType::Float64, ov::element::Type_t::f64},
    {DataType::Bool, ov::element::Type_t::boolean},
    {DataType::Int4, ov::element::Type_t::i4},
    {DataType::Int8, ov::element::Type_t::i8},
    {DataType::Int16, ov::element::Type_t::i16},
    {DataType::Int32, ov::element::Type_t::i32},
    {DataType::Int64, ov::element::Type_t::i64},
    {DataType::UInt4, ov::element::Type_t::u4},
    {DataType::UInt8, ov::element::Type_t::u8},
    {DataType::UInt16, ov::element::Type_t::u16},
    {DataType::UInt32, ov::element::Type_t::u32},
    {DataType::UInt64, ov::element::Type_t::u64},
});

/// Whether a weight can pass the reader as an input. It insists on constants for shapes, and for the weights
/// of some operators outside the standard.
bool can_bypass_reader(const Edge& edge) {
  if (!edge.is_constant() || !to_element_type(edge.weight->dtype)) return false;
  if (byte_size(edge.weight->dtype, edge.weight->shape.element_count()) < kLargeWeightBytes) return false;
  return std::ranges::all_of(edge.uses, [](const Use& use) {
    return use.node->op != nullptr && use.node->subgraphs.empty() && !use.node->op->reads_value(use.slot);
  });
}

std::shared_ptr<ov::Model> read(std::string bytes) {
  // Never destroyed, since a model needs the reader's library for as long as it lives.
  static auto& readers = *new ov::frontend::FrontEndManager;
  const ov::frontend::FrontEnd::Ptr reader = readers.load_by_framework("onnx");
  std::istringstream stream(std::move(bytes));
  return reader->convert(reader->load(static_cast<std::istream*>(&stream)));
}

std::shared_ptr<ov::Node> constant_over(const Tensor& tensor) {
  return std::make_shared<ov::op::v0::Constant>(to_element_type(tensor.dtype()).value(),
                                                ov::Shape(tensor.shape().begin(), tensor.shape().end()),
                                                tensor.bytes(), std::make_shared<Tensor>(tensor));
}

}  // namespace

std::optional<ov::element::Type> to_element_type(DataType type) {
  const auto* found = std::ranges::find(kTypes, type, &TypePair::first);
  return found != kTypes.end() ? std::optional<ov::element::Type>(found->second) : std::nullopt;
}

DataType to_data_type(ov::element::Type type) {
  const auto* found = std::ranges::find(kTypes, ov::element::Type_t{type}, &TypePair::second);
  return found != kTypes.end() ? found->first : DataType::Undefined;
}

TypeInfo type_of(const ov::Output<ov::Node>& value) {
  TypeInfo type{.dtype = to_data_type(value.get_element_type())};
  if (value.get_partial_shape().rank().is_dynamic()) return type;
  Dims& dims = type.dims.emplace();
  for (const ov::Dimension& dim : value.get_partial_shape())
    dims.push_back(dim.is_static() ? Dim(dim.get_length()) : Dim::unknown());
  return type;
}

// Large weights are written as inputs and put back afterwards. They are then never serialized, parsed or
// copied by the reader, and protobuf's limit of 2 GiB does not apply to them.
std::shared_ptr<ov::Model> to_model(const Region& region, WeightUse use) {
  GraphPart part{region.graph.sorted_nodes(), region.graph.inputs(), region.graph.outputs()};
  for (Edge* edge : region.graph.edges()) {
    if (can_bypass_reader(*edge)) part.inputs.push_back(edge);
  }
  WrittenModel written = write_model(part, region.weights);
  const std::shared_ptr<ov::Model> model = read(std::move(written.bytes));

  std::unordered_map<std::string, std::shared_ptr<Parameter>> by_name;
  for (const auto& parameter : model->get_parameters()) by_name[parameter->get_friendly_name()] = parameter;
  ov::ParameterVector inputs;
  for (std::size_t i = 0; i < part.inputs.size(); ++i) {
    const Edge& edge = *part.inputs[i];
    std::shared_ptr<Parameter> parameter = by_name[written.inputs[i]];
    if (!parameter) {
      // The reader drops an input that its operators do not read.
      parameter = std::make_shared<Parameter>(to_element_type(edge.type.dtype).value(),
                                              ov::PartialShape::dynamic(std::ssize(edge.type.dims.value())));
    }
    if (!edge.is_constant()) {
      inputs.push_back(parameter);
      continue;
    }
    const Weight& weight = *edge.weight;
    const Tensor elements =
        use == WeightUse::Keep ? region.weights.keep(weight) : region.weights.load(weight);
    parameter->output(0).replace(constant_over(elements));
  }
  auto result = std::make_shared<ov::Model>(model->get_results(), inputs);
  result->validate_nodes_and_infer_types();
  return result;
}

}  // namespace ferrule::detail::openvino
