#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_ledger.hpp"
#include "ir/model.hpp"
#include "runtime/executor.hpp"

namespace ferrule::detail {

/// An executor, and the arrays that carry one call's arguments to it.
struct Caller {
  Caller(const Program& program, const ExecutorOptions& options);

  /// NumPy lets any byte stand for true, and C++ only 1.
  void normalize_inputs();

  Executor executor;
  /// Null without a memory limit.
  std::shared_ptr<MemoryLedger> ledger;
  std::list<Value> normalized;
  std::vector<const Value*> inputs;
  std::vector<const Value*> buffers;
  std::vector<Value*> outputs;
};

/// A thread count from the option of this name.
std::size_t resolve_threads(std::string_view option, std::int32_t count);

/// Whether the model was compiled to an EPContext, which ties it to one provider.
bool holds_engine(const Graph& graph);

/// A model built for one set of providers, and the executors that run it.
class Runner {
 public:
  /// Takes the model's graph, and brings its info in line with what inference finds.
  Runner(Model& model, const Options& options, ProviderSet started, Threads threads);

  /// Calls `body` with a caller that no other thread has. On a device, threads take turns, and one that
  /// waits can be stopped.
  void call(const RunOptions& options, FunctionRef<void(Caller&)> body);

  /// Frees the callers that no thread has.
  void trim();

  /// The devices on which a caller's tensors may be, besides the host.
  std::span<const DeviceId> devices() const { return devices_; }
  /// Zeros, in the host memory that suits the devices best.
  Tensor allocate_buffer(DataType type, const Shape& shape) const;
  CudaGraphStatus cuda_graph() const;
  /// Whether the model `holds_engine`.
  bool is_compiled() const { return is_compiled_; }
  /// The first of the providers that has a node.
  std::string provider_in_use() const;
  /// By provider, for those that say.
  std::map<std::string, std::string> hardware() const;

  const ProviderSet providers;
  std::vector<NodePlacement> placement;
  CostEstimate cost_estimate;
  PackedWeightsStatus packed_weights;
  std::vector<StepInfo> steps;

 private:
  /// A list of one, so that giving it back cannot fail. It is empty if none is idle.
  std::list<Caller> take_idle_caller();
  /// Returns false if the memory limit stopped the run. That, unlike any other error, is the caller's end.
  bool call_with(std::list<Caller>& caller, FunctionRef<void(Caller&)> body);
  void stop_replaying(const std::string& cause);

  bool is_compiled_;
  std::unique_ptr<const Program> program_;
  std::vector<DeviceId> devices_;
  ExecutorOptions executor_options_;
  /// Recursive, since a callback may run the session again.
  std::recursive_timed_mutex turn_;
  std::optional<std::uint64_t> memory_limit_;
  // `leaf_mutex(this)` guards these.
  std::optional<std::string> why_no_graph_;
  std::list<Caller> idle_;
};

}  // namespace ferrule::detail
