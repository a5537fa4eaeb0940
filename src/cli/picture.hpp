// A session's steps as a picture.
#pragma once

#include <string>
#include <vector>

#include "steps.hpp"

namespace ferrule::cli {

/// A graph in Graphviz's DOT language: a box for each step in its provider's colour, an arrow with its type
/// for each value, and a frame around the branches of a step. Names may hold any bytes.
std::string to_dot(const std::vector<StepInfo>& steps, const Credits& credits);

}  // namespace ferrule::cli
