// Tensors to and from NumPy arrays. Only arrays.cpp sees NumPy's C API.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include "ferrule/tensor.hpp"
#include "objects.hpp"

namespace ferrule::python {

/// An object that cannot become a tensor. The message continues a sentence whose subject the catcher knows,
/// as in "is read-only".
struct Unconvertible : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The objects whose memory tensors view. A tensor cannot own one: it may be dropped without the GIL.
using KeepAlive = std::vector<nb::object>;

void import_numpy();

/// The `numpy.dtype` of a defined type. ml_dtypes is imported when one of its types is first needed.
nb::handle numpy_dtype(DataType type);

/// The type of whatever `numpy.dtype` takes.
DataType to_data_type(nb::handle dtype);

bool is_array(nb::handle object);

/// Throws `Unconvertible` if there are too many sizes.
Shape to_shape(std::span<const std::intptr_t> sizes);

/// Whether arrays and tensors lay this type out alike. Strings and types narrower than a byte must be copied.
bool is_viewable(DataType type);

/// Reads an array, a DLPack tensor or whatever else `numpy.asarray` takes, in place if its layout allows.
/// Python's own numbers, which have no dtype, take the `declared` one. Nothing else is ever cast.
Tensor to_tensor(nb::handle object, DataType declared, KeepAlive& keep_alive);

/// `object`, an array or a DLPack tensor, as an array that a run may write in place.
nb::object to_output_array(nb::handle object);
/// A writable view of such an array, or if its type is not viewable, a new tensor to `copy_elements` from.
Tensor output_tensor(nb::handle array);

/// An array that shares the ownership of a tensor's elements, or if they are not viewable, holds a copy.
nb::object to_array(const Tensor& tensor);

/// Copy between a tensor that is not viewable and a contiguous array of the same type and size.
void copy_elements(const Tensor& from, nb::handle to);
void copy_elements(nb::handle from, Tensor& to);

}  // namespace ferrule::python
