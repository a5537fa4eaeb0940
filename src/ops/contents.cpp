#include "ops/contents.hpp"

#include <algorithm>

namespace ferrule::detail {

void set_contents(TypeInfo& output, FunctionRef<Dim(Shape index)> element) {
  if (!has_contents(output.dtype)) return;
  const std::optional<Shape> shape = output.static_shape();
  if (!shape || shape->element_count() > kMaxContents) return;

  Dims contents(static_cast<std::size_t>(shape->element_count()));
  for (std::size_t position = 0; position < contents.size(); ++position) {
    Shape index = *shape;
    auto rest = static_cast<std::int64_t>(position);
    for (std::size_t axis = shape->rank(); axis-- > 0; rest /= (*shape)[axis]) {
      index[axis] = rest % (*shape)[axis];
    }
    contents[position] = element(index);
  }
  if (contents.empty() || !std::ranges::all_of(contents, &Dim::is_unknown)) {
    output.contents = std::move(contents);
  }
}

Dim content_at(const ShapeContext& context, std::size_t input, const Shape& index) {
  const Dims* contents = context.followed_contents(input);
  const std::optional<Shape> shape = context.input(input).static_shape();
  if (contents == nullptr || !shape) return Dim::unknown();

  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < shape->rank(); ++axis) {
    if (index[axis] < 0 || index[axis] >= (*shape)[axis]) return Dim::unknown();
    position = position * (*shape)[axis] + index[axis];
  }
  return (*contents)[static_cast<std::size_t>(position)];
}

void move_contents(ShapeContext& context, FunctionRef<void(Shape& index)> to_source, std::size_t output) {
  if (context.followed_contents(0) == nullptr || !context.input(0).static_shape()) return;
  set_contents(context.output(output), [&](Shape index) {
    to_source(index);
    return content_at(context, 0, index);
  });
}

}  // namespace ferrule::detail
