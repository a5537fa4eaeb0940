#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/extend/operator.hpp"

namespace ferrule {

/// Names a provider, in any case.
struct ProviderChoice {
  ProviderChoice(std::string provider) : name(std::move(provider)) {}
  ProviderChoice(const char* provider) : name(provider) {}

  std::string name;
};

/// Runs everything on one provider. It is an error if that cannot start or declines a node.
struct Require {
  explicit Require(ProviderChoice choice) : provider(std::move(choice)) {}

  ProviderChoice provider;
};

/// Gives each node to the first of these providers that accepts it. One that cannot start is left out, with
/// a warning and an entry in `Session::fallback_events`.
struct Auto {
  Auto(std::initializer_list<ProviderChoice> choices) : providers(choices) {}
  explicit Auto(std::vector<ProviderChoice> choices) : providers(std::move(choices)) {}

  std::vector<ProviderChoice> providers;
};

using ProviderSelection = std::variant<Require, Auto>;

/// The selection of a session whose options name none.
ProviderSelection default_providers();

struct CpuOptions {
  /// The widest instruction set that kernels may use: "best", "avx512", "avx2", "neon" or "portable".
  std::string max_isa = "best";
};

struct Options {
  ProviderSelection providers = default_providers();
  /// Threads inside an operator; 0 picks by the process's affinity and cgroup quota.
  std::int32_t intra_threads = 1;
  /// Fixes named dimensions of the inputs to positive sizes, which enables `Session::prepare`.
  std::map<std::string, std::int64_t> dimension_overrides{};
  /// False runs the graph as written.
  bool optimize = true;
  /// Records every run until `Session::end_profiling`, which writes a file whose path starts with this.
  std::optional<std::string> profiling{};
  /// Folders that external data may lie in, besides the model's own. A model given as bytes has no folder,
  /// and its external data is looked for in these, in order.
  std::vector<std::filesystem::path> external_data_folders{};
  CpuOptions cpu{};
  /// Your own operators, which run on the CPU. One with the name of a built-in operator takes its place.
  std::vector<CustomOperator> custom_operators{};

  /// `Require("cpu")`, with all else at its default.
  static Options cpu_only() { return {.providers = Require{"cpu"}}; }
};

/// Stops runs from another thread. Copies share their state, and once cancelled they stay so.
class Cancellation {
 public:
  void cancel() const { flag_->store(true, std::memory_order_relaxed); }
  bool is_cancelled() const { return flag_->load(std::memory_order_relaxed); }

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

/// One execution of one step.
struct StepEvent {
  /// An index into `Session::steps`.
  std::size_t step = 0;
  std::chrono::steady_clock::time_point start{};
  std::chrono::steady_clock::duration duration{};
  /// Twice the multiply-adds in the definition of its matrix products and convolutions.
  double flops = 0;
};

struct RunOptions {
  /// The outputs that `Session::run` returns, in this order; empty for all, in the model's order.
  std::vector<std::string> outputs{};
  /// This and the deadline are checked before every step.
  std::optional<Cancellation> cancellation{};
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  /// Called on the running thread after each step that computes something.
  std::function<void(const StepEvent&)> on_step{};
};

}  // namespace ferrule
