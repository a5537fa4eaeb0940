#include "session/runner.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/cores.hpp"
#include "base/leaf_mutex.hpp"
#include "base/tensor_access.hpp"
#include "runtime/region_provider.hpp"
#include "session/load.hpp"
#include "session/packed_weights.hpp"
#include "session/selection.hpp"

namespace ferrule::detail {
namespace {

bool has_odd_bools(const Value& value) {
  if (!value.is_tensor()) return std::ranges::any_of(value.items(), has_odd_bools);
  const Tensor& tensor = value.tensor();
  if (tensor.dtype() != DataType::Bool || !tensor.device().type.is_host_accessible()) return false;
  std::byte bits{};
  for (const std::byte byte : std::span(tensor.bytes(), tensor.byte_size())) bits |= byte;
  return bits > std::byte{1};
}

Value with_plain_bools(const Value& value) {
  Value copy = value.clone();
  for (std::vector<Value> pending = {copy}; !pending.empty();) {
    Value part = std::move(pending.back());
    pending.pop_back();
    if (part.is_tensor()) {
      normalize_bools(part.tensor());
    } else {
      pending.insert(pending.end(), part.items().begin(), part.items().end());
    }
  }
  return copy;
}

bool has_fixed_shape(const ValueInfo& value) {
  return value.kind == ValueKind::Tensor && value.shape &&
         std::ranges::all_of(*value.shape, [](const Dimension& dim) { return dim.size.value_or(0) > 0; });
}

std::optional<std::string> why_no_cuda_graph(const Program& program, const ModelInfo& info,
                                             const Options& options, bool is_compiled) {
  if (std::optional<std::string> reason = why_no_replay(program)) return reason;
  if (!std::holds_alternative<Require>(options.providers) && !is_compiled)
    return "the provider is not required. Select it with Require.";
  if (options.parallel_execution) return "parallel_execution is on";
  for (const auto* values : {&info.inputs, &info.overridable_inputs, &info.outputs}) {
    if (const auto open = std::ranges::find_if_not(*values, has_fixed_shape); open != values->end()) {
      return fmt::format("{} is {}, and shapes must be fixed and positive. Set dimension_overrides.",
                         quote(open->name), to_string(*open));
    }
  }
  return std::nullopt;
}

}  // namespace

std::size_t resolve_threads(std::string_view option, std::int32_t count) {
  if (count < 0)
    fail(ErrorCode::InvalidArgument, "{} is {}. Give a positive number, or 0 for every core.", option, count);
  return std::min(count == 0 ? available_cores() : static_cast<std::size_t>(count), kMaxThreads);
}

bool holds_engine(const Graph& graph) {
  bool found = false;
  graph.for_each_node([&](const Node& node) { found |= is_engine(node); });
  return found;
}

Caller::Caller(const Program& program, const ExecutorOptions& options)
    : executor(program, options),
      inputs(program.inputs.size()),
      buffers(program.outputs.size()),
      outputs(program.outputs.size()) {}

void Caller::normalize_inputs() {
  normalized.clear();
  for (const Value*& input : inputs) {
    if (input != nullptr && has_odd_bools(*input)) input = &normalized.emplace_back(with_plain_bools(*input));
  }
}

Runner::Runner(Model& model, const Options& options, ProviderSet started, Threads threads)
    : providers(std::move(started)),
      is_compiled_(holds_engine(*model.graph)),
      executor_options_{.threads = threads},
      memory_limit_(options.memory_limit) {
  const std::size_t inter_threads = resolve_threads("inter_threads", options.inter_threads);
  if (options.parallel_execution) executor_options_.inter_threads = inter_threads;
  PackedWeights packed(model, options);
  Placement placed = place_model(model, options, providers);
  placement = std::move(placed.nodes);
  cost_estimate = std::move(placed.estimate);
  program_ = build_program(std::move(model.graph), providers, *model.weights, steps, placement, threads,
                           &packed.pool_for(placement));
  packed_weights = packed.finish();
  for (const Memory& memory : std::span(program_->memories).subspan(1)) devices_.push_back(memory.id());
  why_no_graph_ = why_no_cuda_graph(*program_, model.info, options, is_compiled_);
  if (!why_no_graph_)
    executor_options_.on_replay_failure = [this](const std::string& cause) { stop_replaying(cause); };
}

void Runner::call(const RunOptions& options, FunctionRef<void(Caller&)> body) {
  std::unique_lock turn(turn_, std::defer_lock);
  const PollingScope polling(options);
  if (!devices_.empty() && can_be_stopped(options)) {
    while (!turn.try_lock_for(std::chrono::milliseconds(1))) check_not_stopped(options);
  } else if (!devices_.empty()) {
    turn.lock();
  }
  std::list<Caller> caller = take_idle_caller();
  // The workspace that a caller keeps from earlier runs counts too, so only a new one shows a run to be too
  // large.
  if (!caller.empty() && call_with(caller, body)) return;
  caller.clear();
  caller.emplace_back(*program_, executor_options_);
  if (memory_limit_) caller.front().ledger = std::make_shared<MemoryLedger>(*memory_limit_);
  if (call_with(caller, body)) return;
  fail(ErrorCode::OutOfMemory,
       "the run needs at least {} bytes, and memory_limit is {}. Give it smaller inputs, or raise the limit.",
       caller.front().ledger->refused_total(), memory_limit_.value());
}

bool Runner::call_with(std::list<Caller>& caller, FunctionRef<void(Caller&)> body) {
  MemoryLedger* ledger = caller.front().ledger.get();
  const auto is_refused = [&] { return ledger != nullptr && ledger->refused_total() > 0; };
  const auto give_back = [&](std::list<Caller>* own) {
    if (is_refused()) return;
    const std::lock_guard lock(leaf_mutex(this));
    idle_.splice(idle_.begin(), *own);
  };
  const std::unique_ptr<std::list<Caller>, decltype(give_back)> guard(&caller, give_back);
  if (ledger != nullptr) ledger->begin_run();
  const MemoryLedger::Scope counted(ledger);
  try {
    body(caller.front());
  } catch (const Error&) {
    if (is_refused()) return false;
    throw;
  }
  return true;
}

void Runner::trim() {
  std::list<Caller> freed;
  const std::lock_guard lock(leaf_mutex(this));
  freed.swap(idle_);
}

Tensor Runner::allocate_buffer(DataType type, const Shape& shape) const {
  if (devices_.empty() || type == DataType::String) return Tensor::zeros(type, shape);
  Tensor buffer = allocate_pinned(*program_->memories[1].device, type, shape);
  std::memset(buffer.bytes(), 0, buffer.byte_size());
  return buffer;
}

CudaGraphStatus Runner::cuda_graph() const {
  const std::lock_guard lock(leaf_mutex(this));
  return {.in_use = !why_no_graph_, .reason = why_no_graph_.value_or("")};
}

std::string Runner::provider_in_use() const {
  for (const ProviderId id : providers.priority()) {
    const std::string_view name = providers.get(id).name();
    if (std::ranges::count(placement, name, &NodePlacement::provider) > 0) return std::string(name);
  }
  // Either a provider's runtime passed all its nodes on to another, or there are only shapes to compute.
  const auto other =
      std::ranges::find_if(placement, [](const NodePlacement& node) { return node.provider != "cpu"; });
  return other != placement.end() ? other->provider
                                  : std::string(providers.get(providers.priority().front()).name());
}

std::map<std::string, std::string> Runner::hardware() const {
  std::map<std::string, std::string> all;
  for (const ProviderId id : providers.priority()) {
    if (std::string own = providers.get(id).hardware(); !own.empty())
      all.emplace(providers.get(id).name(), std::move(own));
  }
  return all;
}

std::list<Caller> Runner::take_idle_caller() {
  std::list<Caller> taken;
  const std::lock_guard lock(leaf_mutex(this));
  if (!idle_.empty()) taken.splice(taken.begin(), idle_, idle_.begin());
  return taken;
}

void Runner::stop_replaying(const std::string& cause) {
  const std::string reason = fmt::format("the capture failed: {}", cause);
  warn("running without a CUDA graph, since " + reason);
  const std::lock_guard lock(leaf_mutex(this));
  why_no_graph_ = reason;
}

}  // namespace ferrule::detail
