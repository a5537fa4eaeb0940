#include "ops/operators.hpp"

namespace ferrule::detail {

void add_random_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
