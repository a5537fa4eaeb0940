// From Ferrule's graphs and types to OpenVINO's, and back.
#pragma once

#include <cstdint>
#include <memory>
#include <openvino/core/model.hpp>
#include <optional>

#include "runtime/region_provider.hpp"

namespace ferrule::detail::openvino {

/// Nothing for a type that OpenVINO lacks.
std::optional<ov::element::Type> to_element_type(DataType type);
/// `Undefined` for a type that Ferrule lacks.
DataType to_data_type(ov::element::Type type);
TypeInfo type_of(const ov::Output<ov::Node>& value);

enum class WeightUse : std::uint8_t {
  Borrow,  ///< They stay in the model's files, for a model that is only asked about.
  Keep,
};

/// The model has the region's inputs and outputs, in their order.
std::shared_ptr<ov::Model> to_model(const Region& region, WeightUse use);

}  // namespace ferrule::detail::openvino
