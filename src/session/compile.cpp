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
#include "session/load.hpp"
#include "session/packed_weights.hpp"
#include "session/runner.hpp"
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
  // They are those of the model that this one is made from.
  model.info.metadata.erase(kPackedWeightsKey);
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

  /// With `packs`, the model begins with the entry that names its packed weights.
  void write(const Model& model, std::size_t max_model_bytes, bool packs = false) {
    // Room for that entry.
    constexpr std::size_t kEntryBytes = 4096;
    const WrittenModel written =
        write_model(*model.graph, *model.weights,
                    {.info = &model.info,
                     .external_above = max_model_bytes - (packs ? std::min(kEntryBytes, max_model_bytes) : 0),
                     .external_location = beside(".data").filename()});
    add_to_digest(std::as_bytes(std::span(written.bytes)), packs);
    for (const ExternalWeight& external : written.external) {
      // The model finds it by its name, also while it is being checked.
      if (!data_) data_.emplace(beside(".data"), data_staging_);
      const Tensor elements = model.weights->load(external.weight);
      data_->write(external.offset, {elements.bytes(), elements.byte_size()});
      add_to_digest({elements.bytes(), elements.byte_size()}, packs);
    }
    const std::string first =
        packs ? write_metadata(kPackedWeightsKey,
                               fmt::format("{} {}", digest_, beside(".packed").filename().string()))
              : "";
    model_.write(0, std::as_bytes(std::span(first)));
    model_.write(first.size(), std::as_bytes(std::span(written.bytes)));
  }

  /// Builds the written model as a session will, and keeps what its kernels pack.
  void pack(const Options& given, const ProviderSet& providers) {
    const Options options = options_for_written(given);
    const MappedFile file(model_.path());
    Model model = read_model(file.bytes(), options);
    std::vector<StepInfo> steps;
    WeightPool pool = WeightPool::recording();
    place_model(model, options, providers);
    build_program(std::move(model.graph), providers, *model.weights, steps, {},
                  Threads(resolve_threads("intra_threads", options.intra_threads)), &pool);
    write_packed_weights(packed_.emplace(beside(".packed"), data_staging_), digest_, options, pool.blocks());
  }

  Session open(const Options& options) const {
    return Session(MappedFile(model_.path()).bytes(), options_for_written(options));
  }

  /// The model is last, and the others are taken back if it fails.
  void publish(CompileReport& report) const {
    try {
      for (const auto& [file, path] :
           {std::tie(data_, report.external_data), std::tie(packed_, report.packed_weights)}) {
        if (!file) continue;
        std::optional<fs::path> published = file->destination();
        file->publish();
        path = std::move(published);
      }
      model_.publish();
    } catch (...) {
      std::error_code ignored;
      for (const auto* path : {&report.external_data, &report.packed_weights}) {
        if (*path) fs::remove(**path, ignored);
      }
      throw;
    }
  }

 private:
  fs::path beside(const char* suffix) const { return fs::path(model_.destination()).concat(suffix); }

  /// It guards against a mix-up of files, and not against forgery.
  void add_to_digest(std::span<const std::byte> bytes, bool is_wanted) {
    if (!is_wanted) return;
    const std::hash<std::string_view> hash;
    const std::size_t part = hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    digest_ = fmt::format("{:016x}", hash(digest_ + std::to_string(part)));
  }

  Options options_for_written(Options options) const {
    options.dimension_overrides.clear();
    options.external_data_folders.clear();
    for (const auto* file : {&data_, &packed_}) {
      if (*file) options.external_data_folders.push_back((*file)->path().parent_path());
    }
    return options;
  }

  PendingFile model_;
  Staging data_staging_;
  std::optional<PendingFile> data_;
  std::optional<PendingFile> packed_;
  std::string digest_;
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
  CompileReport unused;
  output.publish(unused);
}

CompileReport compile_within(std::size_t max_model_bytes, const fs::path& source, const fs::path& destination,
                             const ProviderChoice& target, const CompileOptions& given) {
  Output output(destination);
  const Options options = session_options(target, given);
  const ProviderSet providers = start_providers(options).providers;
  const Provider& provider = providers.get(providers.priority().front());
  CompileReport report{.provider = std::string(provider.name())};
  if (given.pack_weights && report.provider != "cpu")
    fail(ErrorCode::InvalidArgument, "pack_weights is for the target 'cpu', and not {}",
         quote(report.provider));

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
  model->info.metadata.erase(kPackedWeightsKey);
  stamp(model->info, report);
  output.write(*model, max_model_bytes, given.pack_weights);
  model.reset();
  if (given.pack_weights) output.pack(options, providers);

  if (const auto difference =
          check.find_difference(sample.outputs, output.open(options).run(sample.inputs))) {
    fail(ErrorCode::ProviderFailure,
         "compiled for {}, the model does not match its source: {}.\nNothing was written. Allow the target "
         "less "
         "rounding, or give compile inputs like the real ones.",
         provider.display_name(), *difference);
  }
  output.publish(report);
  return report;
}

}  // namespace detail

std::string_view to_string(CompiledFormat format) {
  return format == CompiledFormat::EpContext ? "ep_context" : "optimized_onnx";
}

CompileOptions CompileOptions::from(const Options& options) {
  return {.intra_threads = options.intra_threads,
          .parallel_execution = options.parallel_execution,
          .inter_threads = options.inter_threads,
          .dimension_overrides = options.dimension_overrides,
          .external_data_folders = options.external_data_folders,
          .custom_operators = options.custom_operators,
          .cpu = options.cpu,
          .cuda = options.cuda,
          .tensorrt = options.tensorrt,
          .provider_options = options.provider_options,
          .registry = options.registry,
          .webgpu = options.webgpu};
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
