// The C++ reports as the dataclasses of ferrule/_reports.py.
#pragma once

#include <vector>

#include "ferrule/compile.hpp"
#include "ferrule/error.hpp"
#include "ferrule/report.hpp"
#include "objects.hpp"

namespace ferrule::python {

/// A `ferrule.Error`.
nb::object to_exception(const Error& error);

nb::object to_report(const ValueType& type);
nb::object to_report(const ValueInfo& value);
nb::object to_report(const ModelInfo& info);
nb::object to_report(const ModelSummary& summary);
nb::object to_report(const OperatorInfo& info);
nb::object to_report(const NodePlacement& placement);
nb::object to_report(const FallbackEvent& event);
nb::object to_report(const ProviderEntry& entry);
nb::object to_report(const ProviderStatus& status);
nb::object to_report(const CudaGraphStatus& status);
nb::object to_report(const PackedWeightsStatus& status);
nb::object to_report(const Rates& rates);
nb::object to_report(const CostEstimate& estimate);
nb::object to_report(const StepInput& input);
nb::object to_report(const StepInfo& step);
nb::object to_report(const StepEvent& event);
nb::object to_report(const CompileReport& report);

template <typename Report>
nb::object to_report(const std::vector<Report>& reports) {
  nb::list result;
  for (const Report& report : reports) result.append(to_report(report));
  return result;
}

}  // namespace ferrule::python
