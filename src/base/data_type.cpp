#include "ferrule/data_type.hpp"

#include <array>

namespace ferrule {
namespace {

enum class Family : std::uint8_t { Other, Float, Integer };

struct Row {
  std::string_view name;
  std::size_t bits;
  Family family;
};

// In the order of the enumeration.
constexpr auto kTypes = std::to_array<Row>({
    {"undefined", 0, Family::Other},
    {"float32", 32, Family::Float},
    {"uint8", 8, Family::Integer},
    {"int8", 8, Family::Integer},
    {"uint16", 16, Family::Integer},
    {"int16", 16, Family::Integer},
    {"int32", 32, Family::Integer},
    {"int64", 64, Family::Integer},
    {"string", 8 * sizeof(std::string), Family::Other},
    {"bool", 8, Family::Other},
    {"float16", 16, Family::Float},
    {"float64", 64, Family::Float},
    {"uint32", 32, Family::Integer},
    {"uint64", 64, Family::Integer},
    {"complex64", 64, Family::Other},
    {"complex128", 128, Family::Other},
    {"bfloat16", 16, Family::Float},
    {"float8_e4m3fn", 8, Family::Float},
    {"float8_e4m3fnuz", 8, Family::Float},
    {"float8_e5m2", 8, Family::Float},
    {"float8_e5m2fnuz", 8, Family::Float},
    {"uint4", 4, Family::Integer},
    {"int4", 4, Family::Integer},
    {"float4_e2m1fn", 4, Family::Float},
    {"float8_e8m0fnu", 8, Family::Float},
    {"uint2", 2, Family::Integer},
    {"int2", 2, Family::Integer},
    {"float6_e2m3fn", 6, Family::Float},
    {"float6_e3m2fn", 6, Family::Float},
});

const Row& row(DataType type) {
  const auto index = static_cast<std::size_t>(type);
  return kTypes[index < kTypes.size() ? index : 0];
}

}  // namespace

std::string_view to_string(DataType type) { return row(type).name; }

std::optional<DataType> parse_data_type(std::string_view name) {
  for (std::size_t i = 1; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DataType>(i);
  }
  return std::nullopt;
}

std::optional<DataType> data_type_from_onnx(std::int64_t number) {
  if (number < 1 || number >= std::ssize(kTypes)) return std::nullopt;
  return static_cast<DataType>(number);
}

std::size_t bit_width(DataType type) { return row(type).bits; }
bool is_floating_point(DataType type) { return row(type).family == Family::Float; }
bool is_integer(DataType type) { return row(type).family == Family::Integer; }

}  // namespace ferrule
