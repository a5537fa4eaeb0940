#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <vector>

#include "ir/shape_context.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();

TypeInfo list(Dims elements, DataType type = DataType::Int64) {
  return {.dtype = type, .dims = Dims{std::ssize(elements)}, .contents = elements};
}

TypeInfo scalar(Dim element, DataType type = DataType::Int64) {
  return {.dtype = type, .dims = Dims{}, .contents = Dims{element}};
}

TypeInfo infer(const std::string& op_type, const std::vector<TypeInfo>& inputs, Attributes attributes = {}) {
  Node node;
  node.op_type = op_type;
  node.attributes = std::move(attributes);
  std::vector<RuleInput> rule_inputs;
  for (const TypeInfo& input : inputs) rule_inputs.push_back({.type = &input});
  TypeInfo output;
  ShapeContext context(node, rule_inputs, {&output, 1}, false);
  builtin_operators().lookup(op_type, "", 18)->rule(context);
  return output;
}

TypeInfo cast(const TypeInfo& input, DataType to) {
  return infer("Cast", {input}, {{"to", static_cast<std::int64_t>(to)}});
}

void expect_contents(const TypeInfo& actual, const Dims& expected) {
  EXPECT_EQ(actual.contents ? to_string(*actual.contents) : "none", to_string(expected));
}

class ElementwiseContents : public testing::Test {
 protected:
  SymbolTable symbols;
  const Dim n = symbols.new_symbol("n");
  const Dim unknown = Dim::unknown();
};

TEST_F(ElementwiseContents, ArithmeticBroadcasts) {
  const TypeInfo shape = list({n * 4, 6});
  expect_contents(infer("Add", {shape, scalar(1)}), {n * 4 + 1, 7});
  expect_contents(infer("Sub", {scalar(1), shape}), {1 - n * 4, -5});
  expect_contents(infer("Mul", {shape, list({n})}), {n * n * 4, n * 6});
  expect_contents(infer("Div", {shape, scalar(4)}), {n, 1});
  expect_contents(infer("Mod", {shape, scalar(4)}), {0, 2});
  expect_contents(infer("Neg", {shape}), {n * -4, -6});
  expect_contents(infer("Max", {shape, scalar(0)}), {n * 4, 6});
  expect_contents(infer("Min", {shape, scalar(-1)}), {-1, -1});
  const TypeInfo column{.dtype = DataType::Int64, .dims = Dims{2, 1}, .contents = Dims{0, 1}};
  expect_contents(infer("Add", {column, shape}), {n * 4, 6, n * 4 + 1, 7});
}

TEST_F(ElementwiseContents, DivisionIsFollowedOnlyWhereItRoundsDown) {
  for (const char* op_type : {"Div", "Mod"}) {
    expect_contents(infer(op_type, {list({n - 1, -7, 7, 7, 3}), list({2, 2, -2, 0, 2})}),
                    {unknown, unknown, unknown, unknown, 1});
  }
}

TEST_F(ElementwiseContents, ComparisonsKnowThatSizesAreNotNegative) {
  const std::vector inputs{list({n, n, n, n + 1, n}), list({-1, 0, n, n, 5})};
  expect_contents(infer("Equal", inputs), {0, unknown, 1, 0, unknown});
  expect_contents(infer("Less", inputs), {0, 0, 0, 0, unknown});
  expect_contents(infer("LessOrEqual", inputs), {0, unknown, 1, 0, unknown});
  expect_contents(infer("Greater", inputs), {1, unknown, 0, 1, unknown});
  expect_contents(infer("GreaterOrEqual", inputs), {1, 1, 1, 1, unknown});
}

TEST_F(ElementwiseContents, Logic) {
  const std::vector inputs{list({0, 0, 1, 1}, DataType::Bool), list({0, 1, 0, 1}, DataType::Bool)};
  expect_contents(infer("And", inputs), {0, 0, 0, 1});
  expect_contents(infer("Or", inputs), {0, 1, 1, 1});
  expect_contents(infer("Xor", inputs), {0, 1, 1, 0});
  expect_contents(infer("Not", {inputs[0]}), {1, 1, 0, 0});
}

TEST_F(ElementwiseContents, TheTargetOfAnExportedExpandResolves) {
  const TypeInfo shape = list({n, -1, 8});
  const TypeInfo is_kept = infer("Equal", {shape, scalar(-1)});
  expect_contents(infer("Where", {is_kept, scalar(1), shape}), {n, 1, 8});
}

TEST_F(ElementwiseContents, WhatCouldWrapIsUnknown) {
  expect_contents(infer("Mul", {list({kLargest, n * kLargest, 3}), scalar(2)}), {unknown, unknown, 6});
  expect_contents(infer("Neg", {list({-kLargest - 1, 1})}), {unknown, -1});
  const TypeInfo narrow = list({1 << 30, 1}, DataType::Int32);
  expect_contents(infer("Add", {narrow, narrow}), {unknown, 2});
}

TEST_F(ElementwiseContents, CastKeepsWhatItCannotChange) {
  const TypeInfo wide = list({n, n + 1, kLargest, -2, 0});
  expect_contents(cast(wide, DataType::Int64), *wide.contents);
  expect_contents(cast(wide, DataType::Int32), {unknown, unknown, unknown, -2, 0});
  expect_contents(cast(wide, DataType::Bool), {unknown, 1, 1, 1, 0});
  EXPECT_FALSE(cast(wide, DataType::Float32).contents);
}

}  // namespace
}  // namespace ferrule::detail
