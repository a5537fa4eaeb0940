// Lists of integers, such as axes, sizes and pads. Many are attributes in old opsets and inputs in new ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/shape_context.hpp"

namespace ferrule::detail {

/// For a rule: the attribute `name` or else the input at `index`, whose elements may be symbolic or unknown.
/// Nothing if the node has neither.
std::optional<Dims> optional_list(const ShapeContext& context, std::string_view name, std::size_t index);
Dims required_list(const ShapeContext& context, std::string_view name, std::size_t index);

/// The same list once a rule has accepted it. `input` is null if it is omitted.
std::optional<Ints> optional_list(const Node& node, std::string_view name, const Tensor* input);

/// The axes counted from the front. One that is out of range or repeated is an error.
std::vector<std::size_t> distinct_axes(std::span<const std::int64_t> axes, std::size_t rank);

/// Requires an input to have this type. It may be omitted, or of a type that is not known yet.
void require_type(const ShapeContext& context, std::string_view name, std::size_t index, DataType type);
/// Requires an input to be int32 or int64.
void require_index_type(const ShapeContext& context, std::string_view name, std::size_t index);
/// Requires an input to have one element, unless it is omitted.
void require_one_element(const ShapeContext& context, std::string_view name, std::size_t index);
/// Requires that none of the sizes is certainly negative.
void require_sizes(const ShapeContext& context, std::string_view name, const Dims& sizes);

}  // namespace ferrule::detail
