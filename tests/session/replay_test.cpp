// When a session replays its runs from a recording, as it does from a CUDA graph.
#include "errors.hpp"
#include "session/fake_accelerator.hpp"
#include "session/modules.hpp"
#include "session/small_models.hpp"
#include "session/user_provider.hpp"

namespace ferrule::detail {
namespace {

using namespace small_models;
using testing::ElementsAre;
using testing::HasSubstr;
using Queue = FakeAccelerator::Queue;

class RecordedQueue final : public Recording {
 public:
  RecordedQueue(Queue work, std::shared_ptr<Queue> queue)
      : work_(std::move(work)), queue_(std::move(queue)) {}
  void replay() const override { queue_->insert(queue_->end(), work_.begin(), work_.end()); }

 private:
  Queue work_;
  std::shared_ptr<Queue> queue_;
};

class RecordingDevice final : public Device {
 public:
  RecordingDevice(std::shared_ptr<Device> plain, std::shared_ptr<Queue> queue)
      : plain_(std::move(plain)), queue_(std::move(queue)) {}

  DeviceId id() const override { return plain_->id(); }
  std::shared_ptr<std::byte> allocate(std::size_t size) override { return plain_->allocate(size); }
  void copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) override {
    plain_->copy(kind, from, to, size);
  }
  void synchronize() override { plain_->synchronize(); }
  std::optional<std::string> why_no_recording() const override { return std::nullopt; }
  std::unique_ptr<Recording> record(FunctionRef<void()> enqueue) override {
    enqueue();
    return std::make_unique<RecordedQueue>(std::exchange(*queue_, {}), queue_);
  }

 private:
  std::shared_ptr<Device> plain_;
  std::shared_ptr<Queue> queue_;
};

class RecordingProvider final : public Provider {
 public:
  explicit RecordingProvider(FakeAccelerator& fake)
      : plain_(start_user_provider(fake.entry(), {})),
        device_(std::make_shared<RecordingDevice>(plain_->memory(), fake.queue)) {}

  std::string_view name() const override { return "cuda"; }
  std::string_view display_name() const override { return "CUDA"; }
  DeviceId device() const override { return device_->id(); }
  std::shared_ptr<Device> memory() const override { return device_; }
  Support supports(const Node& node) const override { return plain_->supports(node); }
  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const override {
    return plain_->create_kernel(setup);
  }

 private:
  std::shared_ptr<const Provider> plain_;
  std::shared_ptr<Device> device_;
};

class RecordedRunTest : public WarningsTest {
 protected:
  RecordedRunTest() {
    accelerator = &fake;
    substitute_module("cuda", &module);
  }
  ~RecordedRunTest() override { substitute_module("cuda", nullptr); }

  static inline FakeAccelerator* accelerator = nullptr;
  FakeAccelerator fake;
  const ProviderModule module{
      .start = [](const ProviderChoice&, const Options&) -> std::shared_ptr<const Provider> {
        return std::make_shared<RecordingProvider>(*accelerator);
      }};
  const Options required{.providers = Require{"cuda"}};
};

TEST_F(RecordedRunTest, LaterRunsLaunchNoKernel) {
  const Session session = load(negated_sum(), required);
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  fake.launches = 0;
  EXPECT_THAT(run_y(session, {3, 4}), ElementsAre(-13, -24));
  const Value there = session.run(input_x({5, 6}), {.output_device = fake.device})["y"];
  EXPECT_THAT(floats(session.run({{"x", there}})["y"]), ElementsAre(5, 6));
  EXPECT_EQ(fake.launches, 0);
  EXPECT_TRUE(session.cuda_graph().in_use);
}

TEST_F(RecordedRunTest, TheSessionSaysWhyItDoesNotReplay) {
  using namespace onnx_bytes;
  const auto reason = [](const std::string& bytes, const Options& options) {
    const CudaGraphStatus status = load(bytes, options).cuda_graph();
    EXPECT_EQ(status.in_use, status.reason.empty());
    return status.reason;
  };
  const std::string open =
      model(graph({}, {"y"}, {node("Neg", {"x"}, {"y"})}) + input("x", DataType::Float32, {-1}));
  EXPECT_THAT(reason(negated_sum(), Options::cpu_only()), HasSubstr("no step keeps its values on a device"));
  EXPECT_THAT(reason(negated_sum(), {.providers = Auto{"cuda", "cpu"}}), HasSubstr("not required"));
  EXPECT_THAT(reason(negated_sum(), {.providers = Require{"cuda"}, .parallel_execution = true}),
              HasSubstr("parallel"));
  EXPECT_THAT(reason(open, required), HasSubstr("'x' is float32[n]"));
  EXPECT_EQ(reason(open, {.providers = Require{"cuda"}, .dimension_overrides = {{"n", 2}}}), "");
}

TEST_F(RecordedRunTest, AFailedCaptureCostsOnlyTheReplay) {
  const Session session = load(negated_sum(), required);
  fake.good_launches = 2;
  fake.failure = FakeAccelerator::Failure::Launch;
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  fake.failure = FakeAccelerator::Failure::None;
  EXPECT_THAT(run_y(session, {3, 4}), ElementsAre(-13, -24));
  EXPECT_THAT(session.cuda_graph().reason, HasSubstr("the capture failed"));
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("without a CUDA graph")));
}

}  // namespace
}  // namespace ferrule::detail
