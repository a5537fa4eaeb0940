#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/versioned_table.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail {

using KernelFactory = std::function<std::unique_ptr<Kernel>(KernelSetup&)>;

/// Gives the reason if a kernel cannot run this node, such as "Conv is not implemented for float64".
using KernelCheck = std::function<std::optional<std::string>(const Node&)>;

struct KernelEntry {
  KernelFactory create;
  /// Empty if every valid node is accepted.
  KernelCheck check{};
};

class KernelRegistry : public VersionedTable<KernelEntry> {
 public:
  using VersionedTable::add;

  /// Adds an operator of the default domain.
  void add(std::string_view type, std::int64_t since, KernelFactory create, KernelCheck check = {}) {
    add(type, "", since, {std::move(create), std::move(check)});
  }

  /// Why no kernel here can run the node; nothing if one can.
  std::optional<std::string> decline_reason(const Node& node) const;

  /// The node must be one that is not declined.
  std::unique_ptr<Kernel> create(KernelSetup& setup) const;
};

using RunFunction = void (*)(const KernelContext&);
using PrepareFunction = void (*)(KernelContext&);

/// The factory of a kernel that is a plain function, or two.
KernelFactory plain_kernel(RunFunction run, PrepareFunction prepare = nullptr);
/// The factory of a dynamic kernel that is a plain function.
KernelFactory dynamic_kernel(RunFunction run);

/// Accepts nodes whose input at `index` has one of these element types.
KernelCheck input_types(std::vector<DataType> types, std::size_t index = 0);

}  // namespace ferrule::detail
