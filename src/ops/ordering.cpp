#include "ops/operators.hpp"

namespace ferrule::detail {

void add_ordering_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
