#include "ops/ml.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "ops/arguments.hpp"
#include "ops/attribute_lists.hpp"
#include "ops/expansion.hpp"
#include "ops/ml_models.hpp"
#include "ops/operators.hpp"
#include "ops/tree_ensemble.hpp"

namespace ferrule::detail {
namespace ml {
namespace {

bool is_among(DataType type, std::initializer_list<DataType> types) {
  return std::ranges::count(types, type) > 0;
}

bool is_feature_type(DataType type) {
  return is_among(type, {DataType::Float32, DataType::Float64, DataType::Int64, DataType::Int32});
}

Tensor keys_among(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  Tensor keys = required_list_among(attributes, names);
  if (!is_among(keys.dtype(), {DataType::Int64, DataType::String}))
    fail(ErrorCode::InvalidModel, "{} must list integers or strings", fmt::join(names, " or "));
  return keys;
}

template <typename T, typename From>
Tensor scalar_of(From value) {
  return Tensor::from(std::vector{static_cast<T>(value)}, {});
}

Tensor fallback_value(const Attributes& attributes, DataType type) {
  if (const auto* given = attributes.find<Tensor>("default_tensor")) {
    if (given->dtype() != type || given->element_count() != 1)
      fail(ErrorCode::InvalidModel, "'default_tensor' is {}, but must be one {}", *given, type);
    return *given;
  }
  const std::int64_t integer = attributes.get_int("default_int64", -1);
  const float real = attributes.get_float("default_float", -0.0F);
  switch (type) {
    case DataType::Int16: return scalar_of<std::int16_t>(integer);
    case DataType::Int32: return scalar_of<std::int32_t>(integer);
    case DataType::Int64: return scalar_of<std::int64_t>(integer);
    case DataType::Float32: return scalar_of<float>(real);
    case DataType::Float64: return scalar_of<double>(real);
    default: return scalar_of<std::string>(attributes.get_string("default_string", "_Unused"));
  }
}

Tensor positions_of(const Tensor& list) {
  Tensor positions = Tensor::empty(DataType::Int64, list.shape());
  const auto values = positions.values<std::int64_t>();
  std::iota(values.begin(), values.end(), std::int64_t{0});
  return positions;
}

/// Requires a list to hold one value for all features, or one for each.
void require_per_feature(const ShapeContext& context, std::string_view name, std::int64_t length) {
  const Dims& dims = context.dims(0);
  const Dim features = dims.empty() ? 1 : dims.back();
  context.require(length == 1 || may_equal(features, length), "'{}' has {} elements for {} features", name,
                  length, features);
}

void binarizer_rule(ShapeContext& context) {
  require_features(context);
  context.set_dims(context.dims(0));
}

void scaler_rule(ShapeContext& context) {
  context.output().dtype = DataType::Float32;
  binarizer_rule(context);
  for (const std::string_view name : {"offset", "scale"}) {
    const auto list = listed<float>(context.attributes(), name);
    if (!list.empty()) require_per_feature(context, name, std::ssize(list));
  }
}

void imputer_rule(ShapeContext& context) {
  binarizer_rule(context);
  if (context.dtype(0) == DataType::Undefined) return;
  const Tensor values =
      required_list_among(context.attributes(), {"imputed_value_floats", "imputed_value_int64s"});
  const bool is_real = is_floating_point(context.dtype(0));
  const std::string_view name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  context.require(values.dtype() == (is_real ? DataType::Float32 : DataType::Int64),
                  "an input of {} needs '{}'", context.dtype(0), name);
  require_per_feature(context, name, values.element_count());
  const auto fits = [](std::int64_t value) { return std::in_range<std::int32_t>(value); };
  context.require(
      context.dtype(0) != DataType::Int32 || std::ranges::all_of(values.values<std::int64_t>(), fits),
      "'{}' has a value that int32 cannot hold", name);
}

void normalizer_rule(ShapeContext& context) {
  context.output().dtype = DataType::Float32;
  norm(context.attributes());
  binarizer_rule(context);
  row_count(context);
}

void feature_vectorizer_rule(ShapeContext& context) {
  context.output().dtype = DataType::Float32;
  const auto widths = listed<std::int64_t>(context.attributes(), "inputdimensions");
  if (!widths.empty()) require_length("inputdimensions", widths.size(), context.input_count());
  require_sizes(context, "inputdimensions", to_dims(widths));
  Dim rows = Dim::unknown();
  Dim columns = 0;
  for (std::size_t i = 0; i < context.input_count(); ++i) {
    require_features(context, i);
    const std::span<const Dim> dims = context.dims(i);
    context.require(!dims.empty(), "input {} is a scalar", i);
    const Dim own_rows = dims.size() == 1 ? 1 : dims[0];
    context.require(may_equal(rows, own_rows), "the inputs have {} and {} rows", rows, own_rows);
    rows = merge(rows, own_rows);
    columns = columns + (widths.empty() ? product(dims.subspan(dims.size() == 1 ? 0 : 1)) : widths[i]);
  }
  context.set_dims({rows, columns});
}

void expand_array_feature_extractor(Expansion& e) {
  const Term x = e.input(0);
  const Term indices = e.input(1);
  e.require(is_among(indices.dtype(), {DataType::Int64, DataType::Undefined}),
            "the indices must be int64, not {}", indices.dtype());
  const Term picked = x.op("Gather", {indices.reshape({-1})}, {{"axis", std::int64_t{-1}}});
  // Exporters count on getting a row from a vector.
  const bool is_batch = x.type().dims && x.rank() > 1;
  e.set_output(is_batch ? picked : picked.op("Expand", {e.ints({1, 1})}));
}

void mapping_rule(ShapeContext& context) {
  context.output().dtype = DataType::Undefined;
  if (context.dtype(0) == DataType::Undefined) return;
  const Mapping map = mapping(context.node(), context.dtype(0));
  context.output().dtype = map.values.dtype();
  require_type(context, "X", 0, map.keys.dtype());
  context.set_dims(context.dims(0));
}

void one_hot_encoder_rule(ShapeContext& context) {
  context.output().dtype = DataType::Float32;
  const Tensor keys = categories(context.attributes());
  if (keys.dtype() == DataType::String) {
    require_type(context, "X", 0, DataType::String);
  } else {
    require_features(context);
  }
  Dims dims = context.dims(0);
  dims.emplace_back(keys.element_count());
  context.set_dims(std::move(dims));
}

void zip_map_rule(ShapeContext& context) {
  const Tensor keys = class_labels(context.attributes());
  const TypeInfo score{.dtype = DataType::Float32, .dims = Dims{}};
  context.output() =
      TypeInfo::container(ValueKind::Sequence, TypeInfo::container(ValueKind::Map, score, keys.dtype()));
  require_type(context, "X", 0, DataType::Float32);
  row_count(context);
  context.require(may_equal(context.dims(0).back(), keys.element_count()),
                  "there are {} labels for {} columns", keys.element_count(), context.dims(0).back());
}

/// Requires a map with such keys, and gives the type of its values.
DataType mapped_type(const ShapeContext& context, DataType key) {
  const TypeInfo& map = context.input(0);
  if (map.kind == ValueKind::Tensor && map.dtype == DataType::Undefined) throw Undetermined{};
  context.require(
      map.kind == ValueKind::Map && map.dtype == key && map.item && map.item->kind == ValueKind::Tensor,
      "the input must be a map from {} to single values", key);
  return map.item->dtype;
}

void dict_vectorizer_rule(ShapeContext& context) {
  const Tensor keys = vocabulary(context.attributes());
  context.output() = {.dims = Dims{1, keys.element_count()}};
  const DataType type = context.output().dtype = mapped_type(context, keys.dtype());
  context.require(is_feature_type(type) || type == DataType::String, "the map cannot hold {}", type);
}

void cast_map_rule(ShapeContext& context) {
  const CastMapParams params = cast_map_params(context.attributes());
  context.output() = {.dtype = params.to, .dims = Dims{1, params.is_sparse ? params.length : Dim::unknown()}};
  const DataType type = mapped_type(context, DataType::Int64);
  context.require(is_among(type, {DataType::Float32, DataType::String}), "the map cannot hold {}", type);
}

}  // namespace

void require_features(const ShapeContext& context, std::size_t index) {
  const DataType type = context.dtype(index);
  context.require(is_feature_type(type) || type == DataType::Undefined,
                  "features must be float32, float64, int32 or int64, not {}", type);
}

Dim row_count(const ShapeContext& context) {
  const Dims& dims = context.dims(0);
  context.require(dims.size() == 1 || dims.size() == 2, "the input must have one or two dimensions");
  return dims.size() == 1 ? 1 : dims[0];
}

Mapping mapping(const Node& node, DataType input) {
  const Attributes& attributes = node.attributes;
  Mapping map;
  if (node.op_type == "LabelEncoder" && node.opset >= 2) {
    map.keys = required_list_among(attributes, {"keys_int64s", "keys_floats", "keys_strings", "keys_tensor"});
    map.values = required_list_among(attributes,
                                     {"values_int64s", "values_floats", "values_strings", "values_tensor"});
  } else {
    map.keys = keys_among(attributes, {"cats_strings", "classes_strings"});
    map.values =
        node.op_type == "LabelEncoder" ? positions_of(map.keys) : keys_among(attributes, {"cats_int64s"});
    if (input != DataType::String) std::swap(map.keys, map.values);
  }
  for (const DataType type : {map.keys.dtype(), map.values.dtype()}) {
    if (!is_feature_type(type) && !is_among(type, {DataType::String, DataType::Int16}))
      fail(ErrorCode::InvalidModel, "keys and values cannot be {}", type);
  }
  if (map.keys.shape() != map.values.shape()) {
    fail(ErrorCode::InvalidModel, "there are {} keys and {} values", map.keys.element_count(),
         map.values.element_count());
  }
  map.fallback = fallback_value(attributes, map.values.dtype());
  return map;
}

Tensor categories(const Attributes& attributes) {
  return keys_among(attributes, {"cats_int64s", "cats_strings"});
}

Tensor vocabulary(const Attributes& attributes) {
  return keys_among(attributes, {"int64_vocabulary", "string_vocabulary"});
}

Tensor class_labels(const Attributes& attributes) {
  return keys_among(attributes, {"classlabels_int64s", "classlabels_ints", "classlabels_strings"});
}

Norm norm(const Attributes& attributes) {
  return named_choice<Norm>(attributes, "norm", {"MAX", "L1", "L2"});
}

CastMapParams cast_map_params(const Attributes& attributes) {
  constexpr std::array kTypes{DataType::Float32, DataType::String, DataType::Int64};
  const CastMapParams params{
      kTypes[named_choice<std::size_t>(attributes, "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})],
      named_choice<bool>(attributes, "map_form", {"DENSE", "SPARSE"}), attributes.get_int("max_map", 1)};
  if (params.is_sparse && params.length < 0) fail(ErrorCode::InvalidModel, "'max_map' cannot be negative");
  return params;
}

}  // namespace ml

void add_ml_operators(OperatorTable& table) {
  const auto add = [&](Operator op) {
    op.domain = kMlDomain;
    table.add(op);
  };
  add({.type = "ArrayFeatureExtractor", .inputs = {2}, .expand = ml::expand_array_feature_extractor});
  add({.type = "Binarizer", .rule = ml::binarizer_rule, .attributes = "threshold"});
  add({.type = "CastMap",
       .rule = ml::cast_map_rule,
       .attributes = "cast_to map_form max_map",
       .traits = kTakesContainers});
  add({.type = "CategoryMapper",
       .rule = ml::mapping_rule,
       .attributes = "cats_int64s cats_strings default_int64 default_string"});
  add({.type = "DictVectorizer",
       .rule = ml::dict_vectorizer_rule,
       .attributes = "int64_vocabulary string_vocabulary",
       .traits = kTakesContainers});
  add({.type = "FeatureVectorizer",
       .rule = ml::feature_vectorizer_rule,
       .inputs = {1, kVariadic},
       .attributes = "inputdimensions"});
  add({.type = "Imputer",
       .rule = ml::imputer_rule,
       .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"});
  add({.type = "LabelEncoder",
       .rule = ml::mapping_rule,
       .attributes = "classes_strings default_int64 default_string"});
  add({.type = "LabelEncoder",
       .since = 2,
       .rule = ml::mapping_rule,
       .attributes = "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
                     "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"});
  add({.type = "Normalizer", .rule = ml::normalizer_rule, .attributes = "norm"});
  add({.type = "OneHotEncoder",
       .rule = ml::one_hot_encoder_rule,
       .attributes = "cats_int64s cats_strings zeros"});
  add({.type = "Scaler", .rule = ml::scaler_rule, .attributes = "offset scale"});
  add({.type = "ZipMap", .rule = ml::zip_map_rule, .attributes = "classlabels_int64s classlabels_strings"});
  ml::add_vector_model_operators(table);
  ml::add_tree_operators(table);
}

}  // namespace ferrule::detail
