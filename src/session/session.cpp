#include "ferrule/session.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "base/cores.hpp"
#include "base/tensor_access.hpp"
#include "onnx/reader.hpp"
#include "session/profiler.hpp"
#include "session/runner.hpp"
#include "session/selection.hpp"
#include "session/signature.hpp"

namespace ferrule {
namespace detail {
namespace {

Threads threads_for(std::int32_t intra_threads) {
  if (intra_threads < 0) {
    fail(ErrorCode::InvalidArgument, "intra_threads is {}. Give a positive number, or 0 for every core.",
         intra_threads);
  }
  return Threads(std::min(intra_threads == 0 ? available_cores() : static_cast<std::size_t>(intra_threads),
                          kMaxThreads));
}

/// Keeps the promise that `Error` is the one exception type.
template <typename Body>
auto reporting_memory(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "there is not enough memory");
  }
}

/// Inputs may give a named dimension different sizes, but if the run then fails, that is the likely reason.
template <typename Body>
void noting_disagreements(const Signature& signature, std::span<const Value* const> inputs,
                          const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    fail(error.code(), "{}{}", error.what(), signature.describe_disagreements(inputs));
  }
}

}  // namespace

class SessionState {
 public:
  SessionState(Model model, const Options& options)
      : threads(threads_for(options.intra_threads)),
        profiler(options.profiling),
        selection(start_providers(options)),
        runner(model, options, selection.providers, threads),
        signature(std::make_unique<Signature>(std::move(model.info))) {
    warn_of(selection.losses);
  }

  /// Calls `body` with a caller that no other thread has, and with options that feed the profiler.
  void call(const RunOptions& options, FunctionRef<void(Caller&, const RunOptions&)> body) {
    runner.call([&](Caller& caller) {
      if (!profiler.is_recording()) return body(caller, options);
      RunOptions recorded = options;
      recorded.on_step = [&](const StepEvent& event) {
        profiler.record(event);
        if (options.on_step) options.on_step(event);
      };
      body(caller, recorded);
    });
  }

  const Threads threads;
  Profiler profiler;
  const Selection selection;
  Runner runner;
  const std::unique_ptr<const Signature> signature;
};

namespace {

template <typename Source>
std::shared_ptr<SessionState> load(const Source& source, const Options& options) {
  return reporting_memory(
      [&] { return std::make_shared<SessionState>(read_model(source, options), options); });
}

/// Adds an entry to `results` for each wanted output, and points `outputs` at them.
void request_outputs(const Signature& signature, const RunOptions& options, NamedValues& results,
                     std::span<Value*> outputs) {
  const std::size_t count = options.outputs.empty() ? outputs.size() : options.outputs.size();
  results.reserve(count);
  std::ranges::fill(outputs, nullptr);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t index = options.outputs.empty() ? i : signature.output_index(options.outputs[i]);
    const std::string& name = signature.info().outputs[index].name;
    if (outputs[index] != nullptr)
      fail(ErrorCode::InvalidArgument, "output {} is asked for twice", quote(name));
    results.add(name, {});
    outputs[index] = &results[i];
  }
}

/// Containers share their items, so a result may be a part of an input or of another result.
void unshare(const NamedValues& inputs, NamedValues& results) {
  const bool takes_containers =
      std::ranges::any_of(inputs, [](const NamedValue& input) { return !input.value.is_tensor(); });
  bool gave_container = false;
  for (auto& [name, value] : results) {
    if (value.is_tensor() && !value.tensor().device().type.is_host_accessible()) continue;
    const bool is_shared =
        value.is_tensor() ? TensorAccess::owners(value.tensor()) != 1 : std::exchange(gave_container, true);
    if (takes_containers || is_shared) value = value.clone();
  }
}

Tensor fixed_buffer(const Runner& runner, const ValueInfo& value, std::string_view role) {
  const std::string subject =
      fmt::format("prepare needs fixed shapes, but {} {} is {}", role, quote(value.name), to_string(value));
  if (value.kind != ValueKind::Tensor || !value.shape)
    fail(ErrorCode::InvalidArgument, "{}. Use run.", subject);
  Shape shape;
  for (const Dimension& dim : *value.shape) {
    if (dim.size.value_or(0) <= 0) {
      const bool can_fix = role == "input" && !dim.symbol.empty();
      fail(ErrorCode::InvalidArgument, "{}: dimension {} is {}. {}", subject, shape.rank(),
           dim.size ? "empty" : "open",
           can_fix ? fmt::format("Give {} a size with dimension_overrides.", quote(dim.symbol))
                   : "Use run or run_into.");
    }
    shape.push_back(*dim.size);
  }
  return runner.allocate_buffer(value.dtype, shape);
}

}  // namespace
}  // namespace detail

using detail::Caller;

Session::Session(const std::filesystem::path& path, const Options& options)
    : state_(detail::load(path, options)) {}

Session::Session(std::span<const std::byte> model, const Options& options)
    : state_(detail::load(model, options)) {}

NamedValues Session::run(const NamedValues& inputs, const RunOptions& options) const {
  NamedValues results;
  detail::reporting_memory([&] {
    state_->call(options, [&](Caller& caller, const RunOptions& effective) {
      state_->signature->bind_inputs(inputs, caller.inputs, state_->runner.devices());
      caller.normalize_inputs();
      detail::request_outputs(*state_->signature, options, results, caller.outputs);
      detail::noting_disagreements(*state_->signature, caller.inputs,
                                   [&] { caller.executor.run(caller.inputs, caller.outputs, effective); });
    });
    detail::unshare(inputs, results);
  });
  return results;
}

void Session::run_into(const NamedValues& inputs, const NamedValues& outputs,
                       const RunOptions& options) const {
  if (!options.outputs.empty()) {
    detail::fail(ErrorCode::InvalidArgument,
                 "run_into writes the buffers that it is given. Leave RunOptions::outputs empty.");
  }
  if (options.output_device != DeviceId{}) {
    detail::fail(ErrorCode::InvalidArgument,
                 "run_into writes its buffers where they are. Leave RunOptions::output_device at the host.");
  }
  const detail::Signature& signature = *state_->signature;
  detail::reporting_memory([&] {
    state_->call(options, [&](Caller& caller, const RunOptions& effective) {
      signature.bind_inputs(inputs, caller.inputs, state_->runner.devices());
      caller.normalize_inputs();
      signature.bind_buffers(outputs, caller.buffers, state_->runner.devices());
      const auto check = [&](std::size_t index, const Value& result) {
        signature.check_buffer(index, caller.buffers[index]->tensor(), result);
      };
      detail::noting_disagreements(signature, caller.inputs, [&] {
        caller.executor.run_into(caller.inputs, caller.buffers, check, effective);
      });
    });
  });
}

PreparedRun Session::prepare() const { return PreparedRun(*this); }

const ModelInfo& Session::info() const { return state_->signature->info(); }

std::string Session::provider() const {
  const detail::ProviderSet& providers = state_->selection.providers;
  return std::string(providers.get(providers.priority().front()).name());
}

std::size_t Session::intra_threads() const { return state_->threads.count(); }
std::vector<NodePlacement> Session::placement() const { return state_->runner.placement; }
std::vector<StepInfo> Session::steps() const { return state_->runner.steps; }
std::vector<FallbackEvent> Session::fallback_events() const {
  return detail::events_of(state_->selection.losses);
}
CudaGraphStatus Session::cuda_graph() const { return state_->runner.cuda_graph(); }

std::filesystem::path Session::end_profiling() const {
  return detail::reporting_memory([&] { return state_->profiler.finish(state_->runner.steps); });
}

PreparedRun::PreparedRun(Session session) : session_(std::move(session)) {
  for (const ValueInfo& input : session_.info().inputs)
    inputs_.add(input.name, detail::fixed_buffer(session_.state_->runner, input, "input"));
  for (const ValueInfo& output : session_.info().outputs) {
    if (outputs_.find(output.name) == nullptr)
      outputs_.add(output.name, detail::fixed_buffer(session_.state_->runner, output, "output"));
  }
}

}  // namespace ferrule
