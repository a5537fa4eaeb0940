#include "runtime/loops.hpp"

#include <algorithm>
#include <limits>

#include "base/slices.hpp"
#include "ir/shape_context.hpp"
#include "ops/control_flow.hpp"
#include "runtime/sequence.hpp"

namespace ferrule::detail {
namespace {

/// The arguments and results of a node's body.
class Body {
 public:
  Body(const KernelContext& context, std::size_t input_count, std::size_t output_count)
      : inputs(input_count), outputs(output_count), host_(context.host()) {
    for (const Value& input : inputs) input_pointers_.push_back(&input);
    for (const Value* capture : context.input_values().last(context.node().captures))
      input_pointers_.push_back(capture);
    for (Value& output : outputs) output_pointers_.push_back(&output);
  }
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  void run() { host_.run_subgraph(0, input_pointers_, output_pointers_); }

  std::vector<Value> inputs;
  std::vector<Value> outputs;

 private:
  StepHost& host_;
  std::vector<const Value*> input_pointers_;
  std::vector<Value*> output_pointers_;
};

/// What a stacked output is after no iteration: every size that is not fixed is 0.
Tensor stack_of_nothing(const TypeInfo& type) {
  Shape shape;
  for (const Dim dim : type.dims.value_or(Dims{0})) shape.push_back(dim.is_constant() ? dim.value() : 0);
  return Tensor::zeros(type.dtype, shape);
}

template <typename T>
T one_element(const Tensor& tensor, std::string_view name) {
  if (tensor.element_count() != 1)
    fail(ErrorCode::InvalidArgument, "the {} is {}, but must have one element", name, tensor);
  return *tensor.data<T>();
}

/// A carried optional may come back as its content, and leave the loop so.
Value as_kind(Value value, ValueKind kind) {
  if (value.kind() == kind) return value;
  if (kind == ValueKind::Optional) return Value::optional(std::move(value));
  if (value.items().empty())
    fail(ErrorCode::InvalidArgument, "a carried optional is still empty after the loop");
  return value.items().front();
}

class LoopKernel final : public Kernel {
 public:
  explicit LoopKernel(const Node& node) : carried_(loop_carried_count(node)) {
    const Graph& body = *node.subgraph("body");
    for (const std::size_t i : {0, 1}) control_shapes_[i] = body.inputs()[i]->type.static_shape().value();
    output_count_ = body.outputs().size();
  }

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    const auto is_given = [&](std::size_t i) {
      return i + context.node().captures < context.input_count() && context.has_input(i);
    };
    const std::int64_t trips = is_given(0) ? one_element<std::int64_t>(context.input(0), "trip count")
                                           : std::numeric_limits<std::int64_t>::max();
    std::int64_t iteration = 0;
    bool condition = !is_given(1) || one_element<bool>(context.input(1), "condition");
    Body body(context, kLoopControls + carried_, output_count_);
    body.inputs[0] = Tensor::view(&iteration, control_shapes_[0]);
    body.inputs[1] = Tensor::view(&condition, control_shapes_[1]);
    const auto state = std::span(body.inputs).subspan(kLoopControls);
    for (std::size_t i = 0; i < carried_; ++i) state[i] = *context.input_values()[kLoopControls + i];

    std::vector<std::vector<Value>> stacks(output_count_ - 1);
    // With no condition among its inputs, the standard has a loop ignore the body's.
    for (; iteration < trips && (condition || !is_given(1)); ++iteration) {
      body.run();
      condition = one_element<bool>(body.outputs[0].tensor(), "body's condition");
      for (std::size_t i = 0; i < carried_; ++i)
        state[i] = as_kind(std::move(body.outputs[1 + i]), state[i].kind());
      for (std::size_t i = carried_; i < stacks.size(); ++i)
        stacks[i].push_back(std::move(body.outputs[1 + i]));
    }
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const TypeInfo& type = context.node().outputs[i]->type;
      Value& output = *context.output_values()[i];
      if (i < carried_) {
        output = as_kind(iteration == 0 ? retained(state[i]) : state[i], type.kind);
      } else {
        output = iteration == 0 ? stack_of_nothing(type) : stack(stacks[i], 0);
      }
    }
  }

 private:
  std::size_t carried_;
  std::array<Shape, kLoopControls> control_shapes_;
  std::size_t output_count_;
};

class ScanKernel final : public Kernel {
 public:
  explicit ScanKernel(const Node& node) : params_(scan_params(node)) {}

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    std::vector<Tensor> operands;
    for (std::size_t i = 0; i < params_.states + params_.input_axes.size(); ++i)
      operands.push_back(context.input(params_.first_state() + i));
    if (params_.is_batched) return run_batch(context, operands);
    std::vector<std::vector<Value>> results = scan(context, operands, length_of(operands));
    for (std::size_t i = 0; i < results.size(); ++i) {
      Value& output = *context.output_values()[i];
      if (i < params_.states) {
        output = std::move(results[i].front());
        continue;
      }
      const std::int64_t axis = params_.output_axes[i - params_.states];
      if (params_.output_is_reversed[i - params_.states] != 0) std::ranges::reverse(results[i]);
      output = results[i].empty()
                   ? stack_of_nothing(context.node().outputs[i]->type)
                   : stack(results[i], ShapeContext::axis(axis, results[i][0].tensor().shape().rank() + 1));
    }
  }

 private:
  static std::int64_t common_size(std::span<const Tensor> tensors, const Ints& axes) {
    const auto size = [&](std::size_t i) {
      return tensors[i].shape()[ShapeContext::axis(axes[i], tensors[i].shape().rank())];
    };
    for (std::size_t i = 1; i < tensors.size(); ++i) {
      if (size(i) != size(0))
        fail(ErrorCode::InvalidArgument, "its inputs have the lengths {} and {}, which must be equal",
             size(0), size(i));
    }
    return size(0);
  }

  std::int64_t length_of(std::span<const Tensor> operands) const {
    return common_size(operands.subspan(params_.states), params_.input_axes);
  }

  /// For each output, the final state or the results of all iterations.
  std::vector<std::vector<Value>> scan(const KernelContext& context, std::span<const Tensor> operands,
                                       std::int64_t length) const {
    const std::size_t states = params_.states;
    Body body(context, operands.size(), context.output_count());
    for (std::size_t i = 0; i < states; ++i) body.inputs[i] = operands[i].clone();
    std::vector<std::vector<Value>> results(context.output_count());
    for (std::int64_t step = 0; step < length; ++step) {
      for (std::size_t i = states; i < operands.size(); ++i) {
        body.inputs[i] =
            pick(operands[i], ShapeContext::axis(params_.input_axes[i - states], operands[i].shape().rank()),
                 params_.input_is_reversed[i - states] != 0 ? length - 1 - step : step);
      }
      body.run();
      for (std::size_t i = 0; i < results.size(); ++i)
        (i < states ? body.inputs[i] : results[i].emplace_back()) = std::move(body.outputs[i]);
    }
    for (std::size_t i = 0; i < states; ++i) results[i].push_back(std::move(body.inputs[i]));
    return results;
  }

  /// Rows that are shorter than the longest are filled up with zeros.
  void run_batch(const KernelContext& context, std::span<const Tensor> operands) const {
    const std::int64_t batch = common_size(operands, Ints(operands.size(), 0));
    const std::int64_t longest =
        common_size(operands.subspan(params_.states), Ints(params_.input_axes.size(), 1));
    if (context.has_input(0) && context.input(0).shape() != Shape{batch})
      fail(ErrorCode::InvalidArgument, "there must be one length for each of the {} rows", batch);
    std::vector<std::vector<Value>> rows(context.output_count());
    for (std::int64_t row = 0; row < batch; ++row) {
      const std::int64_t length = context.has_input(0) ? context.input(0).data<std::int64_t>()[row] : longest;
      if (length < 1 || length > longest)
        fail(ErrorCode::InvalidArgument, "a length is {}, but must be from 1 to {}", length, longest);
      std::vector<Tensor> own;
      for (const Tensor& operand : operands) own.push_back(pick(operand, 0, row));
      std::vector<std::vector<Value>> results = scan(context, own, length);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const Tensor first = results[i].front().tensor();
        if (i >= params_.states)
          results[i].resize(static_cast<std::size_t>(longest), Tensor::zeros(first.dtype(), first.shape()));
        rows[i].emplace_back(i < params_.states ? first : stack(results[i], 0));
      }
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      *context.output_values()[i] = batch > 0            ? stack(rows[i], 0)
                                    : i < params_.states ? operands[i].clone()
                                                         : stack_of_nothing(context.node().outputs[i]->type);
    }
  }

  ScanParams params_;
};

void run_sequence_map(const KernelContext& context) {
  const auto inputs = context.input_values().first(context.input_count() - context.node().captures);
  const std::size_t length = inputs[0]->items().size();
  for (const Value* input : inputs) {
    if (!input->is_tensor() && input->items().size() != length)
      fail(ErrorCode::InvalidArgument, "its sequences have {} and {} items, but must be equally long", length,
           input->items().size());
  }
  Body body(context, inputs.size(), context.output_count());
  std::vector<std::vector<Value>> results(context.output_count());
  for (std::size_t item = 0; item < length; ++item) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      body.inputs[i] = inputs[i]->is_tensor() ? *inputs[i] : inputs[i]->items()[item];
    body.run();
    for (std::size_t i = 0; i < results.size(); ++i) results[i].push_back(std::move(body.outputs[i]));
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    *context.output_values()[i] = Value::sequence(std::move(results[i]));
}

}  // namespace

void add_loop_kernels(KernelRegistry& registry) {
  registry.add("Loop", 1, [](KernelSetup& setup) { return std::make_unique<LoopKernel>(setup.node()); });
  registry.add("Scan", 8, [](KernelSetup& setup) { return std::make_unique<ScanKernel>(setup.node()); });
  registry.add("SequenceMap", 17, dynamic_kernel(run_sequence_map));
}

}  // namespace ferrule::detail
