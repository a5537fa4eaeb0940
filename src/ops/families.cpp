#include "ops/families.hpp"

#include "ops/operators.hpp"

namespace ferrule::detail {

bool is_conversion(const Node& node) {
  return node.is("Cast") || node.is("CastLike") || node.is("BitCast") || node.is("DequantizeLinear");
}

// The family shares one shape rule.
bool is_reduction(const Node& node) {
  static const ShapeRule kRule = builtin_operators().lookup("ReduceSum", "", 1)->rule;
  return node.op->rule == kRule;
}

}  // namespace ferrule::detail
