#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "commands.hpp"
#include "elements.hpp"
#include "ferrule/ferrule.hpp"
#include "files.hpp"
#include "json_values.hpp"
#include "steps.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

// A terminal gets a glimpse of a large output; --json and -o give all of it.
constexpr std::size_t kShownElements = 12;
constexpr std::size_t kShownRows = 8;

bool can_rank(const Value& value) {
  if (!value.is_tensor() || value.tensor().shape().rank() == 0 || value.tensor().element_count() == 0)
    return false;
  return is_floating_point(value.tensor().dtype()) || is_integer(value.tensor().dtype());
}

std::size_t row_length(const Tensor& tensor) { return tensor.shape().back(); }
std::size_t row_count(const Tensor& tensor) { return tensor.element_count() / row_length(tensor); }

// A NaN outranks every number, so that it is seen.
bool outranks(const Element& a, const Element& b) {
  if (const auto* real = std::get_if<double>(&a)) {
    return !std::isnan(std::get<double>(b)) && !(*real <= std::get<double>(b));
  }
  if (const auto* number = std::get_if<std::int64_t>(&a)) return *number > std::get<std::int64_t>(b);
  return std::get<std::uint64_t>(a) > std::get<std::uint64_t>(b);
}

// [{"index": ..., "value": ...}], largest first. Of equal values the first wins.
Json top_of_row(const Tensor& tensor, std::size_t row, std::size_t count) {
  const std::size_t first = row * row_length(tensor);
  std::vector<Element> elements;
  for (std::size_t index = 0; index < row_length(tensor); ++index) {
    elements.push_back(element_at(tensor, first + index));
  }
  std::vector<std::size_t> order(elements.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return outranks(elements[a], elements[b]); });
  order.resize(std::min(count, order.size()));
  Json top = Json::array();
  for (const std::size_t index : order) {
    top.push_back({{"index", index}, {"value", element_to_json(tensor, first + index)}});
  }
  return top;
}

std::string element_text(const Json& element, DataType type) {
  if (element.is_number_float()) return fmt::format("{:.6g}", element.get<double>());
  if (element.is_string() && type != DataType::String) return element.get<std::string>();
  return element.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string glimpse(const Value& value) {
  if (value.kind() == ValueKind::Optional) return value.items().empty() ? "" : glimpse(value.items()[0]);
  const auto text_at = [](const Tensor& tensor, std::size_t index) {
    return element_text(element_to_json(tensor, index), tensor.dtype());
  };
  const std::size_t count = value.is_tensor() ? value.tensor().element_count() : value.items().size();
  std::string text;
  for (std::size_t index = 0; index < std::min(count, kShownElements); ++index) {
    if (index > 0) text += ", ";
    if (value.kind() == ValueKind::Map) text += text_at(value.keys(), index) + ": ";
    if (value.is_tensor()) {
      text += text_at(value.tensor(), index);
    } else {
      text += fmt::format(fmt::runtime(value.kind() == ValueKind::Map ? "{}" : "[{}]"),
                          glimpse(value.items()[index]));
    }
  }
  return count > kShownElements ? text + ", ..." : text;
}

void add_top_rows(const Tensor& tensor, std::size_t count, Table& table) {
  const std::size_t rows = row_count(tensor);
  for (std::size_t row = 0; row < std::min(rows, kShownRows); ++row) {
    std::string label = rows > 1 ? fmt::format("row {}", row) : "";
    for (const Json& entry : top_of_row(tensor, row, count)) {
      table.add(
          {std::exchange(label, ""), entry["index"].dump(), element_text(entry["value"], tensor.dtype())});
    }
  }
  if (rows > kShownRows) table.add({"...", "", fmt::format("{} more rows", rows - kShownRows)});
}

void print_output(const NamedValue& output, const std::filesystem::path* file, std::size_t top) {
  std::string title = fmt::format("{}: {}", output.name, describe(output.value));
  if (file != nullptr) title += " -> " + file->string();
  if (top > 0 && can_rank(output.value)) {
    Table table(title, "<><");
    add_top_rows(output.value.tensor(), top, table);
    return table.print();
  }
  fmt::print("{}\n", printable(title));
  if (const std::string text = glimpse(output.value); !text.empty()) fmt::print("  {}\n", printable(text));
}

Json output_to_json(const NamedValue& output, const std::filesystem::path* file, std::size_t top) {
  const Value& value = output.value;
  Json result = {{"name", output.name}, {"kind", to_string(value.kind())}};
  if (value.is_tensor()) {
    result["dtype"] = to_string(value.tensor().dtype());
    result["shape"] = std::vector(value.tensor().shape().begin(), value.tensor().shape().end());
  }
  if (file != nullptr) result["file"] = file->string();
  if (top > 0 && can_rank(value)) {
    for (std::size_t row = 0; row < row_count(value.tensor()); ++row) {
      result["top"].push_back(top_of_row(value.tensor(), row, top));
    }
  } else if (file == nullptr) {
    result["value"] = value_to_json(value);
  }
  return result;
}

// The library has warned of each provider that matters. Lacking a GPU that nobody asked for is no news.
void note_providers(const Session& session, const ProviderSelection& selection) {
  const auto* automatic = std::get_if<Auto>(&selection);
  const std::string lost = automatic != nullptr && !automatic->is_default ? describe_losses(session) : "";
  flush_output();
  print_note(
      fmt::format("ran on {}{}{}.", describe_providers(session), lost.empty() ? "" : ", without ", lost));
}

}  // namespace

void run_command(const Request& request, const RunRequest& run) {
  const Session session = load_session(request);
  const NamedValues inputs = gather_inputs(run.inputs, session.info());
  const NamedValues outputs = showing("Running", [&] { return session.run(inputs); });
  std::vector<std::filesystem::path> files;
  if (run.output_folder) files = write_outputs(outputs, *run.output_folder);
  const std::string trace = request.options.profiling ? session.end_profiling().string() : "";

  Json report = {{"outputs", Json::array()}};
  for (std::size_t index = 0; const NamedValue& output : outputs) {
    const std::filesystem::path* file = run.output_folder ? &files[index++] : nullptr;
    if (request.json) {
      report["outputs"].push_back(output_to_json(output, file, run.top));
    } else {
      print_output(output, file, run.top);
    }
  }
  if (!trace.empty()) report["trace"] = trace;
  report.update(providers_to_json(session));
  if (request.json) return print_json(report);
  if (!trace.empty()) fmt::print("Trace: {}\n", printable(trace));
  note_providers(session, request.options.providers);
}

}  // namespace ferrule::cli
