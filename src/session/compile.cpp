// read -> simplify, or export engines -> write -> load and compare -> publish
#include "session/compile.hpp"

#include <new>
#include <optional>
#include <system_error>
#include <utility>

#include "base/mapped_file.hpp"
#include "ferrule/session.hpp"
#include "ferrule/version.hpp"
#include "onnx/reader.hpp"
#include "onnx/writer.hpp"
#include "passes/pipelines.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/evaluator.hpp"
#include "runtime/region_provider.hpp"
#include "session/compile_check.hpp"
#include "session/compile_file.hpp"
#include "session/compile_inputs.hpp"
#include "session/ep_context.hpp"
#include "session/selection.hpp"
#include "session/signature.hpp"

namespace ferrule {
namespace detail {
namespace {

namespace fs = std::filesystem;
using Staging = PendingFile::Staging;

// docs/compiling.md says what each version holds. Every release opens all earlier ones.
constexpr std::string_view kFormatVersion = "1";

Options session_options(const ProviderChoice& target, const CompileOptions& given) {
  return {.providers = Require(target),
          .intra_threads = given.intra_threads,
          .dimension_overrides = given.dimension_overrides,
          .external_data_folders = given.external_data_folders,
          .cpu = given.cpu,
          .custom_operators = given.custom_operators,
          .parallel_execution = given.parallel_execution,
          .inter_threads = given.inter_threads,
          .cuda = given.cuda,
          .tensorrt = given.tensorrt,
          .provider_options = given.provider_options,
          .registry = given.registry,
          .webgpu = given.webgpu};
}

/// Stops before lowering: an operator stays whole for whichever runtime opens the file, and no node of a
/// newer opset comes in.
void simplify(Model& model, const Options& options) {
  declare_inputs(model, options.dimension_overrides);
  if (!options.optimize) return;
  const ProviderEvaluator evaluator(cpu::make_provider({}), *model.weights);
  run_passes(*model.graph, simplification_passes(), {.weights = *model.weights, .evaluator = evaluator});
  refine_outputs(model);
}

Model read_simplified(const fs::path& source, const Options& options) {
  Model model = read_model(source, options);
  model.graph->for_each_node([&](const Node& node) {
    if (!is_engine(node)) return;
    fail(ErrorCode::InvalidArgument,
         "{} is compiled already: it has EPContext nodes. Compile the model that it was made from.",
         quote(source.string()));
  });
  simplify(model, options);
  return model;
}

/// On the CPU, which is the measure of the others. If that lacks an operator, the target stands in.
Session open_source(const fs::path& source, const Options& options, const Provider& target) {
  if (target.name() == "cpu") return Session(source, options);
  Options on_cpu = options;
  on_cpu.providers = Require("cpu");
  on_cpu.cpu = {};
  try {
    return Session(source, on_cpu);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
    return Session(source, options);
  }
}

void stamp(ModelInfo& info, const CompileReport& report) {
  info.metadata["ferrule.format"] = to_string(report.format);
  info.metadata["ferrule.format_version"] = kFormatVersion;
  info.metadata["ferrule.target"] = report.provider;
  info.metadata["ferrule.version"] = version();
}

/// The files of a compiled model, on their way to their names.
class Output {
 public:
  explicit Output(const fs::path& destination, Staging staging = Staging::Unnamed)
      : model_(destination, staging),
        data_staging_(staging == Staging::Unnamed ? Staging::Folder : staging) {}

  void write(const Model& model, std::size_t max_model_bytes) {
    const fs::path data_path = fs::path(model_.destination()).concat(".data");
    const WrittenModel written = write_model(
        *model.graph, *model.weights,
        {.info = &model.info, .external_above = max_model_bytes, .external_location = data_path.filename()});
    model_.write(0, std::as_bytes(std::span(written.bytes)));
    for (const ExternalWeight& external : written.external) {
      // The model finds it by its name, also while it is being checked.
      if (!data_) data_.emplace(data_path, data_staging_);
      const Tensor elements = model.weights->load(external.weight);
      data_->write(external.offset, {elements.bytes(), elements.byte_size()});
    }
  }

  Session open(Options options) const {
    options.dimension_overrides.clear();
    options.external_data_folders.clear();
    if (data_) options.external_data_folders.push_back(data_->path().parent_path());
    return Session(MappedFile(model_.path()).bytes(), options);
  }

  /// Returns the data file, if there is one.
  std::optional<fs::path> publish() const {
    if (data_) data_->publish();
    try {
      model_.publish();
    } catch (const Error&) {
      std::error_code ignored;
      if (data_) fs::remove(data_->destination(), ignored);
      throw;
    }
    return data_ ? std::optional(data_->destination()) : std::nullopt;
  }

 private:
  PendingFile model_;
  Staging data_staging_;
  std::optional<PendingFile> data_;
};

}  // namespace

void save_simplified(Model model, const Options& options, const fs::path& destination) {
  // The new file is renamed into place, which would replace a link or a device, and not write to it.
  std::error_code error;
  const fs::path target =
      fs::is_symlink(destination, error) ? fs::weakly_canonical(destination, error) : destination;
  const fs::file_status status = fs::symlink_status(target, error);
  if (target.empty() || (fs::exists(status) && !fs::is_regular_file(status)))
    fail(ErrorCode::InvalidArgument, "cannot write the model to {}, which is no regular file",
         quote(destination.string()));
  Output output(target, Staging::Replacing);
  simplify(model, options);
  output.write(model, kMaxModelBytes);
  output.publish();
}

CompileReport compile_within(std::size_t max_model_bytes, const fs::path& source, const fs::path& destination,
                             const ProviderChoice& target, const CompileOptions& given) {
  Output output(destination);
  const Options options = session_options(target, given);
  const ProviderSet providers = start_providers(options).providers;
  const Provider& provider = providers.get(providers.priority().front());
  CompileReport report{.provider = std::string(provider.name())};

  std::optional<Model> model = read_simplified(source, options);
  const OutputCheck check(*model->graph, provider, options);
  // Before the export, which can take minutes. An engine takes only the shapes of its profile.
  const std::string shapes = provider.name() == "tensorrt" ? options.tensorrt.opt_shapes.value_or("") : "";
  const Sample sample = run_sample(open_source(source, options, provider), given.inputs, shapes);

  if (as_region_provider(provider) != nullptr) {
    if (Model engines = read_model(source, options); turn_into_engines(engines, options, providers)) {
      model = std::move(engines);
      report.format = CompiledFormat::EpContext;
    }
  }
  stamp(model->info, report);
  output.write(*model, max_model_bytes);
  model.reset();

  if (const auto difference =
          check.find_difference(sample.outputs, output.open(options).run(sample.inputs))) {
    fail(ErrorCode::ProviderFailure,
         "compiled for {}, the model does not match its source: {}.\nNothing was written. Allow the target "
         "less "
         "rounding, or give compile inputs like the real ones.",
         provider.display_name(), *difference);
  }
  report.external_data = output.publish();
  return report;
}

}  // namespace detail

std::string_view to_string(CompiledFormat format) {
  return format == CompiledFormat::EpContext ? "ep_context" : "optimized_onnx";
}

CompileReport compile(const std::filesystem::path& source, const std::filesystem::path& destination,
                      const ProviderChoice& target, const CompileOptions& options) {
  try {
    return detail::compile_within(detail::kMaxModelBytes, source, destination, target, options);
  } catch (const std::bad_alloc&) {
    detail::fail(ErrorCode::OutOfMemory, "there is not enough memory to compile {}",
                 detail::quote(source.string()));
  }
}

}  // namespace ferrule
