// Tensors to and from other libraries, such as PyTorch and JAX. Only dlpack.cpp sees DLPack's structs.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ferrule/tensor.hpp"
#include "objects.hpp"

namespace ferrule::python {

struct DlpackTensor {
  void* data = nullptr;
  DataType dtype = DataType::Undefined;
  std::vector<std::intptr_t> shape{};
  std::vector<std::intptr_t> byte_strides{};
  bool writable = false;
  nb::object owner{};
  DeviceId device{};
};

inline bool has_dlpack(nb::handle object) { return nb::hasattr(object, "__dlpack__"); }

/// Borrows the memory of an object that `has_dlpack`. Throws `Unconvertible` unless the CPU can read it.
/// Unlike `numpy.from_dlpack`, it takes bfloat16 and the float8 types.
DlpackTensor import_dlpack(nb::handle object);

/// The same for CUDA memory; nothing if it is in another. Work that is queued on CUDA's legacy default stream
/// from now on may use the elements.
std::optional<DlpackTensor> import_cuda_dlpack(nb::handle object);

/// What `__dlpack_device__` returns for a tensor in a device's memory.
std::pair<int, int> dlpack_device(DeviceId device);

/// What `__dlpack__` returns for such a tensor, whose memory `owner` keeps alive.
nb::object export_dlpack(const Tensor& tensor, nb::handle owner, const nb::kwargs& keywords);

}  // namespace ferrule::python
