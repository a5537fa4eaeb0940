#include "runtime/step_graph.hpp"

#include <algorithm>
#include <limits>

namespace ferrule::detail {
namespace {

// Enough chains to keep the threads busy when branches differ in length, and few enough to bound the memory.
constexpr std::size_t kChainsPerThread = 8;
constexpr std::size_t kAmpleChains = 64;

}  // namespace

StepGraph::StepGraph(const Program& program, std::size_t threads)
    : max_chains_(std::max(threads, std::min(threads * kChainsPerThread, kAmpleChains))),
      vertices_(program.steps.size()),
      users_(program.slots.size()) {
  for (const Segment& segment : program.segments) add_segment(program, segment);
}

void StepGraph::add_segment(const Program& program, const Segment& segment) {
  const std::vector<Chain>& chains = chains_.emplace_back();
  const auto use = [&](SlotId id, std::size_t step) {
    const SlotId root = program.slots[id].root;
    if (program.slots[root].storage == Storage::Arena) users_[root].push_back(step);
  };
  const auto is_written_in_run = [&](const Slot& slot) {
    return slot.storage != Storage::Input && slot.storage != Storage::Constant &&
           slot.first_step >= segment.begin && program.steps[slot.first_step].kind != StepKind::Shape;
  };
  std::optional<std::size_t> last_on_device;
  for (std::size_t index = segment.begin; index < segment.end; ++index) {
    const Step& step = program.steps[index];
    if (step.kind == StepKind::Shape) continue;
    for (const SlotId input : step.inputs) {
      if (input == kNoSlot) continue;
      if (is_written_in_run(program.slots[input])) add_edge(program.slots[input].first_step, index);
      use(input, index);
    }
    for (const SlotId output : step.outputs) {
      if (output != kNoSlot) use(output, index);
    }
    // Steps on devices keep their order, and with it the plan of their memory.
    if (step.memory != kHostMemory) {
      if (last_on_device) add_edge(*last_on_device, index);
      last_on_device = index;
    }
    // A nested program has all the threads to itself.
    if (!step.nested.empty()) {
      for (const Chain& chain : chains) add_edge(chain.back(), index);
    }
    join_chain(index);
  }
}

void StepGraph::add_edge(std::size_t from, std::size_t to) {
  Vertex& source = vertices_[from];
  Vertex& target = vertices_[to];
  if (!source.successors.empty() && source.successors.back() == to) return;
  source.successors.push_back(to);
  ++target.predecessor_count;
  target.depth = std::max(target.depth, source.depth + 1);
  target.reach.resize(chains_.back().size());
  for (std::size_t chain = 0; chain < source.reach.size(); ++chain)
    target.reach[chain] = std::max(target.reach[chain], source.reach[chain]);
}

// Taking the first chain that fits keeps a model's trunk, and so its largest values, in one chain.
void StepGraph::join_chain(std::size_t step) {
  std::vector<Chain>& chains = chains_.back();
  auto chain = std::ranges::find_if(chains, [&](const Chain& other) { return precedes(other.back(), step); });
  if (chain == chains.end() && chains.size() < max_chains_) {
    chain = chains.emplace(chain);
  } else if (chain == chains.end()) {
    chain = std::ranges::min_element(chains, {},
                                     [&](const Chain& other) { return vertices_[other.back()].depth; });
    add_edge(chain->back(), step);
  }
  chain->push_back(step);
  Vertex& vertex = vertices_[step];
  vertex.chain = static_cast<std::size_t>(chain - chains.begin());
  vertex.reach.resize(chains.size());
  vertex.reach[vertex.chain] = static_cast<std::uint32_t>(step + 1);
}

bool StepGraph::precedes(std::size_t first, std::size_t second) const {
  const std::vector<std::uint32_t>& reach = vertices_[second].reach;
  return first < second && chain(first) < reach.size() && first < reach[chain(first)];
}

bool StepGraph::is_last_reader(std::size_t step, SlotId slot) const {
  return std::ranges::all_of(users_[slot],
                             [&](std::size_t user) { return user == step || precedes(user, step); });
}

std::size_t StepGraph::last_step(SlotId slot, std::size_t segment, std::size_t chain) const {
  const Chain& steps = chains_[segment][chain];
  auto first_after = steps.begin();
  for (const std::size_t user : users_[slot]) {
    first_after = std::partition_point(first_after, steps.end(),
                                       [&](std::size_t step) { return !precedes(user, step); });
  }
  return first_after != steps.end() ? *first_after - 1 : std::numeric_limits<std::size_t>::max();
}

}  // namespace ferrule::detail
