// The inputs that a compiled model is checked with.
#pragma once

#include <string_view>

#include "ferrule/session.hpp"

namespace ferrule::detail {

struct Sample {
  NamedValues inputs;
  NamedValues outputs;
};

/// Runs the source on the given inputs, and on made-up ones for the others. Those have the shapes in `shapes`
/// where it names them, as in "images:1x3x640x640,mask:1x640". They are the same in every call.
Sample run_sample(const Session& source, const NamedValues& given, std::string_view shapes);

}  // namespace ferrule::detail
