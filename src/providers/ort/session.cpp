#include "providers/ort/session.hpp"

#include <mutex>
#include <shared_mutex>

#include "providers/ort/values.hpp"
#include "runtime/device.hpp"

namespace ferrule::detail::ort {
namespace {

// Every ONNX Runtime that has the bridge's API reads this one.
constexpr std::int64_t kSureOpset = 24;

template <typename Lock>
Lock capture_lock(bool drives_cuda) {
  return drives_cuda ? Lock(capture_mutex()) : Lock();
}
using Exclusive = std::unique_lock<std::shared_mutex>;
using Shared = std::shared_lock<std::shared_mutex>;

/// The API does not tell, so it is tried.
std::int64_t find_newest_opset() {
  Graph graph;
  Edge* input = graph.add_edge();
  Edge* output = graph.add_edge();
  input->type = output->type = {.dtype = DataType::Float32};
  graph.add_input(input);
  Node* node = graph.add_node({"Relu", {input}}, {output});
  graph.add_output(output);
  for (const WeightResolver weights; node->opset > kSureOpset; --node->opset) {
    try {
      const RegionSession session({}, write_model(graph, weights), weights);
      break;
    } catch (const Error&) {
      // It is too new.
    }
  }
  return node->opset;
}

/// A weight's elements at any alignment: loading would copy most of those inside a model, to align them.
Tensor bytes_of(const Weight& weight, const WeightResolver& weights) {
  const auto* raw = std::get_if<RawData>(&weight.source);
  if (raw == nullptr || weight.dtype == DataType::Bool) return weights.load(weight);
  return weights.load({DataType::UInt8, {std::ssize(raw->bytes)}, *raw});
}

/// The returned tensors hold the elements until ONNX Runtime has copied them.
std::vector<Tensor> lend_weights(Ort::SessionOptions& options, const WrittenModel& model,
                                 const WeightResolver& weights) {
  std::vector<Tensor> loaded;
  std::vector<std::string> names;
  std::vector<Ort::Value> views;
  for (const auto& [name, weight, offset] : model.external) {
    const Tensor& bytes = loaded.emplace_back(bytes_of(weight, weights));
    names.push_back(name);
    views.push_back(view_for_ort(bytes.bytes(), bytes.byte_size(), weight.dtype, weight.shape));
  }
  if (!names.empty()) options.AddExternalInitializers(names, views);
  return loaded;
}

}  // namespace

WriteOptions write_options() {
  static const std::int64_t newest = find_newest_opset();
  return {.newest_opset = newest, .external_above = 0};
}

RegionSession::RegionSession(const Target& target, const WrittenModel& model, const WeightResolver& weights,
                             const Build& build)
    : provider_(target.provider),
      drives_cuda_(target.is_tensorrt()),
      inputs_(model.inputs),
      outputs_(model.outputs) {
  const Ort::Env& environment = library().environment;
  const auto lock = capture_lock<Exclusive>(drives_cuda_);
  session_ = translating(Stage::Build, [&] {
    Ort::SessionOptions options = session_options(target, build);
    const std::vector<Tensor> lent = lend_weights(options, model, weights);
    Ort::Session session(environment, model.bytes.data(), model.bytes.size(), options);
    for (std::size_t i = 0; i < inputs_.size(); ++i)
      input_types_.push_back(type_from_ort(session.GetInputTypeInfo(i)));
    for (std::size_t i = 0; i < outputs_.size(); ++i)
      output_types_.push_back(type_from_ort(session.GetOutputTypeInfo(i)));
    return session;
  });
}

RegionSession::~RegionSession() {
  // In a forked child, its end would wait for threads that only the parent has.
  if (getpid() != process_) {
    session_.release();
    return;
  }
  const auto lock = capture_lock<Exclusive>(drives_cuda_);
  session_ = Ort::Session(nullptr);
}

std::vector<AssignedNode> RegionSession::assignment() const {
  return translating(Stage::Build, [&] {
    std::vector<AssignedNode> nodes;
    for (const Ort::ConstEpAssignedSubgraph& part : session_.GetEpGraphAssignmentInfo()) {
      for (const Ort::ConstEpAssignedNode& node : part.GetNodes())
        nodes.push_back({node.GetName(), node.GetOperatorType(), part.GetEpName() == kCpuProvider});
    }
    return nodes;
  });
}

void RegionSession::run(const KernelContext& context) const {
  translating(Stage::Run, [&] {
    std::vector<const char*> input_names;
    std::vector<Ort::Value> inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      Ort::Value input = to_ort(*context.input_values()[i], input_types_[i]);
      // An optional holds nothing by being left out.
      if (input == nullptr) continue;
      input_names.push_back(inputs_[i].c_str());
      inputs.push_back(std::move(input));
    }
    std::vector<const char*> output_names;
    for (const std::string& name : outputs_) output_names.push_back(name.c_str());
    const auto lock = capture_lock<Shared>(drives_cuda_);
    std::vector<Ort::Value> outputs =
        session_.Run(Ort::RunOptions(nullptr), input_names.data(), inputs.data(), inputs.size(),
                     output_names.data(), output_names.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (context.has_output(i))
        *context.output_values()[i] = from_ort(std::move(outputs[i]), output_types_[i]);
    }
  });
}

void try_out(const Target& target) {
  Graph graph;
  graph.add_output(graph.add_constant(Weight::of(Tensor::zeros(DataType::Float32, {1}))));
  const WeightResolver weights;
  const RegionSession session(target, write_model(graph, weights), weights);
}

}  // namespace ferrule::detail::ort
