#include "ops/operators.hpp"

namespace ferrule::detail {

void add_transformer_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
