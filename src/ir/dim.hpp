// Sizes that may be symbolic. A shape rule is written once against `Dim`: while a model loads it sees
// symbols, and in a run it sees integers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "ferrule/shape.hpp"

namespace ferrule::detail {

struct DimExpr;

/// An integer, an interned polynomial over symbols, or unknown. Arithmetic never guesses: what it cannot
/// express is unknown, and anything computed from an unknown is unknown. Integer overflow is an error.
///
/// There is no `==`, since the answer has three values. Ask `same` to rely on equality, and `may_equal` to
/// reject what is certainly wrong.
class Dim {
 public:
  constexpr Dim(std::int64_t value = 0) : value_(value) {}
  static Dim unknown();

  bool is_constant() const { return expr_ == nullptr; }
  bool is_unknown() const;
  /// Whether it is this very integer.
  bool is(std::int64_t value) const { return expr_ == nullptr && value_ == value; }
  /// The integer; only for a constant.
  std::int64_t value() const { return value_; }
  /// Whether it is certainly not negative. Symbols stand for sizes, so they are not.
  bool is_non_negative() const;

  /// Certainly equal. An unknown is not the same as anything.
  friend bool same(Dim a, Dim b) { return a.expr_ == b.expr_ && a.value_ == b.value_ && !a.is_unknown(); }

 private:
  friend struct DimExpr;
  explicit Dim(const DimExpr* expr) : expr_(expr) {}

  std::int64_t value_ = 0;
  const DimExpr* expr_ = nullptr;
};

using Dims = std::vector<Dim>;

/// Not certainly different.
inline bool may_equal(Dim a, Dim b) { return !a.is_constant() || !b.is_constant() || a.value() == b.value(); }

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// Rounds down, and cancels common factors: (384 * n) / (32 * n) is 12. Dividing by 0 gives unknown.
Dim floor_div(Dim a, Dim b);
/// Rounds up, for a positive `b`.
Dim ceil_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// The size that two sizes broadcast to; nothing if they certainly cannot.
std::optional<Dim> broadcast(Dim a, Dim b);
/// Of two sizes that must be equal, the one that says more.
inline Dim merge(Dim a, Dim b) { return b.is_constant() || a.is_unknown() ? b : a; }

Dim product(std::span<const Dim> dims);
bool same(std::span<const Dim> a, std::span<const Dim> b);
Dims to_dims(std::span<const std::int64_t> values);
/// The integers, if all of `dims` are constants.
std::optional<std::vector<std::int64_t>> to_constants(std::span<const Dim> dims);

std::string to_string(Dim dim);
/// Such as "[batch,12,64]".
std::string to_string(const Dims& dims);

/// Owns the symbols of one model and the expressions over them, and must outlive those. It serves one
/// thread at a time.
class SymbolTable {
 public:
  SymbolTable();
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;
  ~SymbolTable();

  /// A size that differs from all others. The name is only shown: two symbols may share one.
  Dim new_symbol(std::string name = "?");

 private:
  friend struct DimExpr;
  struct Store;
  std::unique_ptr<Store> store_;
};

}  // namespace ferrule::detail

template <>
struct fmt::formatter<ferrule::detail::Dim> : ferrule::detail::ToStringFormatter<ferrule::detail::Dim> {};
template <>
struct fmt::formatter<ferrule::detail::Dims> : ferrule::detail::ToStringFormatter<ferrule::detail::Dims> {};
