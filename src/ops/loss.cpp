#include "ops/operators.hpp"

namespace ferrule::detail {

void add_loss_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
