#include "ir/shape_context.hpp"
#include "ops/einsum.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void det_rule(ShapeContext& context) {
  const Dims& dims = context.dims(0);
  context.require(dims.size() >= 2 && may_equal(dims[dims.size() - 2], dims.back()),
                  "the input must hold square matrices, but has the shape {}", dims);
  context.set_dims(Dims(dims.begin(), dims.end() - 2));
}

}  // namespace

void add_linear_algebra_operators(OperatorTable& table) {
  table.add({.type = "Det", .since = 11, .rule = det_rule});
  table.add({.type = "Einsum",
             .since = 12,
             .inputs = {1, kVariadic},
             .attributes = "equation",
             .expand = expand_einsum});
}

}  // namespace ferrule::detail
