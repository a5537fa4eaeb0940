// ferrule.compile.
#pragma once

#include "objects.hpp"

namespace ferrule::python {

void bind_compile(nb::module_& scope);

}  // namespace ferrule::python
