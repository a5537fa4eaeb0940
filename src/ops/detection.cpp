#include "ops/operators.hpp"

namespace ferrule::detail {

void add_detection_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
