#include "ops/elementwise_contents.hpp"

#include <algorithm>
#include <utility>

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

/// The number of elements, if it is known and small enough for contents.
std::optional<std::size_t> small_count(const TypeInfo& type) {
  if (!type.dims) return std::nullopt;
  std::int64_t count = 1;
  for (const Dim dim : *type.dims) {
    if (!dim.is_constant() || dim.value() > kMaxContents) return std::nullopt;
    count *= dim.value();
    if (count > kMaxContents) return std::nullopt;
  }
  return static_cast<std::size_t>(count);
}

/// What an input gives to the output's element `index` of `count`. Only single elements are broadcast.
Dim operand(const Dims* elements, std::size_t index, std::size_t count) {
  if (elements == nullptr) return Dim::unknown();
  if (elements->size() == 1) return elements->front();
  return elements->size() == count ? (*elements)[index] : Dim::unknown();
}

}  // namespace

void follow(ShapeContext& context, Function function) {
  TypeInfo& output = context.output();
  std::array<const Dims*, std::tuple_size_v<Operands>> inputs{};
  if (!has_contents(output.dtype) || context.input_count() > inputs.size()) return;
  for (std::size_t i = 0; i < context.input_count(); ++i) inputs[i] = context.followed_contents(i);
  const std::optional<std::size_t> count = small_count(output);
  if (!count || std::ranges::none_of(inputs, [](const Dims* input) { return input != nullptr; })) return;

  Dims result;
  for (std::size_t index = 0; index < *count; ++index) {
    Operands x;
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = operand(inputs[i], index, *count);
    result.push_back(stored_as(output.dtype, unless_overflow([&] { return function(x); })));
  }
  if (!std::ranges::all_of(result, &Dim::is_unknown)) output.contents = std::move(result);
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
