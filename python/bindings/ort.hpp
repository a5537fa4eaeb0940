// ferrule/ort.hpp, for the package ferrule.ort.
#pragma once

#include "objects.hpp"

namespace ferrule::python {

void bind_ort(nb::module_& scope);

}  // namespace ferrule::python
