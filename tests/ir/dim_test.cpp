#include "ir/dim.hpp"

#include <random>

#include "errors.hpp"

namespace ferrule::detail {
namespace {

class DimTest : public testing::Test {
 protected:
  SymbolTable symbols;
  Dim n = symbols.new_symbol("n");
  Dim m = symbols.new_symbol("m");
};

TEST_F(DimTest, EqualExpressionsAreTheSameDim) {
  EXPECT_TRUE(same((n + 1) * (m + 2), n * m + 2 * n + m + 2));
  EXPECT_TRUE((n + 3 - n).is(3));
  EXPECT_TRUE(floor_div(384 * n * m, 32 * m * n).is(12));
  EXPECT_TRUE(same(floor_div(n - 1, 2) + 1, ceil_div(n, Dim(2))));
  EXPECT_TRUE(same(min(n, INT64_MAX), n));
  EXPECT_TRUE(same(max(n + 2, 1), n + 2));
  EXPECT_TRUE(same(min(n, m), min(m, n)));
  EXPECT_EQ(to_string(Dims{2 * n - 1, min(n, 512), 3}), "[2*n-1,min(n,512),3]");
}

TEST_F(DimTest, NothingIsGuessed) {
  EXPECT_FALSE(same(n, symbols.new_symbol("n")));
  EXPECT_FALSE(same(Dim::unknown(), Dim::unknown()));
  EXPECT_FALSE(same(floor_div(n, 2) * 2, n));
  EXPECT_FALSE((n - 1).is_non_negative());
  EXPECT_TRUE((n + Dim::unknown()).is_unknown());
  EXPECT_TRUE(floor_div(n, 0).is_unknown());
  EXPECT_THAT([] { return Dim(INT64_MAX) + 1; }, fails_with(ErrorCode::OutOfMemory));
}

TEST_F(DimTest, BroadcastingIsAUnion) {
  const Dim both = broadcast(n, m).value();
  EXPECT_FALSE(same(both, n));
  EXPECT_TRUE(same(broadcast(m, both).value(), both));
  EXPECT_TRUE(same(broadcast(1, n).value(), n));
  EXPECT_TRUE(broadcast(n, 5).value().is(5));
  EXPECT_FALSE(broadcast(4, 5).has_value());
}

TEST_F(DimTest, WhatIsClaimedOfSymbolsHoldsForIntegers) {
  // Each expression is built once on symbols, and once for every pair of small sizes.
  constexpr int kSizes = 6;
  struct Expression {
    Dim symbolic;
    std::vector<Dim> values;
  };
  std::vector<Expression> pool = {{n, {}}, {m, {}}, {2, {}}, {3, {}}, {-1, {}}};
  for (int i = 0; i < kSizes * kSizes; ++i) {
    pool[0].values.emplace_back(i / kSizes);
    pool[1].values.emplace_back(i % kSizes);
    for (std::size_t constant = 2; constant < pool.size(); ++constant)
      pool[constant].values.push_back(pool[constant].symbolic);
  }
  const std::vector<Dim (*)(Dim, Dim)> operations = {operator+, operator-, operator*, floor_div, min, max};
  std::mt19937 random(1);
  while (pool.size() < 400) {
    const Expression a = pool[random() % std::min<std::size_t>(pool.size(), 40)];
    const Expression b = pool[random() % std::min<std::size_t>(pool.size(), 12)];
    const auto operation = operations[random() % operations.size()];
    Expression result{operation(a.symbolic, b.symbolic), {}};
    for (std::size_t i = 0; i < a.values.size(); ++i) {
      const Dim value = result.values.emplace_back(operation(a.values[i], b.values[i]));
      if (value.is_unknown()) continue;
      ASSERT_TRUE(may_equal(result.symbolic, value)) << to_string(result.symbolic);
      ASSERT_TRUE(!result.symbolic.is_non_negative() || value.value() >= 0) << to_string(result.symbolic);
      for (const Expression& other : pool) {
        ASSERT_TRUE(!same(other.symbolic, result.symbolic) || may_equal(other.values[i], value));
      }
    }
    pool.push_back(result);
  }
}

}  // namespace
}  // namespace ferrule::detail
