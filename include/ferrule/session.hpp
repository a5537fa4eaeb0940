#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ferrule/model_info.hpp"
#include "ferrule/options.hpp"
#include "ferrule/report.hpp"
#include "ferrule/value.hpp"

namespace ferrule {
namespace detail {
class SessionState;
}

class PreparedRun;

/// A loaded model. Any number of threads may run it at once, and copies share it. The file or bytes that it
/// was loaded from may change or go.
///
/// A session that can still fall back to another provider keeps a copy of the bytes, or reads its files again
/// when it must. If they have changed by then, the run fails instead.
class Session {
 public:
  explicit Session(const std::filesystem::path& path, const Options& options = {});
  explicit Session(std::span<const std::byte> model, const Options& options = {});

  /// Returns new values, which outlive the session.
  NamedValues run(const NamedValues& inputs, const RunOptions& options = {}) const;

  /// Queues a run and returns at once. At most one such run for each core is under way in the process. The
  /// run keeps the session alive; memory that an input only views must last until it is done.
  std::future<NamedValues> run_async(NamedValues inputs, RunOptions options = {}) const;
  /// The same, but the run's thread calls `on_done` with a future that is ready. That function must not
  /// throw, nor wait for another queued run.
  void run_async(NamedValues inputs, RunOptions options,
                 std::function<void(std::future<NamedValues>)> on_done) const;

  /// Writes the named outputs into the caller's tensors, which must have the right types and shapes. Every
  /// buffer is checked before any is written. A buffer may be an input too. If the previous run had the same
  /// shapes, nothing is allocated, unless the model has control flow or sizes that depend on data. After an
  /// error in a step, the buffers' contents are unspecified.
  void run_into(const NamedValues& inputs, const NamedValues& outputs, const RunOptions& options = {}) const;

  /// Persistent buffers for a model whose shapes are all fixed and positive; otherwise an error that says
  /// which dimension is open.
  PreparedRun prepare() const;

  /// Gives back the memory that the session keeps for its next runs. Runs that are under way keep theirs.
  void trim() const;

  const ModelInfo& info() const;
  /// The name of the provider in use: the first of the selection that runs a node.
  std::string provider() const;
  /// The number of threads that a run may use.
  std::size_t intra_threads() const;
  std::vector<NodePlacement> placement() const;
  std::vector<StepInfo> steps() const;
  std::vector<FallbackEvent> fallback_events() const;
  CudaGraphStatus cuda_graph() const;
  CostEstimate cost_estimate() const;
  PackedWeightsStatus packed_weights() const;
  /// What the providers in use compute with, by name: the WebGPU adapter, and the CPU's instruction set.
  std::map<std::string, std::string> hardware() const;

  /// Stops the recording that the `profiling` option began, writes it as a Chrome trace and returns its path.
  std::filesystem::path end_profiling() const;

 private:
  friend class PreparedRun;

  std::shared_ptr<detail::SessionState> state_;
};

/// Host buffers for repeated runs at fixed shapes, pinned for a GPU. Inputs start as zeros and keep their
/// values between runs. It keeps its session alive, and serves one thread at a time.
class PreparedRun {
 public:
  NamedValues& inputs() { return inputs_; }
  const NamedValues& inputs() const { return inputs_; }
  const NamedValues& outputs() const { return outputs_; }
  void run(const RunOptions& options = {}) { session_.run_into(inputs_, outputs_, options); }

 private:
  friend class Session;
  explicit PreparedRun(Session session);

  Session session_;
  NamedValues inputs_;
  NamedValues outputs_;
};

}  // namespace ferrule
