#include "providers/ort/engines.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "onnx/reader.hpp"
#include "providers/ort/assignment.hpp"
#include "providers/ort/plugins.hpp"

namespace ferrule::detail::ort {
namespace {

namespace fs = std::filesystem;

/// TensorRT's provider writes its engine nowhere but to a file.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::error_code error;
    std::string name = fs::temp_directory_path(error) / "ferrule-XXXXXX";
    if (error || mkdtemp(name.data()) == nullptr) {
      fail(ErrorCode::Io, "there is no temporary folder for the engine: {}. Check TMPDIR.",
           error ? error.message() : std::strerror(errno));
    }
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

std::string version_of(const Target& target) {
  const char* own = target.plugin_device ? target.plugin_device->EpMetadata().GetValue("version") : nullptr;
  const std::string provider = own != nullptr ? fmt::format("{} {}", target.provider, own) : target.provider;
  return fmt::format("{} in ONNX Runtime {}", printable(provider), library().version);
}

/// Without a profile, TensorRT would put off building the engine until the first run.
void require_tensorrt_shapes(const Target& target, const Graph& graph) {
  if (target.settings.contains("trt_profile_min_shapes")) return;
  for (const Edge* input : graph.inputs()) {
    if (input->type.static_shape()) continue;
    fail(ErrorCode::InvalidArgument,
         "TensorRT cannot compile for the input {}, which is {}. Fix its sizes with dimension_overrides, or "
         "set "
         "tensorrt.min_shapes, opt_shapes and max_shapes.",
         quote(input->name), input->type);
  }
}

/// Nothing if an edge is not among the names, as a weight that the engine left outside is not.
std::optional<std::vector<std::size_t>> positions_of(const std::vector<Edge*>& edges,
                                                     const std::vector<std::string>& names) {
  std::vector<std::size_t> positions;
  for (const Edge* edge : edges) {
    const auto name = edge != nullptr ? std::ranges::find(names, edge->name) : names.end();
    if (name == names.end()) return std::nullopt;
    positions.push_back(static_cast<std::size_t>(name - names.begin()));
  }
  return positions;
}

std::optional<Engine> read_engine(const Target& target, const fs::path& file, const WrittenModel& source) {
  if (std::error_code error; !fs::exists(file, error)) return std::nullopt;
  const Options options;
  const Model model = read_model(file, options);
  const std::vector<Node*> nodes = model.graph->nodes();
  if (nodes.size() != 1 || !is_engine(*nodes[0])) return std::nullopt;
  Attributes& attributes = nodes[0]->attributes;
  auto inputs = positions_of(nodes[0]->inputs, source.inputs);
  auto outputs = positions_of(nodes[0]->outputs, source.outputs);
  if (!inputs || !outputs || outputs->size() != source.outputs.size() ||
      !attributes.get_flag("embed_mode", true))
    return std::nullopt;

  Engine engine{std::string(attributes.get_string("source", target.provider)),
                attributes.required<std::string>("ep_cache_context")};
  if (engine.bytes.empty() || !is_source_of(target, engine.source)) return std::nullopt;
  for (const std::string_view name : {"source", "ep_cache_context", "embed_mode"}) attributes.erase(name);
  if (attributes.get_string("ep_sdk_version", "").empty())
    attributes.set("ep_sdk_version", version_of(target));
  engine.attributes = std::move(attributes);
  engine.inputs = std::move(*inputs);
  engine.outputs = std::move(*outputs);
  return engine;
}

}  // namespace

bool is_source_of(const Target& target, std::string_view source) {
  // Older versions of TensorRT's provider write none.
  return source.empty() ? target.is_tensorrt()
                        : !target.is_cpu() && is_same_provider(source, target.provider);
}

std::optional<Engine> export_engine(const Target& target, const Region& region) {
  if (target.is_cpu()) return std::nullopt;
  if (target.is_tensorrt()) require_tensorrt_shapes(target, region.graph);
  const ScratchFolder folder;
  const fs::path file = folder.path() / "engine.onnx";
  const WrittenModel model = write_model(region.graph, region.weights, write_options());
  try {
    build_for_device(target, region, model, {.refuse_cpu = true, .engine_file = file});
  } catch (const Error& error) {
    // Nothing else tells that a plugin compiles, but cannot store the result.
    if (std::string_view(error.what()).find("NULL EPContext node") == std::string_view::npos) throw;
    return std::nullopt;
  }
  std::optional<Engine> engine = read_engine(target, file, model);
  if (!engine && target.is_tensorrt())
    fail(ErrorCode::ProviderFailure,
         "TensorRT did not compile the model into one engine. Run the source instead.");
  return engine;
}

std::unique_ptr<Kernel> load_engine(const Target& target, const Region& region) {
  const Attributes& attributes = region.graph.nodes().front()->attributes;
  try {
    const WrittenModel model = write_model(region.graph, region.weights, write_options());
    return std::make_unique<RegionSession>(target, model, region.weights, Build{.refuse_cpu = true});
  } catch (const Error& error) {
    const std::string_view hardware = attributes.get_string("hardware_architecture", "");
    fail(ErrorCode::ProviderFailure,
         "the engine is from {}{}, and {} cannot load it. Compile its source again.\n{}",
         printable(attributes.get_string("ep_sdk_version", "an unknown version")),
         hardware.empty() ? "" : " for " + quote(hardware), version_of(target), error.what());
  }
}

}  // namespace ferrule::detail::ort
