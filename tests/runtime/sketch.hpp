// Programs of made-up steps, for tests of the runtime that need no operator and no provider.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>

#include "ir/operator.hpp"
#include "runtime/executor.hpp"
#include "runtime/schedule.hpp"

namespace ferrule::detail {

/// Value 0 is the input, and step `i` makes value `i + 1`. All are vectors of uint32.
struct SketchStep {
  enum class Kind : std::uint8_t { Mix, InPlace, View, Dynamic, OnDevice };

  std::vector<std::size_t> inputs;
  Kind kind = Kind::Mix;
  /// The output is this many times as long as the program's input, unless it has its first input's shape.
  std::int64_t scale = 1;
  /// Called when the step begins.
  std::function<void(const KernelContext&)> hook{};
};
using Sketch = std::vector<SketchStep>;

/// Hashes its inputs by way of its scratch, so that memory which is shared wrongly changes the result.
class MixKernel final : public Kernel {
 public:
  MixKernel(SketchStep step, std::uint32_t seed) : step_(std::move(step)), seed_(seed) {}

  bool is_dynamic() const override { return step_.kind == SketchStep::Kind::Dynamic; }
  void prepare(KernelContext& context) const override {
    context.reserve_scratch<std::uint32_t>(context.output().element_count());
  }

  void run(const KernelContext& context) const override {
    if (step_.hook) step_.hook(context);
    if (is_dynamic()) context.allocate_output(0, DataType::UInt32, context.input(0).shape());
    auto* const output = context.output().data<std::uint32_t>();
    auto* const sums = is_dynamic() ? output : context.scratch<std::uint32_t>(0);
    const std::int64_t count = context.output().element_count();
    context.threads().for_each(2, [&](std::int64_t half, std::size_t /*thread*/) {
      std::fill(sums + count * half / 2, sums + count * (half + 1) / 2, seed_);
      for (const Value* input : context.input_values()) {
        const std::span<const std::uint32_t> values = input->tensor().values<std::uint32_t>();
        for (std::int64_t i = count * half / 2; i < count * (half + 1) / 2; ++i)
          sums[i] = sums[i] * 31 + values[i % values.size()];
      }
    });
    if (sums != output) std::copy_n(sums, count, output);
  }

 private:
  SketchStep step_;
  std::uint32_t seed_;
};

/// Host memory, and a queue that has done its work when a call returns.
class InstantDevice final : public Device {
 public:
  DeviceId id() const override { return {DeviceType::custom(1), 0}; }
  std::shared_ptr<std::byte> allocate(std::size_t size) override { return allocate_pinned(size); }
  void copy(CopyKind /*kind*/, const std::byte* from, std::byte* to, std::size_t size) override {
    std::memcpy(to, from, size);
  }
  void synchronize() override {}
};

inline const Operator* operator_of(SketchStep::Kind kind) {
  constexpr ShapeRule kSame = [](ShapeContext& context) { context.set_dims(context.dims(0)); };
  static constexpr Operator kScaled{.rule = [](ShapeContext& context) {
    context.set_dims(
        {context.dims(context.input_count() - 1)[0].value() * context.attributes().get_int("scale", 1)});
  }};
  static constexpr Operator kInPlace{.rule = kSame, .traits = kElementwise};
  static constexpr Operator kViewing{.rule = kSame, .traits = kView};
  return kind == SketchStep::Kind::InPlace ? &kInPlace
         : kind == SketchStep::Kind::View  ? &kViewing
                                           : &kScaled;
}

/// Its outputs are the values that no step reads. Step `i` belongs to provider `i`.
inline Program build_sketch(const Sketch& sketch) {
  Program program;
  program.graph = std::make_unique<Graph>();
  program.memories.push_back({std::make_shared<InstantDevice>(), 0});
  program.slots.push_back({.storage = Storage::Input, .root = 0, .constant = {}});
  program.inputs = {0};
  std::vector<bool> is_read(sketch.size() + 1);
  for (const SketchStep& drawn : sketch) {
    const auto id = static_cast<SlotId>(program.slots.size());
    Node* node = program.graph->add_node(
        {.op_type = "Mix", .attributes = {{"scale", drawn.scale}}, .name = fmt::format("step{}", id - 1)},
        {program.graph->add_edge()});
    node->op = operator_of(drawn.kind);
    node->provider = id - 1;
    Step& step = program.steps.emplace_back();
    step.node = node;
    step.kernel = std::make_unique<MixKernel>(drawn, id);
    step.memory = drawn.kind == SketchStep::Kind::OnDevice ? 1 : kHostMemory;
    step.inputs.assign(drawn.inputs.begin(), drawn.inputs.end());
    if (node->op->traits == 0) step.inputs.push_back(0);
    step.outputs = {id};
    step.report_index = id - 1;
    program.slots.push_back({.root = id, .constant = {}});
    for (const SlotId input : step.inputs) is_read[input] = true;
  }
  for (SlotId id = 1; id < is_read.size(); ++id) {
    if (is_read[id]) continue;
    program.slots[id].storage = Storage::Output;
    program.slots[id].index = program.outputs.size();
    program.outputs.push_back(id);
  }
  schedule(program);
  return program;
}

/// From near-chains to graphs that are wider than the cap on chains.
inline Sketch random_sketch(unsigned seed) {
  using enum SketchStep::Kind;
  std::mt19937 random(seed);
  const std::size_t reach = std::size_t{2} << (seed % 6);
  Sketch sketch(20 + random() % 80);
  for (std::size_t values = 1; SketchStep& step : sketch) {
    constexpr std::array kKinds = {Mix, Mix, Mix, InPlace, InPlace, InPlace, View, OnDevice};
    step.kind = random() % 50 == 0 ? Dynamic : kKinds[random() % kKinds.size()];
    step.scale = static_cast<std::int64_t>(1 + random() % 3);
    step.inputs.resize(step.kind == View ? 1 : 1 + random() % 3 / 2);
    for (std::size_t& input : step.inputs) input = values - 1 - random() % std::min(values, reach);
    ++values;
  }
  return sketch;
}

inline Value ramp(std::int64_t count) {
  Tensor tensor = Tensor::empty(DataType::UInt32, {count});
  for (std::uint32_t next = 0; std::uint32_t& value : tensor.values<std::uint32_t>()) value = ++next;
  return tensor;
}

}  // namespace ferrule::detail
