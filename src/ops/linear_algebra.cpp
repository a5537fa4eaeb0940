#include "ops/operators.hpp"

namespace ferrule::detail {

void add_linear_algebra_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
