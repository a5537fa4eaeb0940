// The operators of ai.onnx.ml that prepare features and present results. Lists view the node's attributes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/shape_context.hpp"

namespace ferrule::detail::ml {

/// Requires an input to have one of the four types that the domain computes on.
void require_features(const ShapeContext& context, std::size_t index = 0);
/// Requires the first input to be [rows, features], or one row without its axis, and gives the rows.
Dim row_count(const ShapeContext& context);

/// What CategoryMapper and any version of LabelEncoder do. `fallback` is one element of the values' type.
struct Mapping {
  Tensor keys;
  Tensor values;
  Tensor fallback;
};
Mapping mapping(const Node& node, DataType input);

/// The int64s or strings of OneHotEncoder, of DictVectorizer, and of ZipMap and the classifiers.
Tensor categories(const Attributes& attributes);
Tensor vocabulary(const Attributes& attributes);
Tensor class_labels(const Attributes& attributes);

enum class Norm : std::uint8_t { Max, L1, L2 };
Norm norm(const Attributes& attributes);

struct CastMapParams {
  DataType to = DataType::Float32;
  /// Whether keys are positions in an output of `length` elements.
  bool is_sparse = false;
  std::int64_t length = 0;
};
CastMapParams cast_map_params(const Attributes& attributes);

}  // namespace ferrule::detail::ml
