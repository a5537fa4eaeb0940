// Following the elements of small integer tensors through operators that only move them.
#pragma once

#include <cstddef>

#include "base/function_ref.hpp"
#include "ir/shape_context.hpp"

namespace ferrule::detail {

/// Sets the contents of an output from `element(index)`, where `index` has one coordinate for each axis. It
/// does nothing unless the output has a type with contents and a small, static shape.
void set_contents(TypeInfo& output, FunctionRef<Dim(Shape index)> element);

/// One element of an input; unknown if its contents are not followed or `index` is outside its shape.
Dim content_at(const ShapeContext& context, std::size_t input, const Shape& index);

/// For an output whose elements come from the first input. `to_source` turns an index into the output into
/// the index of that element in the input, and is called only if the input has a static shape.
void move_contents(ShapeContext& context, FunctionRef<void(Shape& index)> to_source, std::size_t output = 0);

}  // namespace ferrule::detail
