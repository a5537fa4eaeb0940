#include "session/ep_context.hpp"

namespace ferrule::detail {

bool turn_into_engines(Model& /*model*/, const Options& /*options*/, const ProviderSet& /*providers*/) {
  return false;
}

}  // namespace ferrule::detail
