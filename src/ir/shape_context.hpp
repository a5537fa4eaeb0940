#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "base/fail.hpp"
#include "ir/graph.hpp"

namespace ferrule::detail {

/// Ends a shape rule that asked for something not known yet. Outputs keep what was set before, so a rule
/// sets element types first. It is never thrown in a run.
struct Undetermined {};

/// What a shape rule sees of one input.
struct RuleInput {
  /// Null if the input is omitted.
  const TypeInfo* type = nullptr;
  /// The elements, if they are known: always in a run for the inputs in `Operator::reads_values`, and while
  /// loading for such inputs that are constants.
  const Tensor* value = nullptr;
};

/// A shape rule's view of one node. Each output starts with the first input's element type and no rank.
///
/// Kernels trust their rule: whatever they assume about types, ranks and sizes, the rule must `require`.
class ShapeContext {
 public:
  ShapeContext(const Node& node, std::span<const RuleInput> inputs, std::span<TypeInfo> outputs, bool in_run);

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }

  std::size_t input_count() const { return inputs_.size(); }
  bool has_input(std::size_t index) const { return index < inputs_.size() && inputs_[index].type != nullptr; }
  const TypeInfo& input(std::size_t index) const;
  DataType dtype(std::size_t index) const { return input(index).dtype; }

  // These end the rule if what they give is not known yet.
  const Dims& dims(std::size_t index) const;
  const Tensor& value(std::size_t index) const;
  /// The elements of an integer input; those not known yet are unknown. It needs only their number.
  Dims contents(std::size_t index) const;
  /// The elements of an integer input, all known.
  Ints ints(std::size_t index) const;

  /// The contents of an input that has some, for a rule that passes them on. Always null in a run, where
  /// kernels compute the elements.
  const Dims* followed_contents(std::size_t index) const;

  std::size_t output_count() const { return outputs_.size(); }
  TypeInfo& output(std::size_t index = 0) { return outputs_[index]; }
  /// Sets the dims of the first output.
  void set_dims(Dims dims) { outputs_[0].dims = std::move(dims); }

  /// Records the multiply-adds that define the node, for reports.
  void count_products(std::span<const Dim> result, Dim depth);
  /// Twice the multiply-adds; NaN if a size is not known.
  double flops() const { return flops_; }

  /// `axis` counted from the front. Out of range for `rank`, it is an error.
  static std::size_t axis(std::int64_t axis, std::size_t rank);

  /// The message says what is wrong. The caller adds the node, its operator and the types of its inputs.
  template <typename... Args>
  void require(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (!condition) throw_error(ErrorCode::InvalidModel, format, fmt::make_format_args(args...));
  }
  /// Requires the given inputs from `first` to before `last` to have one element type.
  void require_same_dtype(std::size_t first, std::size_t last) const;

 private:
  const Node& node_;
  std::span<const RuleInput> inputs_;
  std::span<TypeInfo> outputs_;
  bool in_run_;
  double flops_ = 0;
};

/// NumPy's broadcasting. Sizes that certainly cannot broadcast are an error.
Dims broadcast_dims(const Dims& a, const Dims& b);

}  // namespace ferrule::detail
