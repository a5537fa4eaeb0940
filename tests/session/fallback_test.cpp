#include <unistd.h>

#include <fstream>
#include <thread>

#include "errors.hpp"
#include "session/fake_accelerator.hpp"
#include "session/small_models.hpp"

namespace ferrule {
namespace {

namespace fs = std::filesystem;
using namespace onnx_bytes;
using namespace small_models;
using Failure = FakeAccelerator::Failure;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class FallbackTest : public WarningsTest {
 protected:
  FallbackTest() { fs::create_directory(folder); }
  ~FallbackTest() override { fs::remove_all(folder); }

  fs::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  /// One event and one warning, and all on the CPU.
  static void expect_moved(const Session& session, const std::string& cause) {
    ASSERT_THAT(providers_of(session.fallback_events()), ElementsAre("fake"));
    EXPECT_THAT(session.fallback_events()[0].error, HasSubstr(cause));
    EXPECT_THAT(warnings(), ElementsAre("ferrule: warning: " + session.fallback_events()[0].error));
    EXPECT_EQ(session.provider(), "cpu");
    EXPECT_THAT(providers_of(session.placement()), Each("cpu"));
    EXPECT_THAT(providers_of(session.steps()), Each("cpu"));
    EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  }

  Options with_other(FakeAccelerator& other, Auto selection) {
    Options options = fake.options(std::move(selection));
    options.registry.register_provider(other.entry());
    return options;
  }

  FakeAccelerator fake;
  Options preferred = fake.options(Auto{"fake", "cpu"});
  Options required = fake.options(Require{"fake"});
  const fs::path folder = fs::temp_directory_path() / ("ferrule_fallback_" + std::to_string(getpid()));
};

TEST_F(FallbackTest, AFailureInTheLoadMovesTheModelUnlessTheProviderIsRequired) {
  for (const auto& [failure, cause] : {std::pair(Failure::Start, "the fake provider cannot start"),
                                       {Failure::Build, "the fake provider cannot build the model: node"},
                                       {Failure::Upload, "cannot build the model: its upload failed"},
                                       {Failure::Allocation, "custom:7:0 cannot allocate 8 bytes"}}) {
    fake.failure = failure;
    expect_moved(load(negated_sum(), preferred), cause);
    const ErrorCode code =
        failure == Failure::Allocation ? ErrorCode::OutOfMemory : ErrorCode::ProviderFailure;
    EXPECT_THAT([&] { load(negated_sum(), required); }, fails_with(code));
    EXPECT_THAT(warnings(), IsEmpty());
  }
}

TEST_F(FallbackTest, AFailureInTheThirdRunMovesThatRunAndFreesTheDevice) {
  for (const Failure failure : {Failure::Launch, Failure::Queue}) {
    const Session session = load(negated_sum(), preferred);
    fake.launches = 0;
    fake.good_launches = 5;
    fake.failure = failure;
    for (int run = 0; run < 2; ++run) EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
    EXPECT_EQ(session.provider(), "fake");
    EXPECT_THAT(session.fallback_events(), IsEmpty());
    EXPECT_THAT(run_y(session, {3, 4}), ElementsAre(-13, -24));
    expect_moved(session, "the fake provider failed in a run");
    EXPECT_EQ(fake.launches, 6);
    EXPECT_EQ(fake.live_allocations, 0);
  }
}

TEST_F(FallbackTest, SoDoesOneInATransferOrAnAllocation) {
  for (const Failure failure : {Failure::Upload, Failure::Allocation}) {
    fake.failure = Failure::None;
    const Session session = load(negated_sum(), preferred);
    fake.failure = failure;
    EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
    expect_moved(session, "failed in a run");
  }
}

TEST_F(FallbackTest, ARequiredProviderFailsTheRunAndStays) {
  const Session session = load(negated_sum(), required);
  fake.failure = Failure::Queue;
  EXPECT_THAT([&] { run_y(session); }, fails_with(ErrorCode::ProviderFailure, "fake is out of order"));
  fake.failure = Failure::None;
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  EXPECT_EQ(session.provider(), "fake");
  EXPECT_THAT(session.fallback_events(), IsEmpty());
}

TEST_F(FallbackTest, ConcurrentCallersShareOneEventForEachFailure) {
  FakeAccelerator other("other", 8);
  const Session session = load(negated_sum(), with_other(other, Auto{"fake", "other", "cpu"}));
  fake.good_launches = other.good_launches = 101;
  fake.failure = Failure::Queue;
  other.failure = Failure::Launch;
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&, x = static_cast<float>(caller)] {
      for (int run = 0; run < 50; ++run) {
        EXPECT_EQ(run_y(session, {x, -x}), Floats({-10 - x, x - 20}));
        EXPECT_FALSE(session.steps().empty());
      }
    });
  }
  callers.clear();
  EXPECT_THAT(providers_of(session.fallback_events()), ElementsAre("fake", "other"));
  EXPECT_EQ(warnings().size(), 2);
  EXPECT_EQ(session.provider(), "cpu");
}

TEST_F(FallbackTest, PreparedBuffersSurvive) {
  const Session session = load(negated_sum(), preferred);
  PreparedRun fixed = session.prepare();
  const std::span<float> x = fixed.inputs()["x"].tensor().values<float>();
  const std::span<const float> y = fixed.outputs()["y"].tensor().values<float>();
  fixed.run();
  EXPECT_THAT(y, ElementsAre(-10, -20));
  x[1] = 5;
  fake.failure = Failure::Queue;
  fixed.run();
  EXPECT_THAT(y, ElementsAre(-10, -25));
  expect_moved(session, "out of order");
}

TEST_F(FallbackTest, ARunThatOverwritesItsInputsIsNotTriedAgain) {
  const Session session = load(negated_sum(), preferred);
  const NamedValues inputs = input_x();
  fake.failure = Failure::Launch;
  EXPECT_THAT([&] { session.run_into(inputs, {{"y", inputs["x"]}}); },
              fails_with(ErrorCode::ProviderFailure, "since its outputs overwrite its inputs"));
  expect_moved(session, "out of order");
}

TEST_F(FallbackTest, NorIsOneWithTensorsOnTheLostDevice) {
  const Session session = load(negated_sum(), preferred);
  const Value there = session.run(input_x(), {.output_device = fake.device})["y"];
  fake.failure = Failure::Launch;
  EXPECT_THAT([&] { session.run({{"x", there}}); },
              fails_with(ErrorCode::ProviderFailure, "no longer in use"));
  expect_moved(session, "out of order");
}

TEST_F(FallbackTest, TheCallersErrorsMoveNothing) {
  const Session session = load(negated_sum(), preferred);
  const Cancellation cancellation;
  const auto cancel = [&](const StepEvent& /*event*/) { cancellation.cancel(); };
  const auto raise = [](const StepEvent& /*event*/) {
    throw Error(ErrorCode::ProviderFailure, "of another session");
  };
  EXPECT_THAT([&] { run_y(session, {1, 2, 3}); }, fails_with(ErrorCode::InvalidArgument));
  EXPECT_THAT([&] { session.run(input_x(), {.cancellation = cancellation, .on_step = cancel}); },
              fails_with(ErrorCode::Cancelled));
  EXPECT_THAT([&] { session.run(input_x(), {.deadline = std::chrono::steady_clock::now()}); },
              fails_with(ErrorCode::DeadlineExceeded));
  EXPECT_THAT([&] { session.run(input_x(), {.on_step = raise}); },
              fails_with(ErrorCode::ProviderFailure, "another"));
  fake.failure = Failure::Launch;
  fake.failure_code = ErrorCode::InvalidArgument;
  EXPECT_THAT([&] { run_y(session); }, fails_with(ErrorCode::InvalidArgument, "out of order"));
  EXPECT_EQ(session.provider(), "fake");
  EXPECT_THAT(session.fallback_events(), IsEmpty());
}

TEST_F(FallbackTest, NorDoBadInputsThatProvidersTakeForTheirOwnFailure) {
  FakeAccelerator other("other", 8);
  const Session session =
      load(model(graph({"x"}, {"y"}, {node("Neg", {"x"}, {"a"}), node("Gather", {"a", "i"}, {"y"})}) +
                 input("i", DataType::Int64, {1})),
           with_other(other, Auto{"fake", "other", "cpu"}));
  NamedValues inputs = input_x();
  inputs.add("i", Tensor::from<std::int64_t>({9}, {1}));
  fake.failure = other.failure = Failure::Launch;
  EXPECT_THAT([&] { session.run(inputs); }, fails_with(ErrorCode::InvalidArgument, "(Gather)"));
  EXPECT_EQ(session.provider(), "fake");
  EXPECT_THAT(session.fallback_events(), IsEmpty());
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(FallbackTest, WhenAllFailTheErrorListsEveryCause) {
  FakeAccelerator other("other", 8);
  const Options options = with_other(other, Auto{"fake", "other"});
  const auto lists_both = AllOf(fails_with(ErrorCode::ProviderFailure, "fake is out of order"),
                                fails_with(ErrorCode::ProviderFailure, "other is out of order"));
  for (const Failure first : {Failure::Start, Failure::Build, Failure::Launch}) {
    for (const Failure second : {Failure::Start, Failure::Build, Failure::Launch}) {
      fake.failure = first;
      other.failure = second;
      EXPECT_THAT([&] { run_y(load(negated_sum(), options)); }, lists_both);
    }
  }
}

TEST_F(FallbackTest, SoItDoesWhenNoneOfTheRestAcceptsANode) {
  FakeAccelerator other("other", 8);
  other.operators = {"Add"};
  const Options options = with_other(other, Auto{"fake", "other"});
  const Session session = load(negated_sum(), options);
  fake.failure = Failure::Launch;
  EXPECT_THAT([&] { run_y(session); }, AllOf(fails_with(ErrorCode::ProviderFailure, "it has no Neg"),
                                             fails_with(ErrorCode::ProviderFailure, "fake is out of order")));
  fake.failure = Failure::Start;
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  EXPECT_THAT(session.fallback_events(), IsEmpty());
  EXPECT_THAT([&] { load(negated_sum(), options); },
              AllOf(fails_with(ErrorCode::Unsupported, "it has no Neg"),
                    fails_with(ErrorCode::Unsupported, "cannot start")));
}

TEST_F(FallbackTest, ManualGivesALostProvidersOperatorsToTheCpu) {
  preferred.placement = Manual{{{"Neg", "FAKE"}}};
  const Session session = load(negated_sum(), preferred);
  EXPECT_THAT(providers_of(session.placement()), ElementsAre("cpu", "fake"));
  fake.failure = Failure::Launch;
  run_y(session);
  expect_moved(session, "out of order");
}

TEST_F(FallbackTest, TheCallersBytesMayChangeBeforeIt) {
  std::string bytes = negated_sum();
  const Session session = load(bytes, preferred);
  std::ranges::fill(bytes, 'x');
  fake.failure = Failure::Launch;
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
}

TEST_F(FallbackTest, AFileIsFoundAgainFromAnotherWorkingDirectory) {
  write("model.onnx", negated_sum());
  const fs::path before = fs::current_path();
  fs::current_path(folder);
  const Session session("model.onnx", preferred);
  fs::current_path(before);
  fake.failure = Failure::Launch;
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
}

TEST_F(FallbackTest, AChangedFileIsNotReadAgain) {
  const std::string external_w = field(5, field(1, 2) + field(2, 1) + field(8, "w") + field(14, 1) +
                                              field(13, field(1, "location") + field(2, "w.bin")));
  const auto expect_refusal = [&](const std::function<void()>& change, const std::string& text) {
    write("w.bin", std::string(8, '\0'));
    const Session session(write("model.onnx", negated_sum(external_w)), preferred);
    change();
    fake.failure = Failure::Launch;
    EXPECT_THAT([&] { run_y(session); }, AllOf(fails_with(ErrorCode::ProviderFailure, text),
                                               fails_with(ErrorCode::ProviderFailure, "out of order")));
    fake.failure = Failure::None;
    EXPECT_THAT(run_y(session), ElementsAre(-1, -2));
  };
  expect_refusal([&] { write("model.onnx", negated_sum()); }, "model.onnx' has changed");
  expect_refusal([&] { fs::remove(folder / "model.onnx"); }, "model.onnx' has gone");
  expect_refusal([&] { fs::rename(write("new.bin", std::string(8, 'a')), folder / "w.bin"); },
                 "w.bin' has changed");
}

TEST_F(FallbackTest, WhatARebuildNeedsIsKeptOnlyWhileOneCanHappen) {
  // The options are kept and dropped together with the model's bytes.
  const auto witness = std::make_shared<int>();
  const auto load_watched = [&](Options options) {
    options.registry.register_provider(
        {.name = "witness", .start = [witness](const auto&) { return nullptr; }});
    return load(negated_sum(), options);
  };
  for (const Options& options : {required, Options::cpu_only(),
                                 Options{.providers = Auto{"cuda", "cpu"}, .cuda = {.device_id = -1}}}) {
    const Session session = load_watched(options);
    EXPECT_EQ(witness.use_count(), 1);
  }
  const Session session = load_watched(preferred);
  EXPECT_EQ(witness.use_count(), 2);
  fake.failure = Failure::Launch;
  run_y(session);
  EXPECT_EQ(witness.use_count(), 1);
}

TEST_F(FallbackTest, AProfileNamesTheStepsBeforeAndAfter) {
  preferred.profiling = folder / "profile";
  const Session session = load(negated_sum(), preferred);
  run_y(session);
  fake.failure = Failure::Upload;
  std::vector<std::string> retried;
  session.run(input_x(), {.on_step = [&](const StepEvent& event) {
                retried.push_back(session.steps().at(event.step).op_type);
              }});
  EXPECT_THAT(retried, ElementsAre("ElementwiseChain"));

  std::ifstream file(session.end_profiling());
  std::vector<std::string> events;
  for (std::string line; std::getline(file, line);) {
    if (line.find("\"op_type\"") != std::string::npos) events.push_back(line);
  }
  const auto is = [](const std::string& type, const std::string& device) {
    return AllOf(HasSubstr("\"op_type\":\"" + type), HasSubstr("\"device\":\"" + device));
  };
  EXPECT_THAT(events, ElementsAre(is("Transfer", "custom:7"), is("Add", "custom:7"), is("Neg", "custom:7"),
                                  is("Transfer", "custom:7"), is("ElementwiseChain", "cpu")));
}

}  // namespace
}  // namespace ferrule
