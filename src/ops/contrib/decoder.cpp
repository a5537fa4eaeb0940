#include "ops/contrib/operators.hpp"

namespace ferrule::detail {

void add_contrib_decoder_operators(OperatorTable& /*table*/) {}

}  // namespace ferrule::detail
