// The inputs of `run`, `bench` and `compile`: read from files, or made up.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferrule/model_info.hpp"
#include "ferrule/value.hpp"

namespace ferrule::cli {

struct InputRequest {
  /// Each is "name=path".
  std::vector<std::string> files{};
  /// What becomes of the inputs that have no file.
  enum class Others : std::uint8_t { Refuse, MakeUp, LeaveOut } others = Others::Refuse;
  std::uint64_t seed = 0;
};

/// Made-up inputs agree with the given ones on named dimensions. Other open dimensions are taken as 1, with a
/// note on standard error.
NamedValues gather_inputs(const InputRequest& request, const ModelInfo& info);

/// Such as "float32[1,3]" or "sequence of 2".
std::string describe(const Value& value);

}  // namespace ferrule::cli
