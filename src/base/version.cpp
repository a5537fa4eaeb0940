#include "ferrule/version.hpp"

namespace ferrule {

std::string_view version() { return FERRULE_VERSION; }

}  // namespace ferrule
