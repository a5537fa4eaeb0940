#include "ir/custom_table.hpp"

namespace ferrule::detail {

CustomTable::CustomTable(std::span<const CustomOperator> operators) {
  for (const CustomOperator& op : operators) {
    const auto require = [&](bool condition, std::string_view problem) {
      if (condition) return;
      fail(ErrorCode::InvalidArgument, "the custom operator {} {}",
           quote(op.domain.empty() ? op.type : op.domain + "::" + op.type), problem);
    };
    require(!op.type.empty(), "has no type. Give it the op_type of its nodes.");
    require(op.domain != kFerruleDomain, "is of a reserved domain. Choose another.");
    require(op.since >= 1, "has a 'since' below 1, which is the first version of any domain.");
    require(op.shape_rule && op.kernel, "needs both a shape_rule and a kernel.");
    const auto* known = lookup(op.type, op.domain, op.since);
    require(known == nullptr || (*known)->since != op.since,
            "is given twice with the same 'since'. Remove one.");
    add(op.type, op.domain, op.since, std::make_shared<const CustomOperator>(op));
  }
}

void mark_custom(Node& node, std::shared_ptr<const CustomOperator> op) {
  node.custom = std::move(op);
  // Passes know the standard's operators by the empty domain, which this spelling never equals.
  if (node.domain.empty()) node.domain = "ai.onnx";
}

}  // namespace ferrule::detail
