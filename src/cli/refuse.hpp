#pragma once

#include <fmt/core.h>

#include <utility>

#include "ferrule/error.hpp"

namespace ferrule::cli {

/// Throws the error for an input that the user must correct.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::InvalidArgument, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ferrule::cli
