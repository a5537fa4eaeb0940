#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "ir/graph.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

/// Of QuantizeLinear and DequantizeLinear. A scale with one element serves the whole tensor, whatever these
/// say.
struct QuantizeParams {
  /// As given, since it need not be in range for such a scale.
  std::int64_t axis = 1;
  /// 0 if there is one scale for each position along the axis.
  std::int64_t block_size = 0;
};

QuantizeParams quantize_params(const Node& node);

/// Whether one scale is known to serve the whole tensor.
bool has_one_scale(const Node& node);

/// The floating-point type that QuantizeLinear divides in.
DataType division_type(const Node& node, DataType scale);

/// An `InvalidModel` error unless `type` is allowed, or not known yet.
void require_one_of(std::string_view name, DataType type, std::initializer_list<DataType> allowed);

void add_quantized_product_operators(OperatorTable& table);

}  // namespace ferrule::detail
