#include "ops/operators.hpp"

namespace ferrule::detail {

void add_signal_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
