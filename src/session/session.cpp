#include "ferrule/session.hpp"

#include <malloc.h>

#include <algorithm>
#include <new>
#include <utility>

#include "base/tensor_access.hpp"
#include "session/fallback.hpp"
#include "session/profiler.hpp"
#include "session/signature.hpp"

namespace ferrule {
namespace detail {
namespace {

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

/// Whether the value or a part of it is a tensor for which `holds` is true.
bool any_tensor(const Value& value, FunctionRef<bool(const Tensor&)> holds) {
  if (value.is_tensor()) return holds(value.tensor());
  return std::ranges::any_of(value.items(), [&](const Value& item) { return any_tensor(item, holds); });
}

bool any_tensor(const NamedValues& values, FunctionRef<bool(const Tensor&)> holds) {
  return std::ranges::any_of(values, [&](const NamedValue& entry) { return any_tensor(entry.value, holds); });
}

bool is_gone(DeviceId device, const Runner& next) {
  return !device.type.is_host_accessible() && std::ranges::count(next.devices(), device) == 0;
}

bool is_stranded(const NamedValues& values, const Runner& next) {
  return any_tensor(values, [&](const Tensor& tensor) { return is_gone(tensor.device(), next); });
}

std::optional<std::string> why_no_retry(const NamedValues& inputs, const NamedValues& buffers,
                                        const RunOptions& options, const Runner& next) {
  const auto is_overwritten = [&](const Tensor& input) {
    return any_tensor(buffers, [&](const Tensor& buffer) { return overlap(input, buffer); });
  };
  if (any_tensor(inputs, is_overwritten)) return "its outputs overwrite its inputs";
  if (is_gone(options.output_device, next) || is_stranded(inputs, next) || is_stranded(buffers, next))
    return "it has tensors on a device that is no longer in use";
  return std::nullopt;
}

}  // namespace

class SessionState {
 public:
  using Body = FunctionRef<void(const Runner&, Caller&, const RunOptions&)>;

  SessionState(ModelSource source, const Options& options)
      : threads(resolve_threads("intra_threads", options.intra_threads)),
        profiler(options.profiling),
        fallback(std::move(source), options, threads),
        signature(fallback.current()->info) {}

  /// Calls `body` with a caller that no other thread has, and again after each fallback.
  void call(const NamedValues& inputs, const NamedValues& buffers, const RunOptions& options, Body body) {
    const auto attempt = [&](Stage& stage) {
      stage.runner.call(options, [&](Caller& caller) {
        if (profiler.is_recording() || (options.on_step && !stage.is_last))
          return call_observed(stage, caller, options, body);
        body(stage.runner, caller, options);
      });
    };
    const auto refusal = [&](const Runner& next) { return why_no_retry(inputs, buffers, options, next); };
    const auto try_out = [&](Stage& stage) {
      // An observer must not hear of a program that may yet be thrown away.
      const bool is_for_real = !options.on_step && !profiler.is_recording() && !refusal(stage.runner);
      if (is_for_real) {
        attempt(stage);
      } else if (!is_stranded(inputs, stage.runner)) {
        rehearse(stage.runner, inputs, options);
      }
      return is_for_real;
    };
    fallback.run({attempt, try_out, refusal});
  }

  const Threads threads;
  Profiler profiler;
  Fallback fallback;
  const Signature signature;

 private:
  /// A run that keeps no output and has no observer.
  void rehearse(Runner& runner, const NamedValues& inputs, const RunOptions& options) const {
    const RunOptions limits{
        .cancellation = options.cancellation, .deadline = options.deadline, .poll = options.poll};
    runner.call(limits, [&](Caller& caller) {
      signature.bind_inputs(inputs, caller.inputs, runner.devices());
      caller.normalize_inputs();
      std::ranges::fill(caller.outputs, nullptr);
      caller.executor.run(caller.inputs, caller.outputs, limits);
    });
  }

  /// Feeds the profiler, and keeps an error of the caller's `on_step` from counting against a provider.
  void call_observed(const Stage& stage, Caller& caller, const RunOptions& options, Body body) {
    bool is_in_callback = false;
    RunOptions observed = options;
    observed.on_step = [&](const StepEvent& event) {
      StepEvent recorded = event;
      recorded.step += stage.first_step;
      profiler.record(recorded);
      if (!options.on_step) return;
      is_in_callback = true;
      options.on_step(event);
      is_in_callback = false;
    };
    try {
      body(stage.runner, caller, observed);
    } catch (const ProviderFault& fault) {
      if (is_in_callback) throw Error(fault.code(), fault.what());
      throw;
    }
  }
};

namespace {

template <typename Source>
std::shared_ptr<SessionState> load(const Source& source, const Options& options) {
  return reporting_memory([&] { return std::make_shared<SessionState>(ModelSource(source), options); });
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
using detail::Runner;

Session::Session(const std::filesystem::path& path, const Options& options)
    : state_(detail::load(path, options)) {}

Session::Session(std::span<const std::byte> model, const Options& options)
    : state_(detail::load(model, options)) {}

NamedValues Session::run(const NamedValues& inputs, const RunOptions& options) const {
  if (options.output_device != DeviceId{} && options.output_device.type.is_host_accessible()) {
    detail::fail(ErrorCode::InvalidArgument, "output_device is {}, but results on the host are on {}",
                 options.output_device, DeviceId{});
  }
  const detail::Signature& signature = state_->signature;
  NamedValues results;
  detail::reporting_memory([&] {
    state_->call(inputs, {}, options, [&](const Runner& runner, Caller& caller, const RunOptions& effective) {
      signature.bind_inputs(inputs, caller.inputs, runner.devices());
      caller.normalize_inputs();
      results = {};
      detail::request_outputs(signature, options, results, caller.outputs);
      detail::noting_disagreements(signature, caller.inputs,
                                   [&] { caller.executor.run(caller.inputs, caller.outputs, effective); });
      detail::unshare(inputs, results);
    });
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
  const detail::Signature& signature = state_->signature;
  detail::reporting_memory([&] {
    state_->call(inputs, outputs, options,
                 [&](const Runner& runner, Caller& caller, const RunOptions& effective) {
                   signature.bind_inputs(inputs, caller.inputs, runner.devices());
                   caller.normalize_inputs();
                   signature.bind_buffers(outputs, caller.buffers, runner.devices());
                   const auto check = [&](std::size_t index, const Value& result) {
                     signature.check_buffer(index, caller.buffers[index]->tensor(), result);
                   };
                   detail::noting_disagreements(signature, caller.inputs, [&] {
                     caller.executor.run_into(caller.inputs, caller.buffers, check, effective);
                   });
                 });
  });
}

PreparedRun Session::prepare() const {
  return detail::reporting_memory([&] { return PreparedRun(*this); });
}

void Session::trim() const {
  state_->fallback.trim();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

PackedWeightsStatus Session::packed_weights() const {
  return state_->fallback.current()->runner.packed_weights;
}

const ModelInfo& Session::info() const { return state_->signature.info(); }
std::string Session::provider() const { return state_->fallback.current()->runner.provider_in_use(); }
std::size_t Session::intra_threads() const { return state_->threads.count(); }
std::vector<NodePlacement> Session::placement() const { return state_->fallback.current()->runner.placement; }
std::vector<StepInfo> Session::steps() const { return state_->fallback.current()->runner.steps; }

CostEstimate Session::cost_estimate() const { return state_->fallback.current()->runner.cost_estimate; }

std::map<std::string, std::string> Session::hardware() const {
  return state_->fallback.current()->runner.hardware();
}

CudaGraphStatus Session::cuda_graph() const {
  CudaGraphStatus status = state_->fallback.current()->runner.cuda_graph();
  if (status.in_use && state_->profiler.is_recording())
    status = {.in_use = false, .reason = "a profile times each step, until end_profiling"};
  return status;
}

std::vector<FallbackEvent> Session::fallback_events() const {
  const std::shared_ptr<const detail::Stage> stage = state_->fallback.current();
  std::vector<FallbackEvent> events(stage->losses.size());
  std::ranges::transform(stage->losses, events.begin(), &detail::Loss::event);
  return events;
}

std::filesystem::path Session::end_profiling() const {
  std::filesystem::path path;
  detail::reporting_memory(
      [&] { path = state_->profiler.finish([&] { return state_->fallback.all_steps(); }, hardware()); });
  return path;
}

PreparedRun::PreparedRun(Session session) : session_(std::move(session)) {
  const std::shared_ptr<const detail::Stage> stage = session_.state_->fallback.current();
  for (const ValueInfo& input : session_.info().inputs)
    inputs_.add(input.name, detail::fixed_buffer(stage->runner, input, "input"));
  for (const ValueInfo& output : session_.info().outputs) {
    if (outputs_.find(output.name) == nullptr)
      outputs_.add(output.name, detail::fixed_buffer(stage->runner, output, "output"));
  }
}

}  // namespace ferrule
