// The registry, and the questions about providers that need no model.
#pragma once

#include "objects.hpp"

namespace ferrule::python {

void bind_providers(nb::module_& scope);

}  // namespace ferrule::python
