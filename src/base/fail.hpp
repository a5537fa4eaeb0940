// Raising errors, and formatting Ferrule's types inside their messages.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "ferrule/data_type.hpp"
#include "ferrule/device.hpp"
#include "ferrule/error.hpp"
#include "ferrule/shape.hpp"
#include "ferrule/tensor.hpp"
#include "ferrule/text.hpp"

namespace ferrule::detail {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

/// A name from a model or a caller as it stands in a message: in single quotes, and printable.
std::string quote(std::string_view name);

/// Lets fmt print a type through its `to_string`.
template <typename T>
struct ToStringFormatter : fmt::formatter<std::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(to_string(value), context);
  }
};

}  // namespace ferrule::detail

template <>
struct fmt::formatter<ferrule::DataType> : ferrule::detail::ToStringFormatter<ferrule::DataType> {};
template <>
struct fmt::formatter<ferrule::DeviceId> : ferrule::detail::ToStringFormatter<ferrule::DeviceId> {};
template <>
struct fmt::formatter<ferrule::Shape> : ferrule::detail::ToStringFormatter<ferrule::Shape> {};
template <>
struct fmt::formatter<ferrule::Tensor> : ferrule::detail::ToStringFormatter<ferrule::Tensor> {};
