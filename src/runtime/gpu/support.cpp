#include "runtime/gpu/support.hpp"

#include "ir/operator.hpp"
#include "ops/normalization.hpp"
#include "ops/pool.hpp"

namespace ferrule::detail::gpu {
namespace {

std::optional<std::string> decline_reason(const Node& node, const KernelRegistry& kernels, ValueCheck check) {
  if (node.custom) return fmt::format("{} is a custom operator, which runs on the CPU", qualified_type(node));
  if (!node.is_understood()) return kernels.decline_reason(node);
  if (node.op->rule == nullptr || !kernels.supports(node.op_type, node.domain, node.opset))
    return fmt::format("{} is not implemented", qualified_type(node));
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const Edge* edge : *edges) {
      if (edge == nullptr) continue;
      const TypeInfo& type = edge->type;
      if (type.kind != ValueKind::Tensor || type.dtype == DataType::String || bit_width(type.dtype) < 8)
        return not_implemented(node, fmt::format("for {}", type));
      if (std::optional<std::string> reason = check(type)) return reason;
    }
  }
  return kernels.decline_reason(node);
}

}  // namespace

std::string not_implemented(const Node& node, std::string_view how) {
  return fmt::format("{} is not implemented {}", qualified_type(node), how);
}

Support support_for(const Node& node, const KernelRegistry& kernels, ValueCheck check) {
  Support support{.decline_reason = decline_reason(node, kernels, check)};
  if (node.is("Conv") || node.is("MaxPool") || node.is("AveragePool"))
    support.layouts = {Layout::ChannelsLast};
  return support;
}

std::optional<std::string> check_batch_norm(const Node& node) {
  if (batch_norm_params(node).is_plain()) return std::nullopt;
  return not_implemented(node, "in training mode, or with spatial=0");
}

std::optional<std::string> check_conv(const Node& node) {
  const std::optional<Dims>& weights = node.inputs[1]->type.dims;
  if (weights && weights->size() <= 2 + kMaxSlides) return std::nullopt;
  return not_implemented(node, "for more than three spatial axes, or an unknown number");
}

std::optional<std::string> check_norm(const Node& node) {
  if (statistics_type(node) == DataType::Float32 && node.inputs[1]->type.dtype == node.inputs[0]->type.dtype)
    return std::nullopt;
  return not_implemented(node, "with statistics other than float32, or with a scale of another type");
}

std::optional<std::string> check_pool(const Node& node) {
  if (node.output(1) != nullptr) return not_implemented(node, "with the output of indices");
  if (pool_params(node).window.axes.size() <= kMaxSlides) return std::nullopt;
  return not_implemented(node, "for more than three spatial axes");
}

KernelCheck both(KernelCheck first, KernelCheck second) {
  return [first = std::move(first), second = std::move(second)](const Node& node) {
    std::optional<std::string> reason = first(node);
    return reason ? reason : second(node);
  };
}

}  // namespace ferrule::detail::gpu
