// The operator table's rows. `src/ops` fills it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "ir/versioned_table.hpp"

namespace ferrule::detail {

class Expansion;
class ShapeContext;
using ShapeRule = void (*)(ShapeContext&);
using ExpandFunction = void (*)(Expansion&);

inline constexpr std::size_t kVariadic = std::numeric_limits<std::size_t>::max();

/// How many inputs or outputs a node may list. The first `min` may not be omitted, and in a variadic list
/// none may, apart from the positions in `optional`.
struct Arity {
  std::size_t min = 1;
  std::size_t max = min;
  std::uint32_t optional = 0;
};

/// A set of input positions: `inputs_at(1, 2)`.
template <typename... Index>
constexpr std::uint32_t inputs_at(Index... index) {
  return ((1U << static_cast<unsigned>(index)) | ...);
}

enum Trait : std::uint8_t {
  /// Equal inputs give different results, so the node is never folded or merged.
  kRandom = 1U << 0U,
  /// The only output is the first input's elements under another shape, and may share its memory.
  kView = 1U << 1U,
  /// Each output element depends only on the elements at its place in the inputs, after broadcasting. The
  /// output may take the memory of the first or second input.
  kElementwise = 1U << 2U,
  /// Reads its input's shape and never its elements, which may not exist yet.
  kReadsShapeOnly = 1U << 3U,
  /// Inputs may be sequences, maps or optionals. Its kernel is then dynamic, and its rule serves only the
  /// load.
  kTakesContainers = 1U << 4U,
};

struct Operator {
  std::string_view type{};
  std::int64_t since = 1;
  /// May be null if there is an expansion, which then gives the types. Such an operator has no kernel.
  ShapeRule rule = nullptr;
  Arity inputs{};
  Arity outputs{};
  /// The attributes that are understood, separated by spaces. A node with another one is declined.
  std::string_view attributes{};
  /// The inputs whose elements the rule needs. In a run they are computed before the rule is called.
  std::uint32_t reads_values = 0;
  unsigned traits = 0;
  std::string_view domain{};
  /// The operator in terms of others, for a node that no provider accepts; or null.
  ExpandFunction expand = nullptr;

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool understands(std::string_view attribute) const;
  bool reads_value(std::size_t input) const { return input < 32 && (reads_values >> input & 1U) != 0; }
};

class OperatorTable : public VersionedTable<Operator> {
 public:
  void add(const Operator& op) { VersionedTable::add(op.type, op.domain, op.since, op); }
};

}  // namespace ferrule::detail
