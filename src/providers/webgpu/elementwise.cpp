// One generated shader for a chain of operations on strided operands. With no operation, it is a copy.
#include "runtime/gpu/elementwise.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/webgpu/access.hpp"
#include "providers/webgpu/functions.hpp"
#include "providers/webgpu/kernels.hpp"

namespace ferrule::detail::webgpu {
namespace {

struct Typed {
  Strided tensor;
  DataType type;
};

/// An invocation takes four neighbours on the innermost axis. Packed types are written a word at a time, so
/// where that axis does not end on one, it takes four neighbours in the result and finds each by itself.
class Mapping {
 public:
  /// The result is the last of the tensors.
  Mapping(Plan& plan, const Shape& sizes, std::vector<Typed> tensors)
      : shader_(plan), tensors_(std::move(tensors)), result_(tensors_.size() - 1) {
    std::vector<Ints> strides;
    strides.reserve(tensors_.size());
    for (const Typed& typed : tensors_) strides.push_back(typed.tensor.strides);
    axes_ = merged_axes(sizes, strides);
    const auto is_float = [](const Typed& typed) { return is_floating_point(typed.type); };
    // Only as a float does an int64 keep all that makes it true.
    const bool tests_int64 = tensors_[0].type == DataType::Int64 && tensors_[result_].type == DataType::Bool;
    is_integer_ = std::ranges::none_of(tensors_, is_float) && !tests_int64;
    const Typed& result = tensors_[result_];
    is_whole_ = std::cmp_equal(count_of(axes_) * width_of(result.type), result.tensor.place.size) &&
                result.tensor.strides == dense_strides(sizes);
    is_scattered_ = is_whole_ && axes_.size() > 1 && axes_.back().size % 4 != 0;
  }

  void write(const ElementOperations& operations) {
    const std::int64_t count = count_of(axes_);
    if (count == 0) return;
    declare_tensors();
    std::string body;
    if (is_scattered_) {
      shader_.integer("count", count);
      body = "let count = p.count - item * 4;\n" +
             repeated("  let at# = place(min(item * 4 + #, p.count - 1));\n", 4);
    } else {
      shader_.integer("inner", axes_.back().size);
      body =
          "var rest = item;\n  let count = p.inner - 4 * split(&rest, (p.inner + 3) / 4);\n  let at = "
          "place(item);\n";
    }
    body += fmt::format("  var value = {};\n", load(0));
    for (std::size_t step = 0, next = 1; step < operations.size(); ++step)
      body += statement(step, operations[step], next);
    body += fmt::format("  store_result({}, count, value);",
                        is_scattered_ ? "item * 4" : fmt::format("at[{}]", result_));
    shader_.launch_items(
        is_scattered_ ? ceil_div(count, 4) : count / axes_.back().size * ceil_div(axes_.back().size, 4),
        body);
  }

 private:
  void declare_tensors() {
    Axes outer = axes_;
    Axis inner = outer.back();
    outer.pop_back();
    // The one row of a whole result ends in padding, and so does that of each contiguous operand.
    if (is_whole_ && outer.empty()) inner.size = round_up(inner.size, 4);
    Ints origins;
    for (std::size_t k = 0; k < tensors_.size(); ++k) {
      Access access = access_along(inner, outer, k, tensors_[k].tensor.place, tensors_[k].type);
      access.is_integer = is_integer_;
      origins.push_back(access.origin());
      if (k == result_ && is_scattered_) access.is_vector = true;
      k == result_ ? define_store(shader_, "result", access)
                   : define_load(shader_, fmt::format("operand{}", k), access);
    }
    Axes walked = axes_;
    if (!is_scattered_) {
      walked.back().size = ceil_div(inner.size, 4);
      for (std::int64_t& stride : walked.back().strides) stride *= 4;
    }
    shader_.walk("place", walked, origins);
  }

  std::string load(std::size_t k) const {
    if (!is_scattered_) return fmt::format("load_operand{0}(at[{0}], count)", k);
    return fmt::format("vec4({})", repeated(fmt::format("operand{0}_at(at#[{0}]), ", k), 4));
  }

  /// `next` is the first operand that has not been used.
  std::string statement(std::size_t step, const ElementOperation& operation, std::size_t& next) {
    std::string names = operation.is_reversed ? "let y = value;" : "let x = value;";
    if (operation.function >= ElementFunction::Add)
      names += fmt::format(" let {} = {};", operation.is_reversed ? "x" : "y", load(next++));
    if (operation.function == ElementFunction::Where) names += fmt::format(" let z = {};", load(next++));
    return fmt::format("  {{ {} value = {}; }}\n", names,
                       formula_of(shader_, fmt::format("step{}", step), operation, is_integer_));
  }

  Shader shader_;
  std::vector<Typed> tensors_;
  std::size_t result_;
  Axes axes_;
  bool is_integer_ = false;
  /// The result is all of a dense tensor.
  bool is_whole_ = false;
  bool is_scattered_ = false;
};

std::optional<std::string> check_cast(const Node& node) {
  const DataType from = node.inputs[0]->type.dtype;
  if (node.outputs[0]->type.dtype != DataType::Int64 || !is_floating_point(from)) return std::nullopt;
  return not_implemented(node, fmt::format("from {} to int64, which WGSL lacks", from));
}

std::optional<std::string> check_types(const Node& node) {
  if (node.inputs.size() >= kMaxBindings)
    return not_implemented(node, fmt::format("for more than {} inputs", kMaxBindings - 1));
  const DataType type = node.inputs[node.is("Where") ? 1 : 0]->type.dtype;
  for (const Edge* input : node.inputs) {
    // The exponent of a float is read as a float.
    if (input != nullptr && input->type.dtype == DataType::Int64 && !is_floating_point(type))
      return "WGSL has no int64, so the provider only moves, casts and indexes with it";
  }
  if (has_operations_for(node, type)) return std::nullopt;
  return not_implemented(node, fmt::format("for {}", type));
}

void write_cast(Plan& plan) {
  if (plan.dtype() != plan.result().dtype()) return write_elementwise(plan);
  plan.copy_dense(plan.dtype(), plan.shape(0), {plan.input(0), dense_strides(plan.shape(0))}, plan.output());
}

}  // namespace

void Plan::elementwise(std::span<const Operand> operands, const ElementOperations& operations,
                       const Operand& result) {
  std::vector<Typed> tensors;
  for (const auto& [place, type, sizes] : operands)
    tensors.push_back({{place, broadcast_strides(sizes, result.shape.rank())}, type});
  tensors.push_back({{result.place, dense_strides(result.shape)}, result.type});
  Mapping(*this, result.shape, std::move(tensors)).write(operations);
}

void Plan::copy(DataType type, const Shape& sizes, const Strided& from, const Strided& to) {
  if (type != DataType::Int64) return Mapping(*this, sizes, {{from, type}, {to, type}}).write({});
  const auto as_words = [](Strided tensor) {
    for (std::int64_t& stride : tensor.strides) stride *= 2;
    tensor.strides.push_back(1);
    return tensor;
  };
  Shape words = sizes;
  words.push_back(2);
  copy(DataType::Int32, words, as_words(from), as_words(to));
}

void add_elementwise_kernels(Kernels& kernels) {
  for (const ElementwiseRow& row : elementwise_rows()) {
    if (has_formula(row.function)) kernels.add(row.type, write_elementwise, check_types);
  }
  kernels.add("Cast", write_cast, check_cast);
  kernels.add("ElementwiseChain", write_elementwise, check_types, kFerruleDomain);
  kernels.add("BatchNormalization", write_batch_norm, both(check_batch_norm, check_types));
}

}  // namespace ferrule::detail::webgpu
