#include <cmath>
#include <set>

#include "base/tensor_access.hpp"
#include "ferrule/report.hpp"
#include "ferrule/session.hpp"
#include "onnx/reader.hpp"
#include "ops/infer.hpp"
#include "ops/operators.hpp"
#include "providers/cpu/kernels.hpp"
#include "session/load.hpp"
#include "session/selection.hpp"

namespace ferrule {
namespace detail {
namespace {

void count_parts(const Graph& graph, ModelSummary& summary) {
  for (const Edge* edge : graph.edges()) {
    if (!edge->weight) continue;
    const std::int64_t count = edge->weight->shape.element_count();
    summary.weight_elements += static_cast<std::uint64_t>(count);
    summary.weight_bytes += byte_size(edge->weight->dtype, count);
  }
  for (const Node* node : graph.nodes()) {
    const bool is_standard = canonical_domain(node->domain).empty();
    ++summary.operators[is_standard ? node->op_type : node->domain + "::" + node->op_type];
    for (const Subgraph& subgraph : node->subgraphs) count_parts(*subgraph.graph, summary);
  }
}

/// Takes the open dimensions that the options leave as 1, and returns their names.
std::vector<std::string> close_dimensions(ModelInfo& info, const Options& options) {
  std::set<std::string> open;
  for (ValueInfo& input : info.inputs) {
    if (!input.shape) continue;
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      Dimension& dim = (*input.shape)[axis];
      if (dim.size || options.dimension_overrides.contains(dim.symbol)) continue;
      open.insert(dim.symbol.empty() ? fmt::format("{}[{}]", input.name, axis) : dim.symbol);
      dim = {.size = 1};
    }
  }
  return {open.begin(), open.end()};
}

std::optional<double> count_flops(Model& model, const Options& options) {
  Options folding = Options::cpu_only();
  folding.dimension_overrides = options.dimension_overrides;
  simplify_model(model, folding, start_providers(folding).providers);
  const double flops = infer_shapes(*model.graph, *model.weights);
  return std::isnan(flops) ? std::nullopt : std::optional(flops);
}

}  // namespace
}  // namespace detail

std::vector<OperatorInfo> operators() {
  const detail::KernelRegistry kernels =
      detail::cpu::make_kernel_registry(detail::cpu::supported_microkernels().front());
  std::vector<OperatorInfo> rows;
  detail::builtin_operators().for_each([&](const std::string& domain, const std::string& type,
                                           std::int64_t since, const detail::Operator& op) {
    if (domain == detail::kFerruleDomain) return;
    const std::string name = domain.empty() ? "ai.onnx" : domain;
    if (rows.empty() || rows.back().domain != name || rows.back().type != type)
      rows.push_back({name, type, since});
    rows.back().has_kernel = kernels.earliest_since_version(type, domain).has_value();
    rows.back().has_expansion |= op.expand != nullptr;
  });
  return rows;
}

ModelSummary inspect(const std::filesystem::path& path, const Options& options) {
  detail::Model model = detail::read_model(path, options);
  ModelSummary summary;
  summary.info = model.info;
  detail::count_parts(*model.graph, summary);
  summary.open_dimensions = detail::close_dimensions(model.info, options);
  try {
    summary.flops = detail::count_flops(model, options);
  } catch (const Error&) {
    // If the cause also stops a session, it is reported below.
  }
  try {
    // Only a real load finds everything, missing external data included.
    summary.info = Session(path, options).info();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::InvalidArgument) throw;
    summary.refusal = error.what();
  }
  return summary;
}

}  // namespace ferrule
