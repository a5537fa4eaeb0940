#include "ops/contrib/operators.hpp"

namespace ferrule::detail {

void add_contrib_quantized_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
