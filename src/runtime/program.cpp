#include "runtime/program.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/tensor_access.hpp"
#include "base/text.hpp"
#include "ops/infer.hpp"
#include "ops/operators.hpp"
#include "runtime/control_flow.hpp"
#include "runtime/schedule.hpp"

namespace ferrule::detail {
namespace {

struct BuildContext {
  const ProviderRegistry& providers;
  const WeightResolver& weights;
  WeightPool& pool;
  std::vector<StepInfo>& report;
};

class ProgramBuilder {
 public:
  ProgramBuilder(std::unique_ptr<Graph> graph, const BuildContext& context, std::optional<std::size_t> parent)
      : graph_(*graph), context_(context), parent_(parent) {
    program_->graph = std::move(graph);
  }

  std::unique_ptr<const Program> build() && {
    if (const Error* fault = first_fault(graph_)) throw *fault;
    add_output_copies();
    slot_of_.assign(graph_.edge_id_limit(), kNoSlot);
    readers_seen_.assign(graph_.edge_id_limit(), 0);
    add_boundary_slots();
    for (Node* node : graph_.sorted_nodes()) add_step(*node);
    for (Edge* edge : graph_.edges()) edge->weight.reset();
    schedule(*program_);
    for (const Step& step : program_->steps) {
      StepInfo& info = context_.report[step.report_index];
      info.shape_only = step.kind == StepKind::Shape;
      if (step.kind == StepKind::View) info.kernel = "view";
    }
    return std::move(program_);
  }

 private:
  /// Makes every output the result of a step of its own, which can then write the caller's memory directly.
  void add_output_copies() {
    std::unordered_set<const Edge*> seen;
    for (std::size_t index = 0; index < graph_.outputs().size(); ++index) {
      Edge* edge = graph_.outputs()[index];
      if (edge->producer != nullptr && seen.insert(edge).second) continue;
      Edge* copy = graph_.add_edge(edge->name);
      copy->type = edge->type;
      Node* node = graph_.add_node({.op_type = "Identity", .inputs = {edge}, .name = edge->name}, {copy});
      node->op = builtin_operators().lookup(node->op_type, node->domain, node->opset);
      graph_.replace_output(index, copy);
    }
  }

  SlotId slot(const Edge* edge) {
    if (edge == nullptr) return kNoSlot;
    SlotId& id = slot_of_[edge->id];
    if (id == kNoSlot) {
      id = static_cast<SlotId>(program_->slots.size());
      Slot& added = program_->slots.emplace_back();
      added.root = id;
      if (edge->is_constant()) {
        added.storage = Storage::Constant;
        TensorAccess::set_type(added.constant.emplace(), edge->weight->dtype, edge->weight->shape);
      }
    }
    return id;
  }

  void add_boundary_slots() {
    for (const Edge* input : graph_.inputs()) {
      Slot& added = program_->slots[program_->inputs.emplace_back(slot(input))];
      added.storage = Storage::Input;
      if (input->weight) added.constant = context_.weights.keep(*input->weight);
    }
    for (const Edge* output : graph_.outputs()) {
      Slot& added = program_->slots[program_->outputs.emplace_back(slot(output))];
      added.storage = Storage::Output;
      added.index = program_->outputs.size() - 1;
    }
  }

  void add_step(Node& node) {
    Step& step = program_->steps.emplace_back();
    step.node = &node;
    for (const Edge* input : node.inputs) step.inputs.push_back(slot(input));
    for (const Edge* output : node.outputs) step.outputs.push_back(slot(output));
    KernelSetup setup(node, context_.weights, context_.pool);
    try {
      step.kernel = node.provider ? context_.providers.get(*node.provider).create_kernel(setup)
                                  : make_copy_kernel(node.inputs[0]->type.kind);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", describe(node), error.what());
    }
    keep_constants(step, setup);
    step.report_index = context_.report.size();
    context_.report.push_back(describe_step(step));
    for (Subgraph& subgraph : node.subgraphs)
      step.nested.push_back(build_nested(subgraph, step.report_index));
  }

  void keep_constants(const Step& step, const KernelSetup& setup) {
    const Operator& op = *step.node->op;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (!setup.is_constant(i)) continue;
      Edge& edge = *step.node->inputs[i];
      std::optional<Tensor>& constant = program_->slots[step.inputs[i]].constant;
      const bool is_read = op.reads_value(i) || !(setup.is_taken(i) || op.has(kReadsShapeOnly));
      if (is_read && constant->bytes() == nullptr) constant = context_.weights.keep(*edge.weight);
      // A weight that a pass computed goes as soon as it is packed, so that few are ever held twice.
      if (++readers_seen_[edge.id] == edge.uses.size()) edge.weight.reset();
    }
  }

  NestedProgram build_nested(Subgraph& subgraph, std::size_t parent) {
    if (const Error* fault = first_fault(*subgraph.graph)) {
      NestedProgram faulty{nullptr, *fault};
      subgraph.graph.reset();
      return faulty;
    }
    return {ProgramBuilder(std::move(subgraph.graph), context_, parent).build(), std::nullopt};
  }

  StepInfo describe_step(const Step& step) const {
    const Node& node = *step.node;
    StepInfo info{
        .name = node.name,
        .op_type = node.op_type,
        .kernel = step.kernel->name(),
        .provider = node.provider ? std::string(context_.providers.get(*node.provider).name()) : "cpu",
        .device = node.device,
        .nodes = node.origins,
        .outputs = {},
        .parent = parent_};
    if (info.kernel.empty()) info.kernel = normalized_name(node.op_type);
    for (const Edge* output : node.outputs) {
      if (output != nullptr) info.outputs.push_back(to_string(output->type));
    }
    return info;
  }

  std::unique_ptr<Program> program_ = std::make_unique<Program>();
  Graph& graph_;
  const BuildContext& context_;
  std::optional<std::size_t> parent_;
  std::vector<SlotId> slot_of_;
  std::vector<std::size_t> readers_seen_;
};

}  // namespace

std::unique_ptr<const Program> build_program(std::unique_ptr<Graph> graph, const ProviderRegistry& providers,
                                             const WeightResolver& weights, std::vector<StepInfo>& report) {
  WeightPool pool;
  return ProgramBuilder(std::move(graph), {providers, weights, pool, report}, std::nullopt).build();
}

}  // namespace ferrule::detail
