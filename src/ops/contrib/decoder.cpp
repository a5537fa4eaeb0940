#include "ops/contrib/group_query_attention.hpp"
#include "ops/contrib/operators.hpp"

namespace ferrule::detail {

void add_contrib_decoder_operators(OperatorTable& table) { add_group_query_attention(table); }

}  // namespace ferrule::detail
