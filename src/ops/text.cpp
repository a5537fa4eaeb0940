#include "ops/operators.hpp"

namespace ferrule::detail {

void add_text_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
