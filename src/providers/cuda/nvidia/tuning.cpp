// A candidate is timed as a model would run it: from a graph, so that the host's part does not count, with
// its input in the cache and its weights not.
#include "providers/cuda/nvidia/tuning.hpp"

#include <algorithm>
#include <cmath>

#include "ferrule/error.hpp"

namespace ferrule::detail::cuda {
namespace {

constexpr std::size_t kLaunches = 8;
constexpr int kRounds = 3;
// Past this, the weights do not stay in any cache, and one copy serves all launches.
constexpr std::size_t kLargeWeights = std::size_t{32} << 20U;
// Every byte the same makes small positive numbers in both types. Zeros would run faster than real data.
constexpr int kFiller = 0x21;
// A later candidate must win by more than the noise, so that the choice seldom differs between sessions.
constexpr float kMargin = 0.98F;

std::size_t aligned(std::size_t size) { return (size + 255) / 256 * 256; }

class Bench {
 public:
  Bench(const Footprint& footprint, const Stream& stream)
      : stream_(stream),
        x_(aligned(footprint.x)),
        result_(aligned(footprint.result)),
        weights_stride_(footprint.weights > kLargeWeights ? 0 : aligned(footprint.weights)) {
    int cache = 0;
    check(cudaDeviceGetAttribute(&cache, cudaDevAttrL2CacheSize, stream.device()), "cudaDeviceGetAttribute");
    flush_ = 2 * static_cast<std::size_t>(cache);
    const std::size_t size = flush_ + x_ + 2 * result_ + kLaunches * weights_stride_ + footprint.weights;
    memory_ = allocate_memory(size);
    fill(size);
  }

  float time(const Routine& routine) const {
    routine.launch(operands(0));
    const GraphExecutable graph = capture(routine);
    float best = INFINITY;
    for (int round = 0; round < kRounds; ++round) {
      fill(flush_ + x_);
      check(cudaEventRecord(start_.get(), stream_.get()), "cudaEventRecord");
      check(cudaGraphLaunch(graph.get(), stream_.get()), "cudaGraphLaunch");
      check(cudaEventRecord(end_.get(), stream_.get()), "cudaEventRecord");
      check(cudaEventSynchronize(end_.get()), "cudaEventSynchronize");
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "cudaEventElapsedTime");
      best = std::min(best, milliseconds);
    }
    return best;
  }

 private:
  void fill(std::size_t size) const {
    check(cudaMemsetAsync(memory_.get(), kFiller, size, stream_.get()), "cudaMemsetAsync");
  }

  Operands operands(std::size_t launch) const {
    std::byte* x = static_cast<std::byte*>(memory_.get()) + flush_;
    std::byte* addends = x + x_;
    std::byte* result = addends + result_;
    return {x, result + result_ + launch * weights_stride_, addends, addends, result};
  }

  GraphExecutable capture(const Routine& routine) const {
    stream_.begin_capture();
    try {
      for (std::size_t launch = 0; launch < kLaunches; ++launch) routine.launch(operands(launch));
    } catch (...) {
      stream_.end_capture();
      throw;
    }
    return stream_.end_capture();
  }

  const Stream& stream_;
  std::size_t x_;
  std::size_t result_;
  std::size_t weights_stride_;
  std::size_t flush_ = 0;
  DeviceMemory memory_;
  Event start_ = create_event(cudaEventDefault);
  Event end_ = create_event(cudaEventDefault);
};

/// A candidate that the library offers and then refuses to launch is out of the race.
float time_or_never(const Bench& bench, const Routine& routine, const Stream& stream) {
  try {
    return bench.time(routine);
  } catch (const Error&) {
    check(cudaStreamSynchronize(stream.get()), "timing a library's kernel");
    return INFINITY;
  }
}

}  // namespace

std::unique_ptr<Routine> fastest(std::vector<std::unique_ptr<Routine>> candidates, const Footprint& footprint,
                                 const Stream& stream) {
  if (candidates.size() < 2) return candidates.empty() ? nullptr : std::move(candidates.front());
  std::size_t best = 0;
  try {
    const Bench bench(footprint, stream);
    float best_time = INFINITY;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      const float time = time_or_never(bench, *candidates[i], stream);
      if (time < kMargin * best_time) std::tie(best, best_time) = std::pair(i, time);
    }
    if (std::isinf(best_time)) return nullptr;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
  }
  return std::move(candidates[best]);
}

}  // namespace ferrule::detail::cuda
