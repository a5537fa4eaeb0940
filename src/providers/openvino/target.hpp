#pragma once

#include <openvino/runtime/core.hpp>
#include <string>

#include "ferrule/options.hpp"

namespace ferrule::detail::openvino {

/// Where and how a session's models are compiled.
struct Target {
  ov::Core& core;
  /// Such as "CPU".
  std::string device;
  ov::AnyMap properties;
};

/// From `intra_threads` and the provider's part of `provider_options`. A device that is missing, and a
/// property that it does not have or cannot parse, are errors.
Target choose_target(const Options& options);

}  // namespace ferrule::detail::openvino
