// Each rate is what a longer chain of one operator adds to the time of a run, so that the costs of the call
// and of the transfers cancel. What is left of a short chain's time is that of its transfers.
#include "session/rates.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "ferrule/report.hpp"
#include "providers/cpu/provider.hpp"
#include "session/builtin_providers.hpp"
#include "session/runner.hpp"
#include "session/selection.hpp"

namespace ferrule {
namespace detail {
namespace {

using Clock = std::chrono::steady_clock;

// A step must take this long for its time to stand out from a launch and from the clock's noise.
constexpr double kLongEnoughSeconds = 1e-3;
constexpr std::int64_t kSmallestSide = 128;
constexpr std::int64_t kLargestSide = 2048;
// 4 MiB, which is more than a core's own caches hold.
constexpr std::int64_t kStreamedSide = 1024;

Tensor square(std::int64_t side) {
  Tensor tensor = Tensor::empty(DataType::Float32, {side, side});
  std::ranges::fill(tensor.values<float>(), 1 / static_cast<float>(side));
  return tensor;
}

/// `length` nodes, each of the result before it and of a constant. All are square matrices.
Model chain(std::string_view op_type, std::int64_t side, int length) {
  Model model{.info = {}, .graph = std::make_unique<Graph>(), .weights = std::make_unique<WeightResolver>()};
  const ValueType type{.dtype = DataType::Float32, .shape = std::vector<Dimension>(2, {.size = side})};
  model.info.inputs = {{type, "x"}};
  model.info.outputs = {{type, "y"}};
  Graph& graph = *model.graph;
  Edge* value = graph.add_edge("x");
  graph.add_input(value);
  Edge* constant = graph.add_constant(Weight::of(square(side)), "w");
  for (int i = 0; i < length; ++i) {
    const std::string name = fmt::format("probe_{}", i);
    Edge* result = graph.add_edge(name);
    graph.add_node({.op_type = std::string(op_type), .inputs = {value, constant}, .opset = 14, .name = name},
                   {result});
    value = result;
  }
  graph.add_output(value);
  return model;
}

class Probe {
 public:
  Probe(std::shared_ptr<const Provider> provider, Threads threads) : threads_(threads) {
    providers_.register_provider(std::move(provider));
    providers_.set_host(cpu::make_provider({}));
  }

  Rates measure() const {
    const Times tiny = times("Add", 2, 33);
    const Times streamed = times("Add", kStreamedSide, 5);
    std::int64_t side = kSmallestSide;
    Times product = times("MatMul", side, 3);
    while (product.step < kLongEnoughSeconds && side < kLargestSide) product = times("MatMul", side *= 2, 3);

    constexpr double kBytes = kStreamedSide * kStreamedSide * sizeof(float);
    Rates rates{.flops_per_second = 2 * static_cast<double>(side * side * side) / product.step,
                .bytes_per_second = 3 * kBytes / streamed.step,
                .launch_seconds = tiny.step};
    const Provider& provider = providers_.get(providers_.priority().front());
    if (provider.name() == "cpu") return rates;
    rates.transfer_seconds = tiny.rest / 2;
    if (streamed.rest > tiny.rest) rates.transfer_bytes_per_second = 2 * kBytes / (streamed.rest - tiny.rest);
    return rates;
  }

 private:
  struct Times {
    double step;
    /// Of a run, apart from its steps.
    double rest;
  };

  Times times(std::string_view op_type, std::int64_t side, int length) const {
    const double one = best_seconds(chain(op_type, side, 1), side);
    const double many = best_seconds(chain(op_type, side, length), side);
    // A provider that fuses the chain may be no slower with it, and only the whole time is then known.
    const double step = many > one ? (many - one) / (length - 1) : many / length;
    return {step, std::max(one - step, 0.0)};
  }

  /// The first run compiles and allocates. Short runs are repeated more often.
  double best_seconds(Model model, std::int64_t side) const {
    constexpr int kLeastRuns = 3;
    constexpr auto kPatience = std::chrono::milliseconds(5);
    // Under `Auto`, no CUDA graph hides the launches.
    Runner runner(model, {.providers = Auto{"cpu"}, .optimize = false}, providers_, threads_);
    const Value input = square(side);
    const Value output = square(side);
    Clock::duration best = Clock::duration::max();
    runner.call({}, [&](Caller& caller) {
      const auto run = [&] {
        const Clock::time_point start = Clock::now();
        caller.executor.run_into(std::array{&input}, std::array{&output}, [](std::size_t, const Value&) {},
                                 {});
        return std::max(Clock::now() - start, Clock::duration(1));
      };
      run();
      const Clock::time_point end = Clock::now() + kPatience;
      for (int runs = 0; runs < kLeastRuns || Clock::now() < end; ++runs) best = std::min(best, run());
    });
    return std::chrono::duration<double>(best).count();
  }

  ProviderSet providers_;
  Threads threads_;
};

/// All that a built-in provider's speed depends on.
std::string identity_of(const Provider& provider, const Options& options, Threads threads) {
  std::string key =
      fmt::format("{} {} {} {}", provider.name(), provider.device(), provider.hardware(), threads.count());
  if (provider.name() == "cpu") return key + options.cpu.precision;
  key += fmt::format(" {} {} {}", options.cuda.tf32, options.tensorrt.tf32, options.tensorrt.fp16);
  for (const auto& [name, settings] : options.provider_options) {
    for (const auto& [setting, value] : settings) key += fmt::format(" {}.{}={}", name, setting, value);
  }
  return key;
}

}  // namespace

Rates rates_of(const std::shared_ptr<const Provider>& provider, const Options& options) {
  const Threads threads(resolve_threads("intra_threads", options.intra_threads));
  if (find_builtin_provider(provider->name()) == nullptr) return Probe(provider, threads).measure();
  // Held while measuring, since two measurements would slow each other.
  static std::mutex mutex;
  static std::map<std::string, Rates> known;
  const std::lock_guard lock(mutex);
  const std::string key = identity_of(*provider, options, threads);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  return known.emplace(key, Probe(provider, threads).measure()).first->second;
}

}  // namespace detail

Rates measure_rates(const ProviderChoice& provider, const Options& options) {
  Options alone = options;
  alone.providers = Require(provider);
  alone.placement = ByPriority{};
  const detail::ProviderSet started = detail::start_providers(alone).providers;
  try {
    return detail::rates_of(started.share(started.priority().front()), alone);
  } catch (const Error& error) {
    detail::fail(error.code(), "the rates of {} cannot be measured: {}", detail::quote(provider.name),
                 error.what());
  }
}

}  // namespace ferrule
