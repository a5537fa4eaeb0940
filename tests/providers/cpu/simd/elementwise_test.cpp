#include <bit>
#include <functional>
#include <limits>
#include <numbers>

#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

using Elementwise = MicrokernelTest;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct UnaryCase {
  UnaryFunction function;
  double (*exact)(double);
  double relative_error;
  double absolute_error = 0;
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

const std::vector<UnaryCase> kUnaryCases = {
    {{UnaryOp::Identity}, [](double x) { return x; }, 0},
    {{UnaryOp::Clamp, -1, 6}, [](double x) { return std::clamp(x, -1.0, 6.0); }, 0},
    {{UnaryOp::LeakyRelu, 0.25F}, [](double x) { return x < 0 ? x / 4 : x; }, 0},
    {{UnaryOp::HardSigmoid, 0.25F, 0.5F},
     [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); },
     0,
     1e-7},
    {{UnaryOp::HardSwish}, [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }, 3e-7, 2e-7},
    {{UnaryOp::Sigmoid}, sigmoid, 5e-7, 1e-8},
    {{UnaryOp::Swish, 2}, [](double x) { return x * sigmoid(2 * x); }, 5e-7, 1e-8},
    {{UnaryOp::Gelu}, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, 5e-7, 2e-7},
    {{UnaryOp::GeluTanh},
     [](double x) {
       return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
     },
     5e-7,
     1e-7},
    {{UnaryOp::Tanh}, [](double x) { return std::tanh(x); }, 4e-7},
    {{UnaryOp::Erf}, [](double x) { return std::erf(x); }, 3e-7},
    {{UnaryOp::Exp}, [](double x) { return std::exp(x); }, 2e-7, 2e-45},
    {{UnaryOp::Sin}, [](double x) { return std::sin(x); }, 2e-7},
    {{UnaryOp::Cos}, [](double x) { return std::cos(x); }, 2e-7},
    {{UnaryOp::Sqrt}, [](double x) { return std::sqrt(x); }, 6e-8},
    {{UnaryOp::Reciprocal}, [](double x) { return 1 / x; }, 6e-8, 2e-45},
    {{UnaryOp::Neg}, [](double x) { return -x; }, 0},
    {{UnaryOp::Abs}, [](double x) { return std::abs(x); }, 0},
};

TEST_P(Elementwise, UnaryFunctionsAreAccurate) {
  ASSERT_EQ(kUnaryCases.size(), kUnaryOpCount);
  std::vector<float> x = {kNan, kInfinity, 1e-30F, -1e-30F, 1e10F, -1e10F, 3e38F};
  for (int i = -12000; i <= 12000; ++i) x.push_back(static_cast<float>(i * std::abs(i)) / 1.3e6F);
  std::vector<float> y(x.size());
  for (const auto& [function, exact, relative_error, absolute_error] : kUnaryCases) {
    simd().unary(function, x.data(), y.data(), std::ssize(x));
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double wanted = exact(x[i]);
      const bool is_right = std::isnan(wanted) ? std::isnan(y[i])
                                               : y[i] == static_cast<float>(wanted) ||
                                                     std::abs(y[i] - wanted) <=
                                                         absolute_error + relative_error * std::abs(wanted);
      ASSERT_TRUE(is_right) << "op " << static_cast<int>(function.op) << " of " << x[i] << " is " << y[i]
                            << ", off by " << y[i] - wanted;
    }
  }
}

TEST_P(Elementwise, SinesKeepTheirDigitsNearTheirZeros) {
  std::vector<float> x;
  for (int quarters = 0; quarters < 100000; ++quarters)
    x.push_back(static_cast<float>(quarters * std::numbers::pi / 2));
  std::vector<float> y(x.size());
  for (const UnaryOp op : {UnaryOp::Sin, UnaryOp::Cos}) {
    simd().unary({op}, x.data(), y.data(), std::ssize(x));
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double wanted = op == UnaryOp::Sin ? std::sin(double{x[i]}) : std::cos(double{x[i]});
      ASSERT_NEAR(y[i], wanted, 2e-7 * std::abs(wanted)) << x[i];
    }
  }
}

TEST_P(Elementwise, AChainHasTheBitsOfItsLinks) {
  for (int64_t count = 1; count <= 40 * simd().lanes; ++count) {
    const std::array<float*, 3> operands = {floats(count).data(), floats(count).data(), floats(count).data()};
    std::vector<float> wanted(operands[0], operands[0] + count);
    float* value = wanted.data();
    std::vector<ChainLink> links(draw(1, 4));
    for (ChainLink& link : links) {
      link = {static_cast<ChainLink::Kind>(draw(0, 3)), kUnaryCases[draw(0, kUnaryOpCount - 1)].function,
              static_cast<BinaryOp>(draw(0, 5)), draw(ChainLink::kNumber, 2)};
      const int64_t step = link.operand == ChainLink::kNumber ? 0 : 1;
      const float* other = step == 0 ? &link.function.alpha : operands[link.operand];
      switch (link.kind) {
        case ChainLink::Kind::Unary: simd().unary(link.function, value, value, count); break;
        case ChainLink::Kind::Square: simd().binary(BinaryOp::Mul, value, 1, value, 1, value, count); break;
        case ChainLink::Kind::Binary: simd().binary(link.op, value, 1, other, step, value, count); break;
        case ChainLink::Kind::Reversed: simd().binary(link.op, other, step, value, 1, value, count); break;
      }
    }
    simd().chain(links, operands.data(), operands[1], count);
    for (int64_t i = 0; i < count; ++i)
      ASSERT_TRUE(operands[1][i] == wanted[i] || (std::isnan(operands[1][i]) && std::isnan(wanted[i])))
          << count;
  }
}

TEST_P(Elementwise, AResultDoesNotDependOnItsPlace) {
  for (const UnaryCase& test : kUnaryCases) {
    for (int64_t count = 0; count <= 2 * simd().lanes + 1; ++count) {
      const std::span<float> x = floats(count);
      const std::span<float> y = floats(count);
      simd().unary(test.function, x.data(), y.data(), count);
      for (int64_t i = 0; i < count; ++i) {
        simd().unary(test.function, &x[i], &x[i], 1);
        ASSERT_EQ(std::bit_cast<std::uint32_t>(x[i]), std::bit_cast<std::uint32_t>(y[i]));
      }
    }
  }
}

float exactly(BinaryOp op, float a, float b) {
  if (std::isnan(a) || std::isnan(b)) return kNan;
  return std::array{a + b, a - b, a * b, a / b, std::max(a, b), std::min(a, b)}[static_cast<std::size_t>(op)];
}

bool same_number(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

TEST_P(Elementwise, BinaryFunctionsWithEachStep) {
  for (int round = 0; round < 600; ++round) {
    const auto op = static_cast<BinaryOp>(round % 6);
    const int64_t count = draw(1, 3 * simd().lanes);
    const int64_t a_step = draw(0, 1);
    const int64_t b_step = a_step == 0 ? 1 : draw(0, 1);
    const std::span<float> a = floats(a_step == 0 ? 1 : count);
    const std::span<float> b = floats(b_step == 0 ? 1 : count);
    const std::span<float> y = floats(count);
    if (draw(0, 1) == 0) (draw(0, 1) == 0 ? a : b).back() = kNan;
    simd().binary(op, a.data(), a_step, b.data(), b_step, y.data(), count);
    for (int64_t i = 0; i < count; ++i)
      ASSERT_TRUE(same_number(y[i], exactly(op, a[i * a_step], b[i * b_step])));
  }
}

TEST_P(Elementwise, CombinesRows) {
  for (const BinaryOp op : {BinaryOp::Add, BinaryOp::Max, BinaryOp::Min}) {
    for (int64_t count = 1; count <= 6 * simd().lanes; ++count) {
      std::vector<float*> rows(draw(1, 4));
      for (float*& row : rows) row = floats(count).data();
      rows[draw(0, std::ssize(rows) - 1)][draw(0, count - 1)] = kNan;
      const std::span<float> y = floats(count);
      simd().combine_rows(op, rows.data(), std::ssize(rows), 0.5F, y.data(), count);
      for (int64_t i = 0; i < count; ++i) {
        float total = rows[0][i];
        for (const float* row : std::span(rows).subspan(1)) total = exactly(op, total, row[i]);
        ASSERT_TRUE(same_number(y[i], total / 2));
      }
    }
  }
}

TEST_P(Elementwise, Transposes) {
  for (int64_t rows = 1; rows <= 21; ++rows) {
    for (const int64_t columns : {1, 3, 4, 9, 37}) {
      const int64_t x_stride = columns + draw(0, 2);
      const int64_t y_stride = rows + columns % 2 * (rows % 3);
      const std::span<float> x = floats((rows - 1) * x_stride + columns);
      const std::span<float> y = floats((columns - 1) * y_stride + rows);
      const std::vector<float> before(y.begin(), y.end());
      simd().transpose(x.data(), x_stride, y.data(), y_stride, rows, columns);
      for (int64_t i = 0; i < std::ssize(y); ++i) {
        ASSERT_EQ(y[i], i % y_stride < rows ? x[i % y_stride * x_stride + i / y_stride] : before[i]);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, Elementwise, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
