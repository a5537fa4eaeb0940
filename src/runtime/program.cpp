#include "runtime/program.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "base/tensor_access.hpp"
#include "base/text.hpp"
#include "ops/infer.hpp"
#include "ops/operators.hpp"
#include "ops/transfer.hpp"
#include "runtime/control_flow.hpp"
#include "runtime/region_kernel.hpp"
#include "runtime/regions.hpp"
#include "runtime/schedule.hpp"
#include "runtime/step_order.hpp"
#include "runtime/transfers.hpp"

namespace ferrule::detail {
namespace {

/// Stands in for the row of a region or of an unknown operator. It has no rule, so the kernel must be
/// dynamic.
constexpr Operator kOpaque{.type = "opaque", .traits = kRandom | kTakesContainers};

struct BuildContext {
  const ProviderSet& providers;
  const WeightResolver& weights;
  WeightPool& pool;
  std::vector<StepInfo>& report;
  std::span<NodePlacement> placement;
  Threads threads;
};

class ProgramBuilder {
 public:
  ProgramBuilder(std::unique_ptr<Graph> graph, const BuildContext& context, std::optional<std::size_t> parent)
      : graph_(*graph), context_(context), parent_(parent) {
    program_->graph = std::move(graph);
  }

  std::unique_ptr<const Program> build() && {
    if (const Error* fault = first_fault(graph_)) throw *fault;
    for (Node* node : graph_.nodes()) {
      if (node->op == nullptr) node->op = &kOpaque;
    }
    find_memories();
    insert_transfers(graph_, context_.providers);
    add_output_copies();
    slot_of_.assign(graph_.edge_id_limit(), kNoSlot);
    readers_seen_.assign(graph_.edge_id_limit(), 0);
    report_index_.assign(graph_.node_id_limit(), 0);
    add_boundary_slots();
    const bool has_devices = program_->memories.size() > 1;
    for (Node* node : has_devices ? order_in_rounds(graph_, context_.providers) : graph_.sorted_nodes())
      add_step(*node);
    if (has_devices) mark_awaited_downloads();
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
  void find_memories() {
    std::vector<Memory>& memories = program_->memories;
    graph_.for_each_node([&](const Node& node) {
      std::shared_ptr<Device> device =
          node.provider ? context_.providers.get(*node.provider).memory() : nullptr;
      if (device && std::ranges::count(memories, device, &Memory::device) == 0)
        memories.push_back({std::move(device), *node.provider});
    });
  }

  MemoryId memory_of(DeviceId device) const {
    const auto found = std::ranges::find(program_->memories, device, &Memory::id);
    return found != program_->memories.end() ? static_cast<MemoryId>(found - program_->memories.begin())
                                             : kHostMemory;
  }

  MemoryId memory_of(const Node& node) const {
    return node.provider && context_.providers.get(*node.provider).memory() ? memory_of(node.device)
                                                                            : kHostMemory;
  }

  /// Downloads that follow each other share one wait, which those that only the caller reads do not need.
  void mark_awaited_downloads() {
    std::vector<Step>& steps = program_->steps;
    for (auto first = steps.begin(); first != steps.end();) {
      const auto last =
          std::find_if(first, steps.end(), [](const Step& step) { return !is_download(*step.node); });
      const bool is_read =
          std::any_of(first, last, [](const Step& step) { return !is_output_transfer(*step.node); });
      std::for_each(first, last, [&](Step& step) { step.is_awaited = is_read; });
      first = last == first ? last + 1 : last;
    }
  }

  /// The memory to which an input is only ever uploaded, if there is one.
  MemoryId upload_target(const Edge& input) const {
    std::optional<MemoryId> target;
    for (const Use& use : input.uses) {
      if (use.node->op->has(kReadsShapeOnly)) continue;
      if (target || !is_transfer(*use.node)) return kHostMemory;
      target = memory_of(*use.node);
    }
    return target.value_or(kHostMemory);
  }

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
      added.memory = memory_of(edge->device);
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
      added.caller_memory = upload_target(*input);
      if (input->weight) added.constant = keep(*input->weight, program_->memories[added.caller_memory]);
    }
    for (const Edge* output : graph_.outputs()) {
      Slot& added = program_->slots[program_->outputs.emplace_back(slot(output))];
      added.storage = Storage::Output;
      if (is_output_transfer(*output->producer)) added.caller_memory = memory_of(*output->producer);
      added.index = program_->outputs.size() - 1;
    }
  }

  void add_step(Node& node) {
    Step& step = program_->steps.emplace_back();
    step.node = &node;
    for (const Edge* input : node.inputs) step.inputs.push_back(slot(input));
    for (const Edge* output : node.outputs) step.outputs.push_back(slot(output));
    step.memory = memory_of(node);
    KernelSetup setup(node, context_.weights, context_.pool, context_.threads);
    BuiltRegion region;
    try {
      if (is_region(node)) region = build_region(node, context_.providers, context_.weights);
      step.kernel = region.kernel ? std::move(region.kernel) : create_kernel(setup);
      if (node.op == &kOpaque && !step.kernel->is_dynamic())
        fail(ErrorCode::Unsupported, "its operator has no shape rule, and its kernel needs one");
    } catch (const Error& error) {
      blame(node.provider, error, {error.code(), fmt::format("{}: {}", describe(node), error.what())});
    }
    keep_constants(step, setup);
    step.report_index = report_index_[node.id] = context_.report.size();
    context_.report.push_back(describe_step(step));
    report_handovers(region, context_.report.back(), context_.placement);
    for (Subgraph& subgraph : node.subgraphs)
      step.nested.push_back(build_nested(subgraph, step.report_index));
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const {
    const Node& node = setup.node();
    if (!node.provider) return make_copy_kernel(node.inputs[0]->type.kind);
    const Provider& provider = context_.providers.get(*node.provider);
    return is_transfer(node) ? make_transfer_kernel(node, provider.memory()) : provider.create_kernel(setup);
  }

  /// Such as a table of embeddings. Integers and bools, which may steer a kernel, come from the model alone.
  bool is_worth_mapping(const Weight& weight) const {
    constexpr std::size_t kLeastBytes = 1024;
    const DataType type = weight.dtype;
    return context_.pool.is_cached() && type != DataType::String && !has_contents(type) &&
           byte_size(type, weight.shape.element_count()) >= kLeastBytes;
  }

  Tensor keep_in_pool(const Weight& weight) const {
    const std::size_t size = byte_size(weight.dtype, weight.shape.element_count());
    const std::shared_ptr<const std::byte> block = context_.pool.pack(
        size, [&](std::byte* to) { std::memcpy(to, context_.weights.view(weight).get(), size); });
    return Tensor::view(static_cast<const void*>(block.get()), weight.dtype, weight.shape, block);
  }

  Tensor keep(const Weight& weight, const Memory& memory) const {
    if (!memory.device)
      return is_worth_mapping(weight) ? keep_in_pool(weight) : context_.weights.keep(weight);
    const Tensor elements = context_.weights.load(weight);
    return memory.with_device([&](Device& device) { return upload(device, elements); });
  }

  void keep_constants(const Step& step, const KernelSetup& setup) {
    const Operator& op = *step.node->op;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (!setup.is_constant(i)) continue;
      Edge& edge = *step.node->inputs[i];
      Slot& slot = program_->slots[step.inputs[i]];
      const bool is_read = op.reads_value(i) || !(setup.is_taken(i) || op.has(kReadsShapeOnly));
      if (is_read && slot.constant->bytes() == nullptr)
        slot.constant = keep(*edge.weight, program_->memories[slot.memory]);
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
        .nodes = {},
        .outputs = {},
        .parent = parent_};
    // The parts of an expansion have the same origin, and may be fused again.
    std::unordered_set<std::string_view> seen;
    std::ranges::copy_if(node.origins, std::back_inserter(info.nodes),
                         [&](const std::string& name) { return seen.insert(name).second; });
    if (info.kernel.empty()) info.kernel = normalized_name(node.op_type);
    for (const Edge* input : node.inputs) {
      if (input == nullptr || (input->producer == nullptr && !input->is_input)) continue;
      StepInput& added = info.inputs.emplace_back(StepInput{input->name, to_string(input->type), {}});
      if (input->producer != nullptr) added.step = report_index_[input->producer->id];
    }
    for (const Edge* output : node.outputs) {
      if (output == nullptr) continue;
      info.outputs.push_back(to_string(output->type));
      if (output->is_output) info.graph_outputs.push_back(output->name);
    }
    return info;
  }

  std::unique_ptr<Program> program_ = std::make_unique<Program>();
  Graph& graph_;
  const BuildContext& context_;
  std::optional<std::size_t> parent_;
  /// By node id.
  std::vector<std::size_t> report_index_;
  std::vector<SlotId> slot_of_;
  std::vector<std::size_t> readers_seen_;
};

}  // namespace

std::unique_ptr<const Program> build_program(std::unique_ptr<Graph> graph, const ProviderSet& providers,
                                             const WeightResolver& weights, std::vector<StepInfo>& report,
                                             std::span<NodePlacement> placement, Threads threads,
                                             WeightPool* pool) {
  WeightPool own;
  return ProgramBuilder(std::move(graph),
                        {providers, weights, pool != nullptr ? *pool : own, report, placement, threads},
                        std::nullopt)
      .build();
}

}  // namespace ferrule::detail
