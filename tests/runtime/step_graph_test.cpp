#include "runtime/step_graph.hpp"

#include <gtest/gtest.h>

#include "base/tensor_access.hpp"
#include "runtime/sketch.hpp"

namespace ferrule::detail {
namespace {

constexpr std::int64_t kCount = 16;
constexpr std::size_t kBytes = kCount * sizeof(std::uint32_t);

/// A sketch without dynamic steps, with its memory laid out for two threads or for one.
struct Planned {
  explicit Planned(const Sketch& sketch, bool is_parallel = true)
      : program(build_sketch(sketch)),
        graph(program, 2),
        frame(program, Threads(), {}),
        workspace(program, frame, is_parallel ? &graph : nullptr) {
    frame.value(0) = ramp(kCount);
    Reshaper(program, frame, workspace).reshape(0);
    workspace.bind(0);
  }

  std::vector<SlotId> arena_slots() const {
    std::vector<SlotId> slots;
    for (SlotId id = 0; id < program.slots.size(); ++id) {
      if (program.slots[id].storage == Storage::Arena) slots.push_back(id);
    }
    return slots;
  }

  std::size_t arena_size() {
    std::vector<const std::byte*> ends;
    for (const SlotId id : arena_slots()) {
      ends.push_back(frame.tensor(id).bytes());
      ends.push_back(ends.back() + frame.tensor(id).byte_size());
    }
    return static_cast<std::size_t>(std::ranges::max(ends) - std::ranges::min(ends));
  }

  /// `[a][b]`: whether there is a path from step a to step b.
  std::vector<std::vector<bool>> paths() const {
    const std::size_t count = program.steps.size();
    std::vector paths(count, std::vector<bool>(count));
    for (std::size_t from = count; from-- > 0;) {
      for (const std::size_t next : graph.successors(from)) {
        for (std::size_t to = 0; to < count; ++to)
          paths[from][to] = paths[from][to] || to == next || paths[next][to];
      }
    }
    return paths;
  }

  bool uses(std::size_t step, SlotId slot) const {
    return program.slots[slot].first_step == step ||
           std::ranges::count(program.steps[step].inputs, slot,
                              [&](SlotId id) { return program.slots[id].root; }) > 0;
  }

  Program program;
  StepGraph graph;
  Frame frame;
  Workspace workspace;
};

Sketch one_segment(unsigned seed) {
  Sketch sketch = random_sketch(seed);
  for (SketchStep& step : sketch) {
    if (step.kind == SketchStep::Kind::Dynamic) step.kind = SketchStep::Kind::Mix;
  }
  return sketch;
}

/// Returns the value at its end.
std::size_t add_chain(Sketch& sketch, std::size_t input, std::size_t length) {
  for (std::size_t i = 0; i < length; ++i) sketch.push_back({{i == 0 ? input : sketch.size()}});
  return sketch.size();
}

TEST(StepGraph, ValuesThatCanBeLiveAtOnceShareNoByte) {
  std::size_t reuses = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    Planned planned(one_segment(seed));
    const auto paths = planned.paths();
    const std::vector<SlotId> slots = planned.arena_slots();
    for (const SlotId late : slots) {
      const std::size_t writer = planned.program.slots[late].first_step;
      const bool is_elementwise = planned.program.steps[writer].node->op->has(kElementwise);
      for (const SlotId early : slots) {
        if (early >= late || !overlap(planned.frame.tensor(early), planned.frame.tensor(late))) continue;
        ++reuses;
        const bool is_in_place =
            is_elementwise && planned.frame.tensor(early).bytes() == planned.frame.tensor(late).bytes();
        for (std::size_t step = 0; step < paths.size(); ++step) {
          ASSERT_TRUE(!planned.uses(step, early) || paths[step][writer] || (step == writer && is_in_place))
              << "seed " << seed << ": step " << writer << " overwrites what step " << step << " uses";
        }
      }
    }
  }
  EXPECT_GT(reuses, 1000);
}

TEST(StepGraph, StepsThatShareScratchOrAValueOrADeviceAreOrdered) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Planned planned(one_segment(seed));
    const auto paths = planned.paths();
    const std::vector<Step>& steps = planned.program.steps;
    const auto scratch = [&](std::size_t step) { return planned.frame.context(step).scratch<std::byte>(0); };
    for (std::size_t late = 0; late < steps.size(); ++late) {
      for (std::size_t early = 0; early < late; ++early) {
        const bool must_wait = std::ranges::count(steps[late].inputs, steps[early].outputs[0]) > 0 ||
                               (scratch(early) != nullptr && scratch(early) == scratch(late)) ||
                               (steps[early].memory != kHostMemory && steps[late].memory != kHostMemory);
        ASSERT_TRUE(!must_wait || paths[early][late]) << "seed " << seed << ": " << early << " and " << late;
      }
    }
  }
}

TEST(StepGraph, AChainWithSkipsCostsWhatItDoesInOrder) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Sketch sketch = one_segment(seed);
    for (std::size_t step = 0; step < sketch.size(); ++step) sketch[step].inputs[0] = step;
    EXPECT_EQ(Planned(sketch).arena_size(), Planned(sketch, false).arena_size()) << "seed " << seed;
  }
}

TEST(StepGraph, MemoryGrowsWithWidthAndNotWithDepth) {
  Sketch sketch;
  for (int block = 0; block < 100; ++block) {
    const std::size_t input = sketch.size();
    sketch.push_back(
        {{add_chain(sketch, input, 50), add_chain(sketch, input, 50), add_chain(sketch, input, 50)}});
  }
  Planned planned(sketch);
  EXPECT_EQ(planned.graph.chain_count(0), 3);
  EXPECT_LE(planned.arena_size(), 7 * kBytes);
}

TEST(StepGraph, AVeryWideGraphGetsFewChains) {
  Sketch sketch;
  SketchStep join;
  for (int branch = 0; branch < 10000; ++branch) join.inputs.push_back(add_chain(sketch, 0, 3));
  sketch.push_back(join);
  Planned planned(sketch);
  EXPECT_EQ(planned.graph.chain_count(0), 16);
  EXPECT_LE(planned.arena_size(), (10000 + 2 * 16) * kBytes);
}

}  // namespace
}  // namespace ferrule::detail
