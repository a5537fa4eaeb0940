#pragma once

#include <gmock/gmock.h>

#include <string>

#include "ferrule/error.hpp"

namespace ferrule {

/// Matches a callable that throws an `Error` with this code, whose message contains `text`.
inline auto fails_with(ErrorCode code, const std::string& text = "") {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::code, code),
                                               testing::Property(&Error::what, testing::HasSubstr(text))));
}

}  // namespace ferrule
