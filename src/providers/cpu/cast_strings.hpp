// Numbers as decimal text, whatever the locale.
#pragma once

#include "base/thread_pool.hpp"
#include "ferrule/tensor.hpp"
#include "ops/cast.hpp"

namespace ferrule::detail::cpu {

/// Writes the fewest digits that give the value back as a float64, if it is one, or else as a float32. The
/// special values are "INF", "-INF" and "NaN", and bools are "0" and "1".
void print_numbers(const Threads& threads, const Tensor& numbers, Tensor& strings);

/// Takes plain and scientific forms and the special values in any case, with white space around them. Other
/// text is an `InvalidArgument` error. An integer drops a fraction, and wraps as it would from int64.
void parse_numbers(const Threads& threads, const Tensor& strings, const Float8Rounding& rounding,
                   Tensor& numbers);

}  // namespace ferrule::detail::cpu
