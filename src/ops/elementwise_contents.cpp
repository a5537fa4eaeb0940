#include "ops/elementwise_contents.hpp"

#include <utility>

#include "ops/contents.hpp"

namespace ferrule::detail::contents {
namespace {

/// An overflow is an error in a size, but in a tensor it only wraps.
template <typename Compute>
Dim unless_overflow(const Compute& compute) {
  try {
    return compute();
  } catch (const Error&) {
    return Dim::unknown();
  }
}

Dim is_less(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return a.value() < b.value() ? 1 : 0;
  if ((a - b).is_non_negative()) return 0;
  return (b - a - 1).is_non_negative() ? 1 : Dim::unknown();
}

/// Division truncates, `floor_div` rounds down, and the two kinds of Mod differ likewise, but only below
/// zero.
bool roundings_agree(const Operands& x) { return x[0].is_non_negative() && x[1].is_non_negative(); }

/// The element of an input that is broadcast to the output's `index`.
Dim operand(const ShapeContext& context, std::size_t input, const Shape& index) {
  const Dims& dims = context.dims(input);
  const std::size_t missing = index.rank() - dims.size();
  Shape source;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    source.push_back(dims[axis].is(1) ? 0 : index[missing + axis]);
  }
  return content_at(context, input, source);
}

}  // namespace

void follow(ShapeContext& context, Function function) {
  bool has_any = false;
  for (std::size_t i = 0; i < context.input_count(); ++i) has_any |= context.followed_contents(i) != nullptr;
  if (!has_any) return;
  set_contents(context.output(), [&](Shape index) {
    Operands x;
    for (std::size_t i = 0; i < context.input_count(); ++i) x.at(i) = operand(context, i, index);
    return stored_as(context.output().dtype, unless_overflow([&] { return function(x); }));
  });
}

Dim add(const Operands& x) { return x[0] + x[1]; }
Dim subtract(const Operands& x) { return x[0] - x[1]; }
Dim multiply(const Operands& x) { return x[0] * x[1]; }
Dim divide(const Operands& x) { return roundings_agree(x) ? floor_div(x[0], x[1]) : Dim::unknown(); }
Dim remainder(const Operands& x) { return x[0] - divide(x) * x[1]; }
Dim negate(const Operands& x) { return x[0] * -1; }
Dim minimum(const Operands& x) { return min(x[0], x[1]); }
Dim maximum(const Operands& x) { return max(x[0], x[1]); }

Dim equal(const Operands& x) {
  if (same(x[0], x[1])) return 1;
  return less(x).is(1) || greater(x).is(1) ? 0 : Dim::unknown();
}

Dim less(const Operands& x) { return is_less(x[0], x[1]); }
Dim less_or_equal(const Operands& x) { return Dim(1) - greater(x); }
Dim greater(const Operands& x) { return is_less(x[1], x[0]); }
Dim greater_or_equal(const Operands& x) { return Dim(1) - less(x); }
Dim logical_not(const Operands& x) { return Dim(1) - x[0]; }

Dim where(const Operands& x) {
  if (x[0].is_constant()) return x[0].is(0) ? x[2] : x[1];
  return same(x[1], x[2]) ? x[1] : Dim::unknown();
}

Dim stored_as(DataType type, Dim value) {
  if (type == DataType::Bool) return unless_overflow([&] { return Dim(1) - equal({value, 0}); });
  if (type == DataType::Int64) return value;
  return value.is_constant() && std::in_range<std::int32_t>(value.value()) ? value : Dim::unknown();
}

}  // namespace ferrule::detail::contents
