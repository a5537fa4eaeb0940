#include "ops/operators.hpp"

namespace ferrule::detail {

void add_quantize_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
