#include "ops/operators.hpp"

namespace ferrule::detail {

void add_ml_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
