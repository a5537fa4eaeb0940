#include "providers/cpu/custom.hpp"

#include <algorithm>

#include "base/leaf_mutex.hpp"
#include "base/tensor_access.hpp"
#include "ops/custom.hpp"

namespace ferrule::detail::cpu {
namespace {

/// A view that cannot keep the executor's memory alive, and is marked as not to be written.
Tensor borrowed(const Tensor& tensor) { return Tensor::view(tensor.bytes(), tensor.dtype(), tensor.shape()); }

ValueType type_of(const Tensor& tensor) {
  ValueType type{.dtype = tensor.dtype()};
  if (tensor.dtype() == DataType::Undefined) return type;
  auto& shape = type.shape.emplace();
  for (const std::int64_t size : tensor.shape()) shape.push_back({.size = size});
  return type;
}

/// No tensor if the type leaves the shape open.
Tensor allocate(const ValueType& type) {
  if (!type.shape) return {};
  Shape shape;
  for (const Dimension& dimension : *type.shape) {
    if (!dimension.size) return {};
    shape.push_back(*dimension.size);
  }
  return Tensor::empty(type.dtype, shape);
}

bool fits(const Tensor& tensor, const ValueType& type) {
  const auto allows = [](const Dimension& dimension, std::int64_t size) {
    return dimension.size.value_or(size) == size;
  };
  return tensor.dtype() == type.dtype &&
         (!type.shape || std::ranges::equal(*type.shape, tensor.shape(), allows));
}

/// The size in this run of a dim that is a constant or one of the inputs'.
std::optional<std::int64_t> size_in_run(Dim dim, const Node& node, std::span<const Tensor> inputs) {
  if (dim.is_constant()) return dim.value();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == nullptr) continue;
    const std::optional<Dims>& dims = node.inputs[i]->type.dims;
    for (std::size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if (same((*dims)[axis], dim)) return inputs[i].shape()[axis];
    }
  }
  return std::nullopt;
}

/// What the rule said of an output while the model loaded, which the optimizer has relied on.
ValueType promised_type(const TypeInfo& type, const Node& node, std::span<const Tensor> inputs) {
  ValueType promised{.dtype = type.dtype};
  if (!type.dims) return promised;
  auto& shape = promised.shape.emplace();
  for (const Dim dim : *type.dims) shape.push_back({.size = size_in_run(dim, node, inputs)});
  return promised;
}

void require_fit(const Tensor& result, std::size_t index, const ValueType& type, std::string_view when) {
  if (fits(result, type)) return;
  fail(ErrorCode::ProviderFailure, "its kernel gave {} for output {}, but its shape rule said {}{}",
       result.dtype() == DataType::Undefined ? "nothing" : to_string(result), index, to_string(type), when);
}

/// A result outlives the call and may reach the caller, so nothing else may hold its elements.
void make_private(Tensor& result, std::span<const Tensor> inputs) {
  const bool is_shared =
      TensorAccess::owners(result) != 1 || result.is_read_only() ||
      !result.device().type.is_host_accessible() ||
      std::ranges::any_of(inputs, [&](const Tensor& input) { return overlap(input, result); });
  if (is_shared) result = result.clone();
  normalize_bools(result);
}

class CustomKernel final : public Kernel {
 public:
  explicit CustomKernel(const Node& node) : node_(node), attributes_(to_attribute_map(node.attributes)) {}

  std::string name() const override { return "custom"; }
  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    std::vector<Tensor> inputs(context.input_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (context.has_input(i)) inputs[i] = borrowed(context.input(i));
    }
    const std::shared_ptr<const Answer> answer = ask_rule(inputs);
    std::vector<Tensor> outputs(answer->outputs.size());
    std::ranges::transform(answer->outputs, outputs.begin(), allocate);
    call_user_code("kernel", ErrorCode::InvalidArgument,
                   [&] { node_.custom->kernel(inputs, outputs, attributes_); });

    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (!context.has_output(i)) continue;
      require_fit(outputs[i], i, answer->outputs[i], "");
      require_fit(outputs[i], i, promised_type(node_.outputs[i]->type, node_, inputs),
                  " while the model loaded");
      make_private(outputs[i], inputs);
      *context.output_values()[i] = std::move(outputs[i]);
    }
  }

 private:
  /// What the rule gave for these inputs.
  struct Answer {
    std::vector<ValueType> inputs;
    std::vector<ValueType> outputs;
  };

  // The lock is never held in the user's code, which may wait for a lock of its own, such as Python's.
  std::shared_ptr<const Answer> ask_rule(std::span<const Tensor> inputs) const {
    std::unique_lock lock(leaf_mutex(this));
    std::shared_ptr<const Answer> answer = last_;
    lock.unlock();
    if (answer && std::ranges::equal(inputs, answer->inputs, fits)) return answer;

    std::vector<ValueType> types(inputs.size());
    std::ranges::transform(inputs, types.begin(), type_of);
    answer = std::make_shared<const Answer>(Answer{types, call_shape_rule(node_, types, attributes_)});
    lock.lock();
    return last_ = answer;
  }

  const Node& node_;
  AttributeMap attributes_;
  mutable std::shared_ptr<const Answer> last_;
};

}  // namespace

std::unique_ptr<Kernel> make_custom_kernel(const Node& node) { return std::make_unique<CustomKernel>(node); }

}  // namespace ferrule::detail::cpu
