#include "ops/transfer.hpp"

#include "ir/shape_context.hpp"

namespace ferrule::detail {

void add_transfer_operator(OperatorTable& table) {
  table.add({.type = "Transfer",
             .rule = [](ShapeContext& context) { context.set_dims(context.dims(0)); },
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
