// The element type in which an expansion computes, so that 16-bit floats are rounded once and not at each
// step.
#pragma once

#include <initializer_list>

#include "ir/shape_context.hpp"
#include "ops/expansion.hpp"

namespace ferrule::detail {

/// float64 if one of the terms is, and otherwise float32. They must be floats or omitted.
inline DataType working_float_type(std::initializer_list<Term> terms) {
  DataType type = DataType::Float32;
  for (const Term& term : terms) {
    if (!term) continue;
    if (term.dtype() == DataType::Undefined) throw Undetermined{};
    if (!is_floating_point(term.dtype()))
      fail(ErrorCode::InvalidModel, "it takes floating-point numbers, not {}", term.dtype());
    if (term.dtype() == DataType::Float64) type = DataType::Float64;
  }
  return type;
}

}  // namespace ferrule::detail
