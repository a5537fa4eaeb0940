#include "device_arrays.hpp"

#include <fmt/core.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "custom.hpp"
#include "dlpack.hpp"
#include "ferrule/memory.hpp"
#include "gil.hpp"
#include "selection.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using Sizes = std::vector<std::int64_t>;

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
      fmt::format("NumPy cannot read an array on {}. Run without output_device, or copy it with "
                  "ferrule.copy_into.",
                  to_string(array.tensor.device()))
          .c_str());
}

/// Completes the complaint of a conversion in `body`.
template <typename Body>
auto speaking_of(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const Unconvertible& problem) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("{} {}", subject, problem.what()));
  }
}

DataType element_type(nb::handle dtype) {
  const DataType type = speaking_of("the array", [&] { return to_data_type(dtype); });
  if (is_viewable(type)) return type;
  throw Error(ErrorCode::InvalidArgument, fmt::format("a DeviceArray cannot hold {}", to_string(type)));
}

DeviceId device_off_host(nb::handle name) {
  const DeviceId device = to_device(name, "device");
  if (!device.type.is_host_accessible()) return device;
  throw Error(ErrorCode::InvalidArgument, "a DeviceArray is never on the host. Use a NumPy array there.");
}

DeviceArray empty_array(const Sizes& shape, nb::handle dtype, nb::handle device) {
  const DataType type = element_type(dtype);
  const DeviceId place = device_off_host(device);
  return {result_without_gil([&] { return allocate(type, shape, place); })};
}

DeviceArray view_array(std::uintptr_t address, const Sizes& shape, nb::handle dtype, nb::handle device) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has an address only as a number.
  return {Tensor::view(reinterpret_cast<void*>(address), element_type(dtype), shape, {},
                       device_off_host(device))};
}

void copy_array(nb::handle source, nb::handle destination) {
  KeepAlive arrays;
  const Tensor from = speaking_of("the source", [&] {
    const std::optional<Tensor> on_device = to_device_tensor(source, arrays);
    return on_device ? *on_device : to_tensor(source, DataType::Undefined, arrays);
  });
  speaking_of("the destination", [&] {
    const std::optional<Tensor> on_device = to_device_tensor(destination, arrays);
    Tensor to = on_device ? *on_device : output_tensor(arrays.emplace_back(to_output_array(destination)));
    without_gil([&] { copy_into(from, to); });
    if (!on_device && !is_viewable(to.dtype())) copy_elements(to, arrays.back());
  });
}

}  // namespace

void bind_device_array(nb::module_& scope) {
  nb::class_<DeviceArray>(
      scope, "DeviceArray", nb::is_final(),
      "An array in a device's memory, such as an output that a run has left there. Pass it to a run, or to\n"
      "a library that takes DLPack, as in torch.from_dlpack(array).")
      .def_static("empty", empty_array, "shape"_a, "dtype"_a, "device"_a,
                  "A new array whose elements are not initialized.")
      .def_static("view", view_array, "address"_a, "shape"_a, "dtype"_a, "device"_a,
                  "A view of contiguous memory on the device, which must outlive it.")
      .def_prop_ro(
          "address",
          [](const DeviceArray& self) { return reinterpret_cast<std::uintptr_t>(self.tensor.bytes()); })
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
  scope.def("copy_into", copy_array, "source"_a, "destination"_a,
            "Copies between arrays of one type and shape, each on the host or on a device.");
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
