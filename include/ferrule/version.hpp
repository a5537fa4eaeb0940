#pragma once

#include <string_view>

namespace ferrule {

/// The version of the loaded library, as "major.minor.patch".
std::string_view version();

}  // namespace ferrule
