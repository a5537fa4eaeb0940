// Tensors of other libraries, such as PyTorch and JAX.
#pragma once

#include <cstdint>
#include <vector>

#include "ferrule/data_type.hpp"
#include "objects.hpp"

namespace ferrule::python {

struct DlpackTensor {
  void* data = nullptr;
  DataType dtype = DataType::Undefined;
  std::vector<std::intptr_t> shape{};
  std::vector<std::intptr_t> byte_strides{};
  bool writable = false;
  nb::object owner{};
};

inline bool has_dlpack(nb::handle object) { return nb::hasattr(object, "__dlpack__"); }

/// Borrows the memory of an object that `has_dlpack`. Throws `Unconvertible` unless the CPU can read it.
/// Unlike `numpy.from_dlpack`, it takes bfloat16 and the float8 types.
DlpackTensor import_dlpack(nb::handle object);

}  // namespace ferrule::python
