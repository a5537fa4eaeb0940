#include "reports.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

nb::object to_object(const Dimension& dimension) {
  if (dimension.size) return nb::int_(*dimension.size);
  if (dimension.symbol.empty()) return nb::none();
  return nb::cast(dimension.symbol);
}

nb::object shape_of(const ValueType& type) {
  if (!type.shape) return nb::none();
  nb::list dimensions;
  for (const Dimension& dimension : *type.shape) dimensions.append(to_object(dimension));
  return nb::tuple(dimensions);
}

nb::dict fields_of(const ValueType& type) {
  nb::dict fields;
  fields["kind"] = std::string(to_string(type.kind));
  fields["shape"] = shape_of(type);
  fields["dtype"] = nb::none();
  fields["item"] = nb::none();
  if (type.dtype != DataType::Undefined) fields["dtype"] = numpy_dtype(type.dtype);
  if (!type.item.empty()) fields["item"] = to_report(type.item.front());
  return fields;
}

}  // namespace

nb::object to_exception(const Error& error) {
  return package_class("Error")(std::string(to_string(error.code())), std::string(error.what()));
}

nb::object to_report(const ValueType& type) { return package_class("ValueType")(**fields_of(type)); }

nb::object to_report(const ValueInfo& value) {
  return package_class("ValueInfo")("name"_a = value.name, **fields_of(value));
}

nb::object to_report(const ModelInfo& info) {
  return package_class("ModelInfo")(
      "inputs"_a = to_report(info.inputs), "overridable_inputs"_a = to_report(info.overridable_inputs),
      "outputs"_a = to_report(info.outputs), "opsets"_a = info.opsets, "metadata"_a = info.metadata,
      "ir_version"_a = info.ir_version, "model_version"_a = info.model_version,
      "producer_name"_a = info.producer_name, "producer_version"_a = info.producer_version,
      "domain"_a = info.domain, "description"_a = info.description, "graph_name"_a = info.graph_name,
      "graph_description"_a = info.graph_description);
}

nb::object to_report(const ModelSummary& summary) {
  return package_class("ModelSummary")("info"_a = to_report(summary.info), "operators"_a = summary.operators,
                                       "weight_elements"_a = summary.weight_elements,
                                       "weight_bytes"_a = summary.weight_bytes, "flops"_a = summary.flops,
                                       "open_dimensions"_a = summary.open_dimensions,
                                       "refusal"_a = summary.refusal);
}

nb::object to_report(const OperatorInfo& info) {
  return package_class("OperatorInfo")("domain"_a = info.domain, "type"_a = info.type, "since"_a = info.since,
                                       "has_kernel"_a = info.has_kernel,
                                       "has_expansion"_a = info.has_expansion);
}

nb::object to_report(const NodePlacement& placement) {
  return package_class("NodePlacement")("node"_a = placement.node, "op_type"_a = placement.op_type,
                                        "provider"_a = placement.provider, "declined"_a = placement.declined);
}

nb::object to_report(const FallbackEvent& event) {
  return package_class("FallbackEvent")("provider"_a = event.provider, "error"_a = event.error);
}

nb::object to_report(const ProviderEntry& entry) {
  nb::object plugin = nb::none();
  if (const auto& config = entry.plugin)
    plugin =
        package_class("Custom")(config->name, config->provider, config->options, to_string(config->device));
  return package_class("ProviderEntry")("name"_a = entry.name, "device"_a = to_string(entry.device),
                                        "plugin"_a = plugin);
}

nb::object to_report(const ProviderStatus& status) {
  return package_class("ProviderStatus")("name"_a = status.name, "device"_a = to_string(status.device),
                                         "available"_a = status.available, "reason"_a = status.reason,
                                         "hardware"_a = status.hardware);
}

nb::object to_report(const CudaGraphStatus& status) {
  return package_class("CudaGraphStatus")("in_use"_a = status.in_use, "reason"_a = status.reason);
}

nb::object to_report(const PackedWeightsStatus& status) {
  return package_class("PackedWeightsStatus")("in_use"_a = status.in_use, "reason"_a = status.reason);
}

nb::object to_report(const Rates& rates) {
  return package_class("Rates")(rates.flops_per_second, rates.bytes_per_second, rates.launch_seconds,
                                rates.transfer_bytes_per_second, rates.transfer_seconds);
}

nb::object to_report(const CostEstimate& estimate) {
  const nb::dict rates;
  for (const auto& [provider, own] : estimate.rates) rates[nb::cast(provider)] = to_report(own);
  return package_class("CostEstimate")("in_use"_a = estimate.in_use, "reason"_a = estimate.reason,
                                       "seconds"_a = estimate.seconds, "cpu_seconds"_a = estimate.cpu_seconds,
                                       "rates"_a = rates, "open_dimensions"_a = estimate.open_dimensions);
}

nb::object to_report(const StepInput& input) {
  return package_class("StepInput")("name"_a = input.name, "type"_a = input.type, "step"_a = input.step);
}

nb::object to_report(const StepInfo& step) {
  return package_class("StepInfo")(
      "name"_a = step.name, "op_type"_a = step.op_type, "kernel"_a = step.kernel,
      "provider"_a = step.provider, "device"_a = to_string(step.device), "nodes"_a = step.nodes,
      "outputs"_a = step.outputs, "shape_only"_a = step.shape_only, "parent"_a = step.parent,
      "inputs"_a = to_report(step.inputs), "graph_outputs"_a = step.graph_outputs);
}

nb::object to_report(const StepEvent& event) {
  const double seconds = std::chrono::duration<double>(event.duration).count();
  return package_class("StepEvent")("step"_a = event.step, "seconds"_a = seconds, "flops"_a = event.flops,
                                    "bytes"_a = event.bytes, "thread"_a = event.thread);
}

nb::object to_report(const CompileReport& report) {
  return package_class("CompileReport")(
      "provider"_a = report.provider, "format"_a = std::string(to_string(report.format)),
      "external_data"_a = report.external_data, "packed_weights"_a = report.packed_weights);
}

}  // namespace ferrule::python
