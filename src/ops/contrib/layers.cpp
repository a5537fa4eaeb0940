#include "ops/contrib/operators.hpp"

namespace ferrule::detail {

void add_contrib_layers(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
