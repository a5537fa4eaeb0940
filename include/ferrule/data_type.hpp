#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace ferrule {

/// An element type. The numbers are those of ONNX's `TensorProto.DataType`.
enum class DataType : std::uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,
  Float6E3M2 = 28,
};

/// The name that NumPy and ml_dtypes use, such as "float32" or "float8_e4m3fn"; "string" for strings.
std::string_view to_string(DataType type);
std::optional<DataType> parse_data_type(std::string_view name);

/// The type with this number in an ONNX file, if Ferrule knows it.
std::optional<DataType> data_type_from_onnx(std::int64_t number);

/// Bits that one element takes in a tensor. Types narrower than a byte are packed as in ONNX, first element
/// in the lowest bits. A string element is a `std::string`.
std::size_t bit_width(DataType type);

bool is_floating_point(DataType type);
bool is_integer(DataType type);

/// The `DataType` of a C++ type; `Undefined` if there is none.
template <typename T>
constexpr DataType data_type_of() {
  using U = std::remove_cv_t<T>;
  if (std::is_same_v<U, float>) return DataType::Float32;
  if (std::is_same_v<U, double>) return DataType::Float64;
  if (std::is_same_v<U, bool>) return DataType::Bool;
  if (std::is_same_v<U, std::string>) return DataType::String;
  if (!std::is_integral_v<U>) return DataType::Undefined;
  constexpr bool kSigned = std::is_signed_v<U>;
  if (sizeof(U) == 1) return kSigned ? DataType::Int8 : DataType::UInt8;
  if (sizeof(U) == 2) return kSigned ? DataType::Int16 : DataType::UInt16;
  if (sizeof(U) == 4) return kSigned ? DataType::Int32 : DataType::UInt32;
  return kSigned ? DataType::Int64 : DataType::UInt64;
}

}  // namespace ferrule
