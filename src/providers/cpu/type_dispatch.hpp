// From an element type known at run time to code written for its C++ type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"
#include "base/float16.hpp"
#include "ferrule/data_type.hpp"

namespace ferrule::detail::cpu {

/// A set of element types, as a value: `kFloats + kIntegers`.
template <typename... T>
struct TypeList {};

template <typename... A, typename... B>
constexpr TypeList<A..., B...> operator+(TypeList<A...> /*a*/, TypeList<B...> /*b*/) {
  return {};
}

inline constexpr TypeList<float, double> kFloats;
inline constexpr TypeList<Float16, BFloat16> kHalfFloats;
inline constexpr TypeList<std::int8_t, std::int16_t, std::int32_t, std::int64_t> kSignedIntegers;
inline constexpr TypeList<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t> kUnsignedIntegers;
inline constexpr TypeList<bool> kBool;
inline constexpr auto kIntegers = kSignedIntegers + kUnsignedIntegers;
/// The types that C++ does arithmetic in.
inline constexpr auto kNumbers = kFloats + kIntegers;
/// Those of 32 bits and more, which the standard allows in sums and products over many elements.
inline constexpr auto kWideNumbers =
    kFloats + TypeList<std::int32_t, std::int64_t, std::uint32_t, std::uint64_t>{};

/// `data_type_of`, for the 16-bit floats too.
template <typename T>
inline constexpr DataType kDataType = data_type_of<T>();
template <>
inline constexpr DataType kDataType<Float16> = DataType::Float16;
template <>
inline constexpr DataType kDataType<BFloat16> = DataType::BFloat16;

/// For `input_types`.
template <typename... T>
std::vector<DataType> data_types(TypeList<T...> /*types*/) {
  return {kDataType<T>...};
}

/// The type that arithmetic on `type` is done in: float32 for the 16-bit floats, and otherwise itself.
constexpr DataType computed_type(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16 ? DataType::Float32 : type;
}

/// For a type whose elements are whole bytes.
inline std::int64_t byte_width(DataType type) { return static_cast<std::int64_t>(bit_width(type) / 8); }

/// Returns `body(T{})` for the `T` that is `type`. The kernel's check must have declined all other types.
///
///     dispatch(kFloats, x.dtype(), [&]<typename T>(T) { negate(x.data<T>(), y.data<T>(), count); });
template <typename First, typename... Rest, typename Body>
auto dispatch(TypeList<First, Rest...> /*types*/, DataType type, const Body& body) {
  if (type == kDataType<First>) return body(First{});
  if constexpr (sizeof...(Rest) > 0) {
    return dispatch(TypeList<Rest...>{}, type, body);
  } else {
    fail(ErrorCode::Internal, "a kernel was given {}, which it should have declined", type);
  }
}

/// Returns `body(T{})` for the unsigned integer of 1, 2, 4 or 8 bytes, for code that only moves elements.
template <typename Body>
auto dispatch_width(std::int64_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(std::uint8_t{});
    case 2: return body(std::uint16_t{});
    case 4: return body(std::uint32_t{});
    case 8: return body(std::uint64_t{});
    default: fail(ErrorCode::Internal, "a kernel was given elements of {} bytes", bytes);
  }
}

}  // namespace ferrule::detail::cpu
