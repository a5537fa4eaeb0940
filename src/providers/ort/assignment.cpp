#include "providers/ort/assignment.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/shape_nodes.hpp"

namespace ferrule::detail::ort {
namespace {

constexpr std::size_t kMaxListedNodes = 20;

std::unique_ptr<RegionSession> open_session(const Target& target, const Region& region,
                                            const WrittenModel& model, Build build) {
  try {
    return std::make_unique<RegionSession>(target, model, region.weights, build);
  } catch (const Error& error) {
    if (!build.refuse_cpu || std::string_view(error.what()).find("fallback to CPU") == std::string_view::npos)
      throw;
  }
  // The refusal names no node, and counts those that only compute shapes. A session that allows them tells.
  build.refuse_cpu = false;
  if (std::error_code ignored; build.engine_file) std::filesystem::remove(*build.engine_file, ignored);
  return std::make_unique<RegionSession>(target, model, region.weights, build);
}

[[noreturn]] void refuse(const Target& target, const std::vector<AssignedNode>& on_cpu, bool takes_none) {
  std::string list;
  for (const AssignedNode& node : std::span(on_cpu).first(std::min(on_cpu.size(), kMaxListedNodes)))
    list += fmt::format("\n  node {} ({})", quote(node.name), printable(node.op_type));
  if (on_cpu.size() > kMaxListedNodes)
    list += fmt::format("\n  and {} more", on_cpu.size() - kMaxListedNodes);
  fail(ErrorCode::Unsupported, "{} takes {} of the nodes, and ONNX Runtime would run these on its CPU:{}",
       target.display_name, takes_none ? "none" : "only some", list);
}

}  // namespace

CompiledRegion build_for_device(const Target& target, const Region& region, const WrittenModel& model,
                                Build build) {
  const bool refuse_cpu = build.refuse_cpu;
  std::unique_ptr<RegionSession> session = open_session(target, region, model, std::move(build));
  const std::vector<Node*> nodes = region.graph.nodes();
  std::unordered_map<std::string_view, const Node*> by_name;
  for (const Node* node : nodes) by_name[model.nodes.at(node)] = node;

  const std::vector<bool> is_shape = find_shape_nodes(region.graph);
  std::unordered_map<const Node*, bool> is_on_cpu;
  std::vector<AssignedNode> work_on_cpu;
  bool uses_device = false;
  bool cpu_has_strangers = false;
  for (const AssignedNode& assigned : session->assignment()) {
    const auto entry = by_name.find(assigned.name);
    const Node* node = entry != by_name.end() ? entry->second : nullptr;
    if (node != nullptr) is_on_cpu[node] |= assigned.is_on_cpu;
    uses_device |= !assigned.is_on_cpu;
    cpu_has_strangers |= assigned.is_on_cpu && node == nullptr;
    if (assigned.is_on_cpu && (node == nullptr || !is_shape[node->id])) work_on_cpu.push_back(assigned);
  }
  if (!work_on_cpu.empty() && (refuse_cpu || !uses_device)) refuse(target, work_on_cpu, !uses_device);

  CompiledRegion compiled{std::move(session)};
  for (const Node* node : nodes) {
    const auto place = is_on_cpu.find(node);
    // A node that is not listed was merged into some other. A stranger may be a node of a subgraph.
    const bool is_in_doubt =
        place == is_on_cpu.end() ? !work_on_cpu.empty() : cpu_has_strangers && !node->subgraphs.empty();
    if (place != is_on_cpu.end() && place->second) {
      compiled.handed_over[node->name] = {"onnxruntime",
                                          "it does not take the node, so ONNX Runtime runs it on its CPU"};
    } else if (is_in_doubt) {
      compiled.handed_over[node->name] = {"onnxruntime",
                                          "ONNX Runtime rewrote the node, and may run it on its CPU"};
    }
  }
  return compiled;
}

}  // namespace ferrule::detail::ort
