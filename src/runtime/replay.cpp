#include "runtime/replay.hpp"

#include <algorithm>

#include "ops/transfer.hpp"

namespace ferrule::detail {

std::optional<std::string> why_no_replay(const Program& program) {
  if (program.memories.size() == 1)
    return "no step keeps its values on a device; the CPU and regions, such as TensorRT's, keep theirs on "
           "the host";
  if (program.memories.size() > 2) return "the steps run on more than one device";
  if (auto reason = program.memories.back().device->why_no_recording()) return reason;
  if (!program.is_static()) return "the program has several segments, since some of its sizes depend on data";
  for (const Step& step : program.steps) {
    if (step.kind != StepKind::Compute || is_input_transfer(*step.node) || is_output_transfer(*step.node))
      continue;
    if (step.memory == kHostMemory || is_transfer(*step.node))
      return fmt::format("{} needs the host in every run", describe(*step.node));
    // A recording would repeat the numbers of its first run.
    if (step.node->op->has(kRandom)) return fmt::format("{} is random", describe(*step.node));
  }
  return std::nullopt;
}

void Replayer::run(Steps steps, FunctionRef<void(Steps)> enqueue) {
  if (has_failed_) return enqueue(steps);
  const auto node = [&](std::size_t index) -> const Node& { return *program_.steps[index].node; };
  const auto first = std::ranges::find_if_not(steps, is_input_transfer, node);
  const auto last =
      std::ranges::find_if_not(steps.rbegin(), std::reverse_iterator(first), is_output_transfer, node).base();
  const Memory& memory = program_.memories.back();
  if (recording_) {
    enqueue({steps.begin(), first});
    memory.with_device([&](Device& /*device*/) { recording_->replay(); });
    return enqueue({last, steps.end()});
  }
  enqueue(steps);
  memory.with_device([](Device& device) { device.synchronize(); });
  try {
    recording_ = memory.device->record([&] { enqueue({first, last}); });
  } catch (const Error& error) {
    if (is_stop(error)) throw;
    has_failed_ = true;
    on_failure_(error.what());
  }
}

}  // namespace ferrule::detail
