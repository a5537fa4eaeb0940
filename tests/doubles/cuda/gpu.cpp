// A GPU that is as strict as a real one may be. Work waits until a synchronization, with the arguments that
// it was queued with, and whatever CUDA forbids during a capture spoils that capture.
#include <algorithm>
#include <functional>
#include <optional>

#include "doubles/cuda/machine.hpp"
#include "doubles/cuda/plain.hpp"
#include "providers/cuda/provider.hpp"
#include "session/modules.hpp"

namespace ferrule::detail::cuda {
namespace {

using Work = std::vector<std::function<void()>>;

Machine& machine() { return Machine::get(); }
auto locked() { return std::unique_lock(machine().mutex); }

void require(bool condition, std::string_view what) {
  if (condition) return;
  ++machine().counts["violation"];
  fail(ErrorCode::Internal, "a GPU would not allow this: {}", what);
}

void require_device(std::initializer_list<const void*> addresses) {
  for (const void* address : addresses)
    require(address == nullptr || machine().is_device(address), "a kernel was given host memory");
}

struct HostTeam {
  Index lane = 0;
  Index lanes = 1;

  template <typename T, int kCount>
  T* shared() const {
    static std::array<T, kCount> memory;
    return memory.data();
  }
  void synchronize() const {}
  float reduce(float value, const auto& /*combine*/) const { return value; }
};

template <typename Args>
void check_launch(const Args& args) {
  const auto [items, lanes, teams] = args.grid;
  if (std::is_base_of_v<Rows, Args> || std::is_same_v<Args, TiledCopy>) {
    const bool is_whole =
        std::has_single_bit(static_cast<unsigned>(teams)) && teams <= 32 && lanes * teams % 32 == 0;
    require(is_whole && lanes * teams <= 1024, "a block is not up to 32 whole warps");
  }
  require_device({args.result});
  if constexpr (requires { args.source; }) require_device({args.source});
  if constexpr (requires { args.bias; }) require_device({args.bias});
  if constexpr (requires { args.weights; }) require_device({args.weights});
  if constexpr (requires { args.scale; }) require_device({args.scale});
  if constexpr (requires { args.fill; }) require_device({args.fill});
  if constexpr (requires { args.indices; }) require_device({args.indices});
  if constexpr (requires { args.operands; })
    std::ranges::for_each(args.operands, [](const void* operand) { require_device({operand}); });
}

class DoubleGpu final : public Gpu {
 public:
  void* allocate(std::size_t size) override {
    const auto lock = set_up();
    return machine().allocate(size);
  }
  void release(void* memory) noexcept override {
    const auto lock = set_up();
    drain();
    machine().release(memory);
  }
  void* allocate_pinned(std::size_t size) override {
    const auto lock = set_up();
    return machine().allocate_pinned(size);
  }
  void release_pinned(void* memory) noexcept override {
    const auto lock = set_up();
    drain();
    machine().release_pinned(memory);
  }

  std::unique_ptr<Routine> plan(const Product& problem, Choice choice) override {
    return plan_plainly(problem, choice);
  }
  std::unique_ptr<Routine> plan(const Convolution& problem, Choice choice) override {
    // Like cuDNN, it lacks some epilogues.
    return problem.groups > 1 && problem.epilogue != Epilogue{} ? nullptr : plan_plainly(problem, choice);
  }

  void copy(Direction direction, const void* from, void* to, std::size_t size) override {
    const auto lock = locked();
    require(machine().is_device(from, size) == (direction != Direction::ToDevice) &&
                machine().is_device(to, size) == (direction != Direction::ToHost),
            "a copy's direction or size does not fit its addresses");
    machine().happen(direction == Direction::ToDevice ? "upload"
                     : direction == Direction::ToHost ? "download"
                                                      : "device copy");
    if (direction == Direction::OnDevice || machine().is_pinned(direction == Direction::ToDevice ? from : to))
      return enqueue([=] { std::memcpy(to, from, size); });
    machine().happen("pageable copy");
    require(!captured_, "a copy of pageable memory was captured");
    if (direction == Direction::ToHost) return enqueue([=] { std::memcpy(to, from, size); });
    const auto* bytes = static_cast<const std::byte*>(from);
    enqueue(
        [to, staged = std::vector(bytes, bytes + size)] { std::memcpy(to, staged.data(), staged.size()); });
  }

  void launch(const Launch& kernel) override {
    const auto lock = locked();
    std::visit([](const auto& args) { check_launch(args); }, kernel);
    const auto run = [](const auto& args) {
      with_types(args, [&]<typename T, int V>() {
        // Backwards, so that nothing relies on an order.
        for (Index item = args.grid.items - 1; item >= 0; --item) compute<T, V>(args, item, HostTeam{});
      });
    };
    launch_work([=] { std::visit(run, kernel); });
  }
  void launch(const Attention& kernel) override {
    const auto lock = locked();
    require_device(
        {kernel.operands[0], kernel.operands[1], kernel.operands[2], kernel.operands[3], kernel.result});
    machine().happen("attention");
    launch_work([=] { compute_plainly(kernel); });
  }

  void await_default_stream() override {
    const auto lock = locked();
    require(!captured_, "the default stream was used in a capture");
    machine().happen("await");
  }

  void synchronize() override {
    const auto lock = locked();
    require(!captured_, "a capturing stream was waited for");
    drain();
    machine().happen("synchronize");
    if (const std::optional<std::string> fault = std::exchange(fault_, {})) require(false, *fault);
  }

  void begin_capture() override {
    const auto lock = set_up();
    captured_.emplace();
    is_spoilt_ = false;
    machine().capturing_threads.insert(std::this_thread::get_id());
  }
  std::unique_ptr<CapturedGraph> end_capture() override {
    const auto lock = locked();
    machine().capturing_threads.erase(std::this_thread::get_id());
    Work work = std::exchange(captured_, {}).value();
    if (is_spoilt_) fail(ErrorCode::ProviderFailure, "an earlier error has spoilt the capture");
    machine().happen("capture");
    return std::make_unique<Graph>(*this, std::move(work));
  }

 private:
  struct Graph final : CapturedGraph {
    Graph(DoubleGpu& owner, Work captured) : gpu(owner), work(std::move(captured)) {}
    void launch() const override {
      const auto lock = locked();
      if (!machine().capturing_threads.empty()) ++machine().counts["violation"];
      machine().happen("replay");
      for (const auto& item : work) gpu.enqueue(item);
    }

    DoubleGpu& gpu;
    Work work;
  };

  template <typename Problem>
  struct PlainRoutine final : Routine {
    PlainRoutine(DoubleGpu& owner, const Problem& planned) : gpu(owner), problem(planned) {}
    void launch(const Operands& operands) const override {
      const auto lock = locked();
      require_device({operands.x, operands.weights, operands.bias, operands.residual, operands.result});
      gpu.launch_work([planned = problem, operands] { compute_plainly(planned, operands); });
    }

    DoubleGpu& gpu;
    Problem problem;
  };

  template <typename Problem>
  std::unique_ptr<Routine> plan_plainly(const Problem& problem, Choice choice) {
    const auto lock = set_up();
    machine().happen(choice == Choice::Timed ? "timed plan" : "plan");
    return std::make_unique<PlainRoutine<Problem>>(*this, problem);
  }

  /// For the calls that no thread may make while any captures.
  static std::unique_lock<std::recursive_mutex> set_up() {
    auto lock = locked();
    if (!machine().capturing_threads.empty()) ++machine().counts["violation"];
    return lock;
  }

  void launch_work(std::function<void()> work) {
    const bool was_spoilt = std::exchange(is_spoilt_, true);
    machine().happen(captured_ ? "captured launch" : "launch");
    is_spoilt_ = was_spoilt;
    enqueue(std::move(work));
  }

  void enqueue(std::function<void()> work) { (captured_ ? *captured_ : queue_).push_back(std::move(work)); }

  void drain() noexcept {
    if (queue_.empty()) return;
    try {
      machine().execute([&] {
        for (const auto& work : std::exchange(queue_, {})) work();
      });
    } catch (const std::exception& error) {
      fault_ = error.what();
    }
  }

  Work queue_;
  std::optional<Work> captured_;
  bool is_spoilt_ = false;
  std::optional<std::string> fault_;
};

std::unique_ptr<Gpu> open_double(int device) {
  constexpr int kDevices = 2;
  const auto lock = locked();
  machine().happen("start");
  if (device >= kDevices)
    fail(ErrorCode::InvalidArgument, "cuda.device_id is {}, but the GPUs are numbered 0 to 1", device);
  return std::make_unique<DoubleGpu>();
}

/// So that preloading the library puts the command on the double.
[[gnu::constructor]] void install_on_load() { substitute_module("cuda", &kModule<open_double>); }

}  // namespace

extern "C" {

void cuda_double_install(bool is_installed) {
  substitute_module("cuda", is_installed ? &kModule<open_double> : nullptr);
}

/// Makes the nth occurrence of an event from now on fail; 0 makes none.
void cuda_double_fail_at(const char* event, std::int64_t occurrence) {
  const auto lock = locked();
  machine().fail_at(event, occurrence);
}

std::int64_t cuda_double_count(const char* event) {
  const auto lock = locked();
  return machine().counts[event];
}
}

}  // namespace ferrule::detail::cuda
