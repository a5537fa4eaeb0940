#include "providers/cuda/device.hpp"

#include <algorithm>
#include <mutex>

#include "base/fail.hpp"
#include "runtime/gpu/plan.hpp"

namespace ferrule::detail::cuda {
namespace {

template <typename Body>
auto exclusively(const Body& body) {
  const std::lock_guard lock(capture_mutex());
  return body();
}

/// The object is torn down under the lock, and before `owner`.
template <typename T>
std::shared_ptr<T> guarded(std::unique_ptr<T> object, std::shared_ptr<Gpu> owner = nullptr) {
  if (!object) return nullptr;
  return {object.release(),
          [owner = std::move(owner)](T* released) { exclusively([&] { delete released; }); }};
}

class GraphRecording final : public Recording {
 public:
  explicit GraphRecording(std::shared_ptr<const CapturedGraph> graph) : graph_(std::move(graph)) {}

  void replay() const override {
    const std::shared_lock lock(capture_mutex());
    graph_->launch();
  }

 private:
  std::shared_ptr<const CapturedGraph> graph_;
};

}  // namespace

CudaDevice::CudaDevice(OpenGpu open, const CudaOptions& options) : options_(options) {
  if (options.device_id < 0)
    fail(ErrorCode::InvalidArgument, "cuda.device_id is {}, but GPUs are numbered from 0", options.device_id);
  gpu_ = guarded(exclusively([&] { return open(options.device_id); }));
  fault_ = CudaDevice::allocate_pinned(sizeof(Fault));
  *fault() = Fault::None;
}

std::shared_ptr<std::byte> CudaDevice::allocate(std::size_t size) {
  return {static_cast<std::byte*>(exclusively([&] { return gpu_->allocate(size); })),
          [gpu = gpu_](std::byte* memory) { exclusively([&] { gpu->release(memory); }); }};
}

std::shared_ptr<std::byte> CudaDevice::allocate_pinned(std::size_t size) {
  return {static_cast<std::byte*>(exclusively([&] { return gpu_->allocate_pinned(size); })),
          [gpu = gpu_](std::byte* memory) { exclusively([&] { gpu->release_pinned(memory); }); }};
}

void CudaDevice::copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) {
  const Direction direction = kind == CopyKind::Upload     ? Direction::ToDevice
                              : kind == CopyKind::Download ? Direction::ToHost
                                                           : Direction::OnDevice;
  gpu_->copy(direction, from, to, size);
}

void CudaDevice::synchronize() {
  gpu_->synchronize();
  if (std::exchange(*fault(), Fault::None) == Fault::IndexOutOfRange) gpu::fail_for_index(id());
}

std::optional<std::string> CudaDevice::why_no_recording() const {
  if (!options_.cuda_graph) return "cuda.cuda_graph is off";
  return std::nullopt;
}

std::unique_ptr<Recording> CudaDevice::record(FunctionRef<void()> enqueue) {
  std::unique_ptr<CapturedGraph> graph = exclusively([&] {
    gpu_->begin_capture();
    try {
      enqueue();
    } catch (...) {
      try {
        gpu_->end_capture();
      } catch (const Error&) {
        // It only repeats that the capture was spoilt, and the first error says why.
      }
      throw;
    }
    return gpu_->end_capture();
  });
  return std::make_unique<GraphRecording>(guarded(std::move(graph), gpu_));
}

std::shared_ptr<const Routine> CudaDevice::plan(const Problem& problem, Choice choice) {
  std::erase_if(routines_, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [known, routine] : routines_) {
    if (known == problem) return routine.lock();
  }
  const auto plan_it = [&](const auto& typed) {
    return exclusively([&] { return gpu_->plan(typed, choice); });
  };
  std::shared_ptr<const Routine> routine = guarded(std::visit(plan_it, problem), gpu_);
  routines_.emplace_back(problem, routine);
  return routine;
}

}  // namespace ferrule::detail::cuda
