// Checks for expansions whose parts would broadcast a wrong input, or refuse it without naming it. They pass
// an input that is omitted, and whatever is not known yet.
#pragma once

#include <algorithm>
#include <string_view>

#include "ops/expansion.hpp"

namespace ferrule::detail {

/// One size of a term. A negative axis counts from the back.
inline Dim known_size(Term term, std::int64_t axis) {
  if (!term.type().dims || axis >= term.rank() || axis < -term.rank()) return Dim::unknown();
  return term.dims()[static_cast<std::size_t>(axis < 0 ? axis + term.rank() : axis)];
}

inline void check_rank(std::string_view name, Term term, std::int64_t rank) {
  if (!term || !term.type().dims || term.rank() == rank) return;
  fail(ErrorCode::InvalidModel, "'{}' must have {} dimensions, but has the shape {}", name, rank,
       term.dims());
}

inline void check_shape(std::string_view name, Term term, const Dims& wanted) {
  if (!term || !term.type().dims || std::ranges::equal(term.dims(), wanted, may_equal)) return;
  fail(ErrorCode::InvalidModel, "'{}' must have the shape {}, not {}", name, wanted, term.dims());
}

/// Like `check_shape`, but any size may be 1.
inline void check_broadcasts(std::string_view name, Term term, const Dims& wanted) {
  const auto fits = [](Dim given, Dim size) { return given.is(1) || may_equal(given, size); };
  if (!term || !term.type().dims || !std::ranges::equal(term.dims(), wanted, fits))
    check_shape(name, term, wanted);
}

}  // namespace ferrule::detail
