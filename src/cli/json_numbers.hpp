#pragma once

#include <string>
#include <string_view>

namespace ferrule::cli {

/// Respells the numbers that people and programs write and JSON forbids: +1, .5, 5., 007, and NaN or infinity
/// without quotes. All else stays as it is, for the parser to judge.
std::string with_standard_numbers(std::string_view json);

}  // namespace ferrule::cli
