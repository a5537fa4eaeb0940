// The interface between the executor and the code that computes.
#pragma once

#include <any>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "base/weight_pool.hpp"
#include "ferrule/value.hpp"
#include "ir/graph.hpp"

namespace ferrule::detail {

/// What a factory sees. Shapes, on the node's edges, may be symbolic or unknown. The node outlives the
/// kernel.
class KernelSetup {
 public:
  KernelSetup(const Node& node, const WeightResolver& weights, WeightPool& pool, Threads threads = Threads())
      : node_(node), weights_(weights), pool_(pool), threads_(threads), taken_(node.inputs.size()) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  /// For packing weights.
  const Threads& threads() const { return threads_; }
  DataType dtype(std::size_t input) const { return node_.inputs[input]->type.dtype; }
  bool is_constant(std::size_t input) const {
    return node_.input(input) != nullptr && node_.input(input)->is_constant();
  }

  /// The elements of a constant input, for a kernel that packs them into a form of its own. The tensor is
  /// valid only in the factory, and in runs this input has a shape but no elements.
  Tensor take_constant(std::size_t input) {
    take_shape(input);
    return load(input);
  }
  /// The same for a kernel that reads the elements only inside `pack`, by `load` or `bytes`. Returns the
  /// shape.
  const Shape& take_shape(std::size_t input) {
    taken_[input] = true;
    return node_.inputs[input]->weight->shape;
  }
  Tensor load(std::size_t input) const { return weights_.load(*node_.inputs[input]->weight); }
  /// They need not be aligned.
  std::shared_ptr<const void> bytes(std::size_t input) const {
    return weights_.view(*node_.inputs[input]->weight);
  }
  bool is_taken(std::size_t input) const { return taken_[input]; }

  /// Host memory for packed weights, aligned to `kAlignment`, which `fill(T*)` writes. If they are mapped
  /// from a compiled model, it is not called, so it must have no other effect, and must write no addresses.
  template <typename T, typename Fill>
  std::shared_ptr<const T> pack(std::int64_t count, const Fill& fill) {
    return std::reinterpret_pointer_cast<const T>(
        pool_.pack(static_cast<std::size_t>(count) * sizeof(T),
                   [&](std::byte* block) { fill(reinterpret_cast<T*>(block)); }));
  }
  /// Something that only reading the weights tells, kept in the same way.
  bool find_out(FunctionRef<bool()> look) {
    return *pack<std::uint8_t>(1, [&](std::uint8_t* answer) { *answer = look() ? 1 : 0; }) != 0;
  }
  /// The same memory, uninitialized, for weights that are packed in every load.
  template <typename T>
  std::shared_ptr<T> allocate_weights(std::int64_t count) {
    return std::reinterpret_pointer_cast<T>(pool_.allocate(static_cast<std::size_t>(count) * sizeof(T)));
  }

 private:
  const Node& node_;
  const WeightResolver& weights_;
  WeightPool& pool_;
  Threads threads_;
  std::vector<bool> taken_;
};

/// What the steps of one executor share.
class StepHost {
 public:
  virtual ~StepHost() = default;

  /// Runs one of the current step's subgraphs. `outputs` receive values that keep their elements alive.
  virtual void run_subgraph(std::size_t index, std::span<const Value* const> inputs,
                            std::span<Value* const> outputs) = 0;

  Threads threads;
  std::byte* scratch = nullptr;
};

/// One step's values and plan, as one caller's executor holds them.
///
/// In `prepare`, inputs and outputs have their types and shapes, and only the inputs that the shape rule
/// reads by value have elements. In `run` all do. Elements are aligned for their type and no further, and
/// nothing may be read or written past their end. A step whose outputs are all empty is neither prepared nor
/// run, but its inputs can be empty when an output is not.
class KernelContext {
 public:
  KernelContext(const Node& node, std::span<const Value* const> inputs, std::span<Value* const> outputs,
                StepHost& host)
      : node_(&node), inputs_(inputs), outputs_(outputs), host_(&host) {}

  const Node& node() const { return *node_; }
  const Attributes& attributes() const { return node_->attributes; }
  const Threads& threads() const { return host_->threads; }

  std::size_t input_count() const { return inputs_.size(); }
  bool has_input(std::size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const Tensor& input(std::size_t index) const { return inputs_[index]->tensor(); }
  /// The elements of an optional input, or null.
  template <typename T>
  const T* optional_data(std::size_t index) const {
    return has_input(index) ? input(index).data<T>() : nullptr;
  }

  std::size_t output_count() const { return outputs_.size(); }
  bool has_output(std::size_t index) const { return index < outputs_.size() && outputs_[index] != nullptr; }
  Tensor& output(std::size_t index = 0) const { return outputs_[index]->tensor(); }

  /// For `prepare`: stores what `run` needs to know about these shapes.
  template <typename Plan>
  Plan& set_plan(Plan plan) {
    return plan_.emplace<Plan>(std::move(plan));
  }
  template <typename Plan>
  const Plan& plan() const {
    return *std::any_cast<Plan>(&plan_);
  }

  /// For `prepare`: adds `count` elements to the step's working memory, and returns their place in it.
  template <typename T>
  std::size_t reserve_scratch(std::int64_t count) {
    return reserve_scratch_bytes(count, sizeof(T));
  }
  /// For `run`: uninitialized memory, aligned to `kAlignment`.
  template <typename T>
  T* scratch(std::size_t place) const {
    return reinterpret_cast<T*>(host_->scratch + place);
  }

  // For dynamic kernels.
  std::span<const Value* const> input_values() const { return inputs_; }
  std::span<Value* const> output_values() const { return outputs_; }
  Tensor& allocate_output(std::size_t index, DataType type, const Shape& shape) const {
    return (*outputs_[index] = Tensor::empty(type, shape)).tensor();
  }
  StepHost& host() const { return *host_; }

  // For the executor.
  std::size_t scratch_size() const { return scratch_size_; }
  void clear_scratch() { scratch_size_ = 0; }

 private:
  std::size_t reserve_scratch_bytes(std::int64_t count, std::size_t element_size);

  const Node* node_;
  std::span<const Value* const> inputs_;
  std::span<Value* const> outputs_;
  StepHost* host_;
  std::any plan_;
  std::size_t scratch_size_ = 0;
};

/// Computes one node. It is made once, is const from then on, and serves every caller and shape.
///
/// Errors need not name the node; the executor adds that. Bad data, such as an index out of range, is an
/// `InvalidArgument` error.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// The implementation, for reports; empty if the operator has only one.
  virtual std::string name() const { return {}; }

  /// A dynamic kernel learns its outputs' shapes by running, and allocates them itself. It has no `prepare`
  /// and no scratch. Its shape rule checks the inputs before each run, unless it takes containers.
  virtual bool is_dynamic() const { return false; }

  /// Called when the shapes have changed, or the values that the shape rule reads. It may allocate.
  virtual void prepare(KernelContext& /*context*/) const {}

  /// Fills the outputs, with the same bits at any thread count. It does not allocate unless it is dynamic.
  virtual void run(const KernelContext& context) const = 0;
};

}  // namespace ferrule::detail
