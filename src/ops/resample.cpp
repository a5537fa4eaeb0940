#include "ops/operators.hpp"

namespace ferrule::detail {

void add_resample_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
