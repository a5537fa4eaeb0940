#include "ir/dim.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/arithmetic.hpp"

namespace ferrule::detail {
namespace {

// Past these sizes an expression becomes unknown, which keeps inference linear in the graph.
constexpr std::size_t kMaxTerms = 8;
constexpr std::size_t kMaxFactors = 8;
constexpr std::size_t kMaxOperands = 16;
constexpr std::size_t kMaxText = 48;

enum class AtomKind : std::uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

/// A factor that the algebra cannot look into: a symbol, or a function of other dims.
struct Atom {
  AtomKind kind;
  Dims operands;
  bool non_negative;
  std::string text;
};

/// Sorted atom ids; empty for the constant term.
using Monomial = std::vector<std::size_t>;
/// Each monomial's coefficient, which is never zero.
using Polynomial = std::map<Monomial, std::int64_t>;

void add_term(Polynomial& sum, const Monomial& monomial, std::int64_t coefficient) {
  std::int64_t& total = sum[monomial];
  total = checked_add(total, coefficient);
  if (total == 0) sum.erase(monomial);
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  if (b == -1) return checked_mul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

/// An interned polynomial, and the operations that need to see inside `Dim` and `SymbolTable`.
struct DimExpr {
  using Store = SymbolTable::Store;
  using Identity = std::pair<std::int64_t, const DimExpr*>;

  const Polynomial* polynomial = nullptr;
  Store* store = nullptr;

  static Dim unknown() {
    static const DimExpr kUnknown;
    return Dim(&kUnknown);
  }
  static Identity identity(Dim dim) { return {dim.value_, dim.expr_}; }
  static Store* store_of(Dim dim) { return dim.is_constant() ? nullptr : dim.expr_->store; }
  /// For two known dims that are not both constant.
  static Store& store_of(Dim a, Dim b) { return *(a.is_constant() ? b : a).expr_->store; }

  static Polynomial expand(Dim dim) {
    if (!dim.is_constant()) return *dim.expr_->polynomial;
    return dim.is(0) ? Polynomial{} : Polynomial{{Monomial{}, dim.value()}};
  }

  static Dim intern(Store& store, Polynomial polynomial);
  static Dim function(AtomKind kind, Dims operands, bool non_negative, std::string text);
};

struct SymbolTable::Store {
  std::deque<Atom> atoms;
  std::map<std::pair<AtomKind, std::vector<DimExpr::Identity>>, Dim> functions;
  std::map<Polynomial, DimExpr> polynomials;

  Dim add_atom(Atom atom) {
    atoms.push_back(std::move(atom));
    return DimExpr::intern(*this, {{Monomial{atoms.size() - 1}, 1}});
  }
};

Dim DimExpr::intern(Store& store, Polynomial polynomial) {
  if (polynomial.empty()) return 0;
  if (polynomial.size() == 1 && polynomial.begin()->first.empty()) return polynomial.begin()->second;
  const auto too_long = [](const auto& term) { return term.first.size() > kMaxFactors; };
  if (polynomial.size() > kMaxTerms || std::ranges::any_of(polynomial, too_long)) return unknown();
  const auto entry = store.polynomials.try_emplace(std::move(polynomial)).first;
  entry->second = {&entry->first, &store};
  return Dim(&entry->second);
}

Dim DimExpr::function(AtomKind kind, Dims operands, bool non_negative, std::string text) {
  Store& store = store_of(operands.front(), operands.back());
  std::vector<Identity> key;
  for (const Dim operand : operands) key.push_back(identity(operand));
  if (kind != AtomKind::FloorDiv) std::ranges::sort(key);
  const auto [entry, is_new] = store.functions.try_emplace({kind, std::move(key)});
  if (is_new) {
    if (text.size() > kMaxText) text = "?";
    entry->second = store.add_atom({kind, std::move(operands), non_negative, std::move(text)});
  }
  return entry->second;
}

namespace {

/// The operands of a dim that is exactly one broadcast; otherwise the dim itself.
Dims broadcast_operands(Dim dim) {
  const Polynomial polynomial = DimExpr::expand(dim);
  const auto& [monomial, coefficient] = *polynomial.begin();
  if (polynomial.size() == 1 && coefficient == 1 && monomial.size() == 1) {
    const Atom& atom = DimExpr::store_of(dim)->atoms[monomial[0]];
    if (atom.kind == AtomKind::Broadcast) return atom.operands;
  }
  return {dim};
}

/// `a / b`, if `b` is one term that divides every term of `a`.
std::optional<Polynomial> exact_quotient(const Polynomial& a, const Polynomial& b) {
  const auto& [factors, divisor] = *b.begin();
  if (b.size() != 1 || divisor <= 0) return std::nullopt;
  Polynomial quotient;
  for (const auto& [monomial, coefficient] : a) {
    if (coefficient % divisor != 0 || !std::ranges::includes(monomial, factors)) return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(monomial, factors, std::back_inserter(rest));
    add_term(quotient, rest, coefficient / divisor);
  }
  return quotient;
}

Dim opaque_quotient(Dim a, Dim b) {
  return DimExpr::function(
      AtomKind::FloorDiv, {a, b}, a.is_non_negative() && b.is_non_negative(),
      fmt::format("floor(({})/{})", a, b.is_constant() ? to_string(b) : "(" + to_string(b) + ")"));
}

/// Takes whole multiples out, so that (h - 1) / 2 + 1 and (h + 1) / 2 are the same dim.
Dim quotient_by_constant(Dim a, std::int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  for (const auto& [monomial, coefficient] : DimExpr::expand(a)) {
    add_term(whole, monomial, floor_quotient(coefficient, divisor));
    add_term(rest, monomial, coefficient % divisor + (coefficient % divisor < 0 ? divisor : 0));
  }
  DimExpr::Store& store = *DimExpr::store_of(a);
  const Dim remainder = DimExpr::intern(store, std::move(rest));
  return DimExpr::intern(store, std::move(whole)) +
         (remainder.is_constant() ? 0 : opaque_quotient(remainder, divisor));
}

/// Whether `a <= b` is certain. Bounds such as INT64_MAX stand for "to the end", and must not overflow here.
bool certainly_at_most(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  if (b.is(INT64_MAX) || a.is(INT64_MIN)) return true;
  if (a.is_constant() && a.value() <= 0 && b.is_non_negative()) return true;
  const auto is_huge = [](Dim dim) {
    return dim.is_constant() && (dim.value() > INT64_MAX / 2 || dim.value() < INT64_MIN / 2);
  };
  return !is_huge(a) && !is_huge(b) && (b - a).is_non_negative();
}

}  // namespace

Dim Dim::unknown() { return DimExpr::unknown(); }

bool Dim::is_unknown() const { return expr_ != nullptr && expr_->store == nullptr; }

bool Dim::is_non_negative() const {
  if (is_constant()) return value_ >= 0;
  if (is_unknown()) return false;
  const auto atom_is = [&](std::size_t atom) { return expr_->store->atoms[atom].non_negative; };
  return std::ranges::all_of(*expr_->polynomial, [&](const auto& term) {
    return term.second > 0 && std::ranges::all_of(term.first, atom_is);
  });
}

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.value(), b.value());
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Polynomial sum = DimExpr::expand(a);
  for (const auto& [monomial, coefficient] : DimExpr::expand(b)) add_term(sum, monomial, coefficient);
  return DimExpr::intern(DimExpr::store_of(a, b), std::move(sum));
}

Dim operator-(Dim a, Dim b) { return a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.value(), b.value());
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Polynomial result;
  for (const auto& [left, left_coefficient] : DimExpr::expand(a)) {
    for (const auto& [right, right_coefficient] : DimExpr::expand(b)) {
      Monomial monomial;
      std::ranges::merge(left, right, std::back_inserter(monomial));
      add_term(result, monomial, checked_mul(left_coefficient, right_coefficient));
    }
  }
  return DimExpr::intern(DimExpr::store_of(a, b), std::move(result));
}

Dim floor_div(Dim a, Dim b) {
  if (a.is_unknown() || b.is_unknown() || b.is(0)) return Dim::unknown();
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.value(), b.value());
  if (b.is_constant() && b.value() > 0) return quotient_by_constant(a, b.value());
  if (auto quotient = exact_quotient(DimExpr::expand(a), DimExpr::expand(b))) {
    return DimExpr::intern(DimExpr::store_of(a, b), std::move(*quotient));
  }
  return opaque_quotient(a, b);
}

Dim ceil_div(Dim a, Dim b) { return floor_div(a - 1, b) + 1; }

Dim min(Dim a, Dim b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (certainly_at_most(a, b)) return a;
  if (certainly_at_most(b, a)) return b;
  return DimExpr::function(AtomKind::Min, {a, b}, a.is_non_negative() && b.is_non_negative(),
                           fmt::format("min({},{})", a, b));
}

Dim max(Dim a, Dim b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (certainly_at_most(a, b)) return b;
  if (certainly_at_most(b, a)) return a;
  return DimExpr::function(AtomKind::Max, {a, b}, a.is_non_negative() || b.is_non_negative(),
                           fmt::format("max({},{})", a, b));
}

std::optional<Dim> broadcast(Dim a, Dim b) {
  if (a.is(1) || same(a, b)) return b;
  if (b.is(1)) return a;
  if (!may_equal(a, b)) return std::nullopt;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();

  // Broadcasting is a union of sets, so that broadcasting with the same size again changes nothing.
  Dims operands = broadcast_operands(a);
  for (const Dim operand : broadcast_operands(b)) {
    if (std::ranges::none_of(operands, [&](Dim known) { return same(known, operand); })) {
      operands.push_back(operand);
    }
  }
  if (operands.size() > kMaxOperands) return Dim::unknown();
  // Sizes that broadcast are nearly always equal, so the plainest name reads best.
  std::string text = to_string(a);
  if (const std::string other = to_string(b); other != "?" && (text == "?" || other.size() < text.size())) {
    text = other;
  }
  return DimExpr::function(AtomKind::Broadcast, std::move(operands), true, std::move(text));
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

bool same(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, [](Dim left, Dim right) { return same(left, right); });
}

Dims to_dims(std::span<const std::int64_t> values) { return {values.begin(), values.end()}; }

std::optional<std::vector<std::int64_t>> to_constants(std::span<const Dim> dims) {
  if (!std::ranges::all_of(dims, &Dim::is_constant)) return std::nullopt;
  std::vector<std::int64_t> values(dims.size());
  std::ranges::transform(dims, values.begin(), &Dim::value);
  return values;
}

std::string to_string(Dim dim) {
  if (dim.is_constant()) return std::to_string(dim.value());
  if (dim.is_unknown()) return "?";
  std::string text;
  const Polynomial polynomial = DimExpr::expand(dim);
  for (auto term = polynomial.rbegin(); term != polynomial.rend(); ++term) {
    const auto& [monomial, coefficient] = *term;
    std::vector<std::string> factors;
    if (coefficient != 1 || monomial.empty()) factors.push_back(std::to_string(coefficient));
    for (const std::size_t atom : monomial) factors.push_back(DimExpr::store_of(dim)->atoms[atom].text);
    text += fmt::format("{}{}", text.empty() || coefficient < 0 ? "" : "+", fmt::join(factors, "*"));
  }
  return text;
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ",")); }

SymbolTable::SymbolTable() : store_(std::make_unique<Store>()) {}
SymbolTable::~SymbolTable() = default;

Dim SymbolTable::new_symbol(std::string name) {
  return store_->add_atom({AtomKind::Symbol, {}, true, std::move(name)});
}

}  // namespace ferrule::detail
