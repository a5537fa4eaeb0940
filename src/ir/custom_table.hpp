// The operators that a user brings to one session.
#pragma once

#include <memory>
#include <span>

#include "ferrule/extend/operator.hpp"
#include "ir/versioned_table.hpp"

namespace ferrule::detail {

class CustomTable : public VersionedTable<std::shared_ptr<const CustomOperator>> {
 public:
  CustomTable() = default;
  /// Copies the operators. One that is incomplete, or given twice, is an `InvalidArgument` error.
  explicit CustomTable(std::span<const CustomOperator> operators);
};

/// Makes the node a call of `op`. It then no longer `is` any standard operator, so no pass mistakes it.
void mark_custom(Node& node, std::shared_ptr<const CustomOperator> op);

}  // namespace ferrule::detail
