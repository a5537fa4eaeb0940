// Loading a model with ONNX Runtime's settings, and telling its errors apart as ONNX Runtime does.
#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/mapped_file.hpp"
#include "onnx/reader.hpp"
#include "ops/operators.hpp"
#include "session/compile.hpp"
#include "session/ort_providers.hpp"

namespace ferrule::ort {
namespace {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;
using detail::fail;
using detail::quote;

/// Entries that only tune ONNX Runtime's own optimizer, kernels, threads and memory.
constexpr std::string_view kKnobs[] = {"ep.context_embed_mode",
                                       "ep.context_file_path",
                                       "ep.cuda.use_arena",
                                       "ep.dynamic.*",
                                       "session.allow_released_opsets_only",
                                       "session.disable_aot_function_inlining",
                                       "session.disable_double_qdq_remover",
                                       "session.disable_model_compile",
                                       "session.disable_prepacking",
                                       "session.disable_quant_qdq",
                                       "session.dynamic_block_base",
                                       "session.enable_quant_qdq_cleanup",
                                       "session.force_spinning_stop",
                                       "session.graph_optimizations_loop_level",
                                       "session.inter_op.*",
                                       "session.intra_op*",
                                       "session.qdq*",
                                       "session.set_denormal_as_zero",
                                       "session.strict_shape_type_inference",
                                       "session.use_*",
                                       "session.workload_type",
                                       "session.x64quantprecision"};

class LoadError : public Error {
 public:
  LoadError(const Error& error, Status cause) : Error(error), status(cause) {}

  Status status;
};

Options to_options(const Settings& settings) {
  Options options{.intra_threads = std::max(settings.intra_op_threads, 0),
                  .optimize = settings.optimize,
                  .profiling = settings.profile_prefix,
                  .parallel_execution = settings.parallel_execution,
                  .inter_threads = std::max(settings.inter_op_threads, 0)};
  bool may_use_cpu = true;
  for (const auto& [key, value] : settings.config) {
    // Other keys are a program's own, or tune the optimizer (`optimization.`) and the kernels (`mlas.`).
    if (!key.starts_with("session.") && !key.starts_with("ep.")) continue;
    if (detail::is_switched_off(value) || detail::matches_any(key, kKnobs)) continue;
    if (key == "session.disable_cpu_ep_fallback") {
      may_use_cpu = false;
    } else if (key == "session.model_external_initializers_file_folder_path") {
      options.external_data_folders = {value};
    } else if (key.starts_with("session.optimized_model_") && settings.optimized_model_path.empty()) {
      continue;
    } else if (!key.ends_with("_model_format") || value != "ONNX") {
      fail(ErrorCode::Unsupported,
           "Ferrule does not support the session configuration entry {} = {}. Leave it out.", quote(key),
           quote(value));
    }
  }
  if (settings.optimized_model_path.extension() == ".ort") {
    fail(ErrorCode::Unsupported,
         "Ferrule does not write the .ort format, so name an .onnx file in place of {}",
         quote(settings.optimized_model_path.string()));
  }
  detail::select_ort_providers(settings.providers, may_use_cpu, options);
  return options;
}

std::set<std::string> input_symbols(const ModelInfo& info) {
  std::set<std::string> symbols;
  for (const auto* inputs : {&info.inputs, &info.overridable_inputs}) {
    for (const ValueInfo& input : *inputs) {
      if (!input.shape) continue;
      for (const Dimension& dim : *input.shape) symbols.insert(dim.symbol);
    }
  }
  symbols.erase("");
  return symbols;
}

bool parses(Bytes model) { return detail::is_model_proto(model); }
bool parses(const fs::path& path) {
  return fs::is_regular_file(path) && parses(detail::MappedFile(path).bytes());
}

/// ONNX Runtime has one status for a name that the standard lacks, and another for a domain that it lacks.
Status status_of_unknown_operators(const detail::Graph& graph) {
  Status status = Status::NotImplemented;
  graph.for_each_node([&](const detail::Node& node) {
    if (detail::builtin_operators().earliest_since_version(node.op_type, node.domain)) return;
    if (node.domain.empty() || node.domain == detail::kMlDomain) {
      status = Status::InvalidGraph;
    } else if (node.domain != detail::kMicrosoftDomain) {
      status = Status::Fail;
    }
  });
  return status;
}

/// Looks at the model again, since Ferrule's own codes say less than ONNX Runtime's.
template <typename Source>
Status diagnose(const Error& error, const Source& source, const Options& options) {
  try {
    if (error.code() == ErrorCode::Unsupported)
      return status_of_unknown_operators(*detail::read_model(source, options).graph);
    if ((error.code() == ErrorCode::InvalidModel || error.code() == ErrorCode::Io) && !parses(source))
      return Status::InvalidProtobuf;
  } catch (const std::exception&) {
    // The first error says why it cannot be read.
  }
  return status_of(error);
}

template <typename Source>
Session open_source(const Source& source, const Settings& settings) {
  Options options = to_options(settings);
  try {
    if (!settings.dimension_overrides.empty()) {
      const std::set<std::string> symbols = input_symbols(detail::read_model(source, options).info);
      options.dimension_overrides = settings.dimension_overrides;
      std::erase_if(options.dimension_overrides,
                    [&](const auto& entry) { return !symbols.contains(entry.first) || entry.second == 0; });
    }
    Session session(source, options);
    if (!settings.optimized_model_path.empty())
      detail::save_simplified(detail::read_model(source, options), options, settings.optimized_model_path);
    return session;
  } catch (const Error& error) {
    throw LoadError(error, diagnose(error, source, options));
  }
}

}  // namespace

Session open(const fs::path& path, const Settings& settings) { return open_source(path, settings); }

Session open(Bytes model, const Settings& settings) {
  if (model.empty()) fail(ErrorCode::InvalidArgument, "cannot load the model: it has no bytes");
  return open_source(model, settings);
}

void check_run_config_entry(std::string_view key, std::string_view value) {
  // The others tune memory, clocks, waiting and CUDA graphs, or are a program's own.
  if (key == "qnn.lora_config" && !value.empty())
    fail(ErrorCode::Unsupported, "Ferrule does not support the run configuration entry {}", quote(key));
}

Status status_of(const Error& error) {
  if (const auto* diagnosed = dynamic_cast<const LoadError*>(&error)) return diagnosed->status;
  switch (error.code()) {
    case ErrorCode::NotFound: return Status::NoSuchFile;
    case ErrorCode::InvalidModel: return Status::InvalidGraph;
    case ErrorCode::Unsupported: return Status::NotImplemented;
    case ErrorCode::InvalidArgument: return Status::InvalidArgument;
    case ErrorCode::ProviderFailure: return Status::EpFail;
    default: return Status::Fail;
  }
}

}  // namespace ferrule::ort
