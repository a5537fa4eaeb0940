// Scales and zero points that serve a whole tensor, in expansions.
#pragma once

#include <string_view>

#include "ops/expansion.hpp"

namespace ferrule::detail {

/// Whether the term is known to have exactly one element.
inline bool is_one_value(Term term) { return term.type().dims && product(term.dims()).is(1); }

/// A scale or zero point of the tensor `owner`. It may be omitted, but not have several elements.
inline Term as_scalar(const Expansion& e, Term term, std::string_view owner) {
  if (!term || term.type().has_rank(0)) return term;
  if (term.type().dims) {
    e.require(may_equal(product(term.dims()), 1),
              "the scale and zero point of '{}' must be one value each, not of the shape {}", owner,
              term.dims());
  }
  return term.reshape({});
}

}  // namespace ferrule::detail
