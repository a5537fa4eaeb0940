#include "runtime/frame.hpp"

#include "ops/infer.hpp"

namespace ferrule::detail {

Frame::Frame(const Program& program, Threads threads, SubgraphRunner run_subgraph)
    : program_(program),
      run_subgraph_(std::move(run_subgraph)),
      values_(program.slots.size()),
      hosts_(program.steps.size()) {
  for (std::size_t slot = 0; slot < values_.size(); ++slot) {
    const Slot& source = program.slots[slot];
    if (source.memory != kHostMemory) values_[slot] = placeholder_on(program.memories[source.memory].id());
    if (source.storage == Storage::Constant && source.constant) values_[slot] = *source.constant;
  }
  for (const Step& step : program.steps) {
    for (const auto* slots : {&step.inputs, &step.outputs}) {
      for (const SlotId slot : *slots) arguments_.push_back(slot == kNoSlot ? nullptr : &values_[slot]);
    }
  }
  contexts_.reserve(program.steps.size());
  std::span<Value* const> rest = arguments_;
  for (const Step& step : program.steps) {
    Host& host = hosts_[contexts_.size()];
    host.threads = threads;
    host.frame = this;
    const auto outputs = rest.subspan(step.inputs.size(), step.outputs.size());
    contexts_.emplace_back(*step.node, rest.first(step.inputs.size()), outputs, host);
    rest = rest.subspan(step.inputs.size() + step.outputs.size());
  }
}

void Frame::throw_in_step(std::size_t step, const Error& error) const {
  if (is_stop(error)) throw error;
  std::vector<std::string> types;
  for (const Value* input : contexts_[step].input_values()) {
    if (input == nullptr) {
      types.emplace_back("none");
    } else {
      types.push_back(input->is_tensor() ? to_string(input->tensor())
                                         : std::string(to_string(input->kind())));
    }
  }
  const Node& node = *program_.steps[step].node;
  if (error.code() != ErrorCode::InvalidModel || !node.subgraphs.empty())
    blame(node.provider, error, error_in_node(error, node, types));
  // The model passed the rules when it loaded, so it is these inputs that do not suit it.
  throw error_in_node({ErrorCode::InvalidArgument,
                       fmt::format("{}. Check the shapes and values of the model's inputs.", error.what())},
                      node, types);
}

void Frame::Host::run_subgraph(std::size_t index, std::span<const Value* const> inputs,
                               std::span<Value* const> outputs) {
  frame->run_subgraph_(static_cast<std::size_t>(this - frame->hosts_.data()), index, inputs, outputs);
}

}  // namespace ferrule::detail
