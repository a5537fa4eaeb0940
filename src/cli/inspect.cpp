#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

// Metadata may be a whole vocabulary; --json has all of it.
constexpr std::size_t kLongestShownText = 100;

Json shape_to_json(const ValueType& type) {
  if (!type.shape) return nullptr;
  Json shape = Json::array();
  for (const auto& [size, symbol] : *type.shape) {
    shape.push_back(size ? Json(*size) : symbol.empty() ? Json() : Json(symbol));
  }
  return shape;
}

Json type_to_json(const ValueType& type) {
  return {{"kind", to_string(type.kind)},
          {"dtype", type.dtype == DataType::Undefined ? Json() : Json(to_string(type.dtype))},
          {"shape", shape_to_json(type)},
          {"item", type.item.empty() ? Json() : type_to_json(type.item.front())}};
}

Json values_to_json(const std::vector<ValueInfo>& values) {
  Json result = Json::array();
  for (const ValueInfo& value : values) {
    result.emplace_back(Json{{"name", value.name}}).update(type_to_json(value));
  }
  return result;
}

Json info_to_json(const ModelInfo& info) {
  return {{"inputs", values_to_json(info.inputs)},
          {"overridable_inputs", values_to_json(info.overridable_inputs)},
          {"outputs", values_to_json(info.outputs)},
          {"opsets", info.opsets},
          {"metadata", info.metadata},
          {"ir_version", info.ir_version},
          {"model_version", info.model_version},
          {"producer_name", info.producer_name},
          {"producer_version", info.producer_version},
          {"domain", info.domain},
          {"description", info.description},
          {"graph_name", info.graph_name},
          {"graph_description", info.graph_description}};
}

Json summary_to_json(const ModelSummary& summary) {
  return {{"info", info_to_json(summary.info)},
          {"operators", summary.operators},
          {"weight_elements", summary.weight_elements},
          {"weight_bytes", summary.weight_bytes},
          {"flops", summary.flops ? Json(*summary.flops) : Json()},
          {"open_dimensions", summary.open_dimensions},
          {"refusal", summary.refusal ? Json(*summary.refusal) : Json()}};
}

std::string flops_text(const ModelSummary& summary) {
  if (!summary.flops && summary.refusal) return "unknown; the model cannot run here";
  if (!summary.flops) return "unknown; it depends on sizes that the model leaves open";
  if (summary.open_dimensions.empty()) return format_count(*summary.flops);
  return fmt::format("{}, taking {} as 1", format_count(*summary.flops),
                     fmt::join(summary.open_dimensions, ", "));
}

void print_model(const ModelSummary& summary) {
  const ModelInfo& info = summary.info;
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : info.opsets) opsets.push_back(fmt::format("{} {}", domain, version));
  Table table("Model", "<<");
  if (!info.graph_name.empty()) table.add({"name", shortened(info.graph_name, kLongestShownText)});
  if (!info.description.empty()) table.add({"description", shortened(info.description, kLongestShownText)});
  if (!info.producer_name.empty()) table.add({"producer", info.producer_name + ' ' + info.producer_version});
  table.add({"IR version", fmt::to_string(info.ir_version)});
  table.add({"opsets", fmt::to_string(fmt::join(opsets, ", "))});
  table.add(
      {"weights", fmt::format("{} values, {}", format_count(static_cast<double>(summary.weight_elements)),
                              format_bytes(summary.weight_bytes))});
  table.add({"FLOPs", flops_text(summary)});
  table.print();
}

void print_values(const std::string& title, const std::vector<ValueInfo>& values) {
  Table table(title, "<<");
  for (const ValueInfo& value : values) table.add({value.name, to_string(value)});
  table.print();
}

void print_operators(const ModelSummary& summary) {
  std::vector<std::pair<std::string, std::size_t>> counts(summary.operators.begin(), summary.operators.end());
  std::ranges::stable_sort(counts, [](const auto& a, const auto& b) { return a.second > b.second; });
  Table table("Operators", "<>");
  for (const auto& [name, count] : counts) table.add({name, fmt::to_string(count)});
  table.print();
}

}  // namespace

void inspect_command(const Request& request) {
  const ModelSummary summary = showing("Loading", [&] { return inspect(request.model, request.options); });
  if (request.json) return print_json(summary_to_json(summary));

  print_model(summary);
  print_values("Inputs", summary.info.inputs);
  print_values("Inputs with a default", summary.info.overridable_inputs);
  print_values("Outputs", summary.info.outputs);
  print_operators(summary);
  Table metadata("Metadata", "<<");
  for (const auto& [key, value] : summary.info.metadata)
    metadata.add({key, shortened(value, kLongestShownText)});
  metadata.print();
  fmt::print("{}\n", summary.refusal ? "It cannot run here: " + *summary.refusal : "It can run here.");
}

}  // namespace ferrule::cli
