// A graph compiled for running: steps that read and write numbered slots, cut into segments. It is immutable
// and shared by all callers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ferrule/report.hpp"
#include "runtime/memory.hpp"
#include "runtime/provider_set.hpp"

namespace ferrule::detail {

using SlotId = std::uint32_t;
inline constexpr SlotId kNoSlot = std::numeric_limits<SlotId>::max();

/// A position in `Program::memories`.
using MemoryId = std::uint32_t;
inline constexpr MemoryId kHostMemory = 0;

/// Where a slot's elements are.
enum class Storage : std::uint8_t {
  Input,     ///< With the caller.
  Constant,  ///< In the program.
  Output,    ///< In the caller's buffer, or in a tensor made for the caller.
  Arena,     ///< At a planned offset; it does not outlive its segment.
  Carried,   ///< In one of the buffers that carry values between segments, so that the arena is free to move.
  Owned,     ///< In a tensor that the executor keeps: results of shape steps, and strings.
  Dynamic,   ///< In a value that its kernel allocated.
  View,      ///< Those of its root.
};

struct Slot {
  Storage storage = Storage::Arena;
  MemoryId memory = kHostMemory;
  /// For an input or output that only a transfer touches, the other memory in which the caller may hold it.
  MemoryId caller_memory = kHostMemory;
  /// The slot that holds the elements: itself, unless it is a view.
  SlotId root = kNoSlot;
  /// The step that writes it, and the last one that reads it or a view of it.
  std::size_t first_step = 0;
  std::size_t last_step = 0;
  /// Which output it is, or which buffer carries it.
  std::size_t index = 0;
  /// A constant, or an input's default. It has no elements if every reader has packed its own.
  std::optional<Tensor> constant;
};

enum class StepKind : std::uint8_t {
  Compute,
  View,   ///< Passes a pointer on.
  Shape,  ///< Follows from constants and shapes, and runs while its segment is reshaped.
  Dynamic,
};

struct Program;

/// A compiled subgraph, or the error to raise if it ever runs.
struct NestedProgram {
  std::unique_ptr<const Program> program;
  std::optional<Error> fault;
};

struct Step {
  const Node* node = nullptr;
  std::unique_ptr<const Kernel> kernel;
  StepKind kind = StepKind::Compute;
  /// That of its provider, which holds its scratch.
  MemoryId memory = kHostMemory;
  /// One of a row of downloads, after the last of which the host must wait for the device.
  bool is_awaited = false;
  /// `kNoSlot` where omitted.
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  /// Slots that die here, and whose memory the output takes if it has the same size.
  std::vector<SlotId> in_place;
  /// In the order of `Node::subgraphs`.
  std::vector<NestedProgram> nested;
  /// Its place in the session's list of steps.
  std::size_t report_index = 0;
};

/// Steps whose shapes can all be computed before the first of them runs.
struct Segment {
  std::size_t begin = 0;
  std::size_t end = 0;
  /// The slots from before the segment on whose shapes, or elements, its shapes depend.
  std::vector<SlotId> watched_shapes;
  std::vector<SlotId> watched_values;
  /// The `Output` slots that it writes, and the `Dynamic` slots that die in it.
  std::vector<SlotId> outputs;
  std::vector<SlotId> released;
};

struct Program {
  /// Holds the nodes, and no weights.
  std::unique_ptr<Graph> graph;
  /// The host's, and then those of the devices that it or a nested program uses.
  std::vector<Memory> memories = std::vector<Memory>(1);
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Segment> segments;
  std::vector<SlotId> inputs;
  /// Each is `Output` or `Dynamic`, and they all differ.
  std::vector<SlotId> outputs;
  /// The memory of each buffer that carries values between segments.
  std::vector<MemoryId> carry_buffers;

  /// Whether every output's shape is known before any step runs.
  bool is_static() const {
    return segments.size() <= 1 && (steps.empty() || steps.back().kind != StepKind::Dynamic);
  }
};

/// Makes the transfers and kernels of a graph that is inferred and placed, and adds its steps to `report`.
/// `placement` is corrected where a provider has passed nodes on to another.
/// The program does not depend on `weights` or on what it resolves. A node's fault is raised here, unless it
/// is in a subgraph.
std::unique_ptr<const Program> build_program(std::unique_ptr<Graph> graph, const ProviderSet& providers,
                                             const WeightResolver& weights, std::vector<StepInfo>& report,
                                             std::span<NodePlacement> placement = {},
                                             Threads threads = Threads(), WeightPool* pool = nullptr);

}  // namespace ferrule::detail
