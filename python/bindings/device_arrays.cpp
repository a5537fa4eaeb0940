#include "device_arrays.hpp"

#include <fmt/core.h>
#include <nanobind/stl/pair.h>

#include "dlpack.hpp"

namespace ferrule::python {
namespace {

struct DeviceArray {
  Tensor tensor;
};

bool is_contiguous(const DlpackTensor& tensor, const Tensor& view) {
  if (view.element_count() == 0) return true;
  auto expected = static_cast<std::intptr_t>(bit_width(tensor.dtype) / 8);
  for (std::size_t axis = tensor.shape.size(); axis-- > 0; expected *= tensor.shape[axis]) {
    if (tensor.shape[axis] != 1 && tensor.byte_strides[axis] != expected) return false;
  }
  return true;
}

Tensor view_of(const DlpackTensor& tensor) {
  const Shape shape = to_shape(tensor.shape);
  Tensor view = tensor.writable ? Tensor::view(tensor.data, tensor.dtype, shape, {}, tensor.device)
                                : Tensor::view(static_cast<const void*>(tensor.data), tensor.dtype, shape, {},
                                               tensor.device);
  if (is_contiguous(tensor, view)) return view;
  throw Unconvertible(
      fmt::format("is on {} and not contiguous in row-major order. Make it so there, as tensor.contiguous() "
                  "does in PyTorch.",
                  to_string(tensor.device)));
}

nb::tuple shape_of(const DeviceArray& array) {
  nb::list sizes;
  for (const std::int64_t size : array.tensor.shape()) sizes.append(size);
  return nb::tuple(sizes);
}

// Without it, numpy.asarray would wrap the object in an array of objects.
void refuse_numpy(const DeviceArray& array, const nb::args& /*dtype*/, const nb::kwargs& /*copy*/) {
  throw nb::type_error(
      fmt::format("NumPy cannot read an array on {}. Run without output_device, or copy it as "
                  "torch.from_dlpack(array).cpu() does.",
                  to_string(array.tensor.device()))
          .c_str());
}

}  // namespace

void bind_device_array(nb::module_& scope) {
  nb::class_<DeviceArray>(
      scope, "DeviceArray", nb::is_final(),
      "An output that a run has left in a device's memory. Pass it to another run, or to\n"
      "a library that takes DLPack, as in torch.from_dlpack(array).")
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype",
                   [](const DeviceArray& self) { return nb::borrow(numpy_dtype(self.tensor.dtype())); })
      .def_prop_ro(
          "device", [](const DeviceArray& self) { return to_string(self.tensor.device()); },
          "Such as 'cuda:0'.")
      .def("__dlpack__",
           [](nb::pointer_and_handle<DeviceArray> self, const nb::kwargs& keywords) {
             return export_dlpack(self.p->tensor, self.h, keywords);
           })
      .def("__dlpack_device__", [](const DeviceArray& self) { return dlpack_device(self.tensor.device()); })
      .def("__array__", refuse_numpy)
      .def("__repr__", [](const DeviceArray& self) {
        return fmt::format("<ferrule.DeviceArray {} on {}>", to_string(self.tensor),
                           to_string(self.tensor.device()));
      });
}

std::optional<Tensor> to_device_tensor(nb::handle object, KeepAlive& keep_alive) {
  if (is_array(object)) return std::nullopt;
  if (nb::isinstance<DeviceArray>(object)) {
    keep_alive.push_back(nb::borrow(object));
    return nb::cast<const DeviceArray&>(object).tensor;
  }
  if (!has_dlpack(object)) return std::nullopt;
  const std::optional<DlpackTensor> imported = import_cuda_dlpack(object);
  if (!imported) return std::nullopt;
  keep_alive.push_back(imported->owner);
  return view_of(*imported);
}

nb::object to_device_array(const Tensor& tensor) { return nb::cast(DeviceArray{tensor}); }

}  // namespace ferrule::python
