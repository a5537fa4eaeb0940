#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace ferrule::detail {

/// One caller's values of a program's slots, and what each step's kernel sees of them.
class Frame {
 public:
  /// Runs the subgraph of this index in this step.
  using SubgraphRunner = std::function<void(std::size_t step, std::size_t index,
                                            std::span<const Value* const>, std::span<Value* const>)>;

  Frame(const Program& program, Threads threads, SubgraphRunner run_subgraph);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  Value& value(SlotId slot) { return values_[slot]; }
  Tensor& tensor(SlotId slot) { return values_[slot].tensor(); }
  KernelContext& context(std::size_t step) { return contexts_[step]; }

  /// Throws the error again, with the step's node and the types of its inputs.
  [[noreturn]] void throw_in_step(std::size_t step, const Error& error) const;

 private:
  /// Each step has its own, so that steps share nothing that changes in a run.
  struct Host final : StepHost {
    void run_subgraph(std::size_t index, std::span<const Value* const> inputs,
                      std::span<Value* const> outputs) override;

    const Frame* frame = nullptr;
  };

  const Program& program_;
  SubgraphRunner run_subgraph_;
  std::vector<Value> values_;
  /// The arguments of all steps, which their contexts view.
  std::vector<Value*> arguments_;
  std::vector<Host> hosts_;
  std::vector<KernelContext> contexts_;
};

inline bool has_type(const Tensor& tensor, DataType type, const Shape& shape) {
  return tensor.dtype() == type && tensor.shape() == shape;
}

}  // namespace ferrule::detail
