#include "ops/operators.hpp"

namespace ferrule::detail {

void add_recurrent_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
