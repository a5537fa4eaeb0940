#include "ferrule/tensor.hpp"

#include <array>

#include "errors.hpp"
#include "ferrule/text.hpp"
#include "ferrule/value.hpp"

namespace ferrule {
namespace {

using testing::ElementsAre;

TEST(Tensor, AViewSharesAndACloneDoesNot) {
  std::vector<float> pixels = {1, 2, 3, 4};
  const Tensor view = Tensor::view(pixels, {2, 2});
  const Tensor copy = view.clone();
  pixels[0] = 9;
  EXPECT_THAT(view.values<float>(), ElementsAre(9, 2, 3, 4));
  EXPECT_THAT(copy.values<float>(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(to_string(view.reshaped({4})), "float32[4]");
  EXPECT_FALSE(view.is_read_only());
  EXPECT_TRUE(Tensor::view(std::as_const(pixels), {4}).is_read_only());
}

TEST(Tensor, NarrowTypesArePacked) {
  EXPECT_EQ(Tensor::empty(DataType::Int4, {3}).byte_size(), 2);
  EXPECT_EQ(Tensor::empty(DataType::UInt2, {5}).byte_size(), 2);
  EXPECT_EQ(Tensor::empty(DataType::Float6E2M3, {4}).byte_size(), 3);
}

TEST(Tensor, BadArgumentsAreErrors) {
  alignas(8) std::array<float, 4> values{};
  const auto invalid = [](const std::string& text) { return fails_with(ErrorCode::InvalidArgument, text); };
  EXPECT_THAT([&] { Tensor::view(values, {5}); }, invalid("has 5 elements, but 4 were given"));
  EXPECT_THAT([&] { Tensor::view(values, {4}).data<int>(); }, invalid("cannot be read as int32"));
  EXPECT_THAT([&] { Tensor::view(&values[1], DataType::Int64, {1}); }, invalid("aligned to 8 bytes"));
  EXPECT_THAT([] { Tensor::empty(DataType::Float32, {-1}); }, invalid("negative size"));
  EXPECT_THAT([] { Tensor::empty(DataType::Float32, {1LL << 40, 1LL << 40}); },
              fails_with(ErrorCode::OutOfMemory));
  EXPECT_THAT([] { Tensor::empty(DataType::Float32, {1LL << 55}); }, fails_with(ErrorCode::OutOfMemory));
  EXPECT_THAT([] { return Shape(std::vector<std::int64_t>(kMaxRank + 1, 1)); },
              fails_with(ErrorCode::Unsupported));
}

TEST(DataType, NamesRoundTrip) {
  for (std::int64_t number = 1; const auto type = data_type_from_onnx(number); ++number) {
    EXPECT_EQ(parse_data_type(to_string(*type)), type);
  }
  EXPECT_EQ(to_string(DataType::Float6E3M2), "float6_e3m2fn");
  EXPECT_EQ(parse_data_type("undefined"), std::nullopt);
}

TEST(Value, EachKindHasOnlyItsOwnParts) {
  const Value map = Value::map(Tensor::from<std::int64_t>({7}, {1}), {Tensor::from<float>({0.5F}, {})});
  EXPECT_THAT(map.clone().keys().values<std::int64_t>(), ElementsAre(7));
  EXPECT_EQ(Value::optional(map).items()[0].kind(), ValueKind::Map);
  EXPECT_TRUE(Value::none().items().empty());
  EXPECT_THAT([&] { map.tensor(); }, fails_with(ErrorCode::InvalidArgument, "kind is map"));
  const NamedValues named = {{"a", map}};
  EXPECT_THAT([&] { named["b"]; }, fails_with(ErrorCode::InvalidArgument, "The names are: 'a'"));
}

TEST(Text, OnlyPrintableCharactersPass) {
  EXPECT_EQ(printable("caf\xc3\xa9 \xf0\x9f\x99\x82"), "caf\xc3\xa9 \xf0\x9f\x99\x82");
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b \xff \xc3"), "\\xc2\\x9b \\xff \\xc3");
}

}  // namespace
}  // namespace ferrule
