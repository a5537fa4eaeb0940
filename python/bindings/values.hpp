// The inputs and outputs of a run, to and from Python objects.
#pragma once

#include <vector>

#include "arrays.hpp"
#include "ferrule/model_info.hpp"
#include "ferrule/value.hpp"

namespace ferrule::python {

/// Values that may view the memory of Python objects, together with those objects.
struct BorrowedValues {
  NamedValues values;
  KeepAlive objects;
};

/// Converts a mapping of names to inputs. The declared types settle what Python leaves open, such as whether
/// a list is a tensor or a sequence; whether the result fits the model is for the session to say.
BorrowedValues to_inputs(nb::handle mapping, const ModelInfo& info);

/// Converts a mapping of names to output buffers. `objects` holds the array of each value, in order.
BorrowedValues to_output_buffers(nb::handle mapping);

/// Tensors become arrays, sequences lists, maps dicts, and optionals their item or None.
nb::dict to_dict(const NamedValues& values);

/// Bring the values that are not viewable up to date with their `arrays`, or the reverse.
void copy_in(const KeepAlive& arrays, NamedValues& values);
void copy_out(const NamedValues& values, const KeepAlive& arrays);

}  // namespace ferrule::python
