// Keyword arguments to options.
#pragma once

#include <optional>

#include "ferrule/options.hpp"
#include "objects.hpp"

namespace ferrule::python {

/// Options, with the Python functions that their custom operators borrow.
struct SessionOptions : Options {
  nb::list functions;
};

/// An unknown name, or a value of the wrong type, is a `TypeError`. None stands for the default.
SessionOptions to_options(const nb::kwargs& keywords);
/// The same, for the names that `CompileOptions` has too.
SessionOptions to_compile_options(const nb::kwargs& keywords, std::string_view what = "compile option");

/// `timeout` is in seconds from now. `on_step` is None or a callable, which must outlive the result.
RunOptions to_run_options(const Cancellation* cancellation, std::optional<double> timeout,
                          nb::handle on_step);

}  // namespace ferrule::python
