#include "arrays.hpp"

#include "ferrule/error.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "dlpack.hpp"

namespace ferrule::python {
namespace {

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

// NumPy's constructors steal the reference.
PyArray_Descr* new_descr(DataType type) {
  return reinterpret_cast<PyArray_Descr*>(numpy_dtype(type).inc_ref().ptr());
}

bool is_native_to_numpy(DataType type) { return type <= DataType::Complex128; }

DataType data_type(PyArray_Descr* descr) {
  // Each dtype has a class of its own. Its name takes longer to get than a small model takes to run.
  static std::unordered_map<PyTypeObject*, DataType> known;
  if (const auto found = known.find(Py_TYPE(descr)); found != known.end()) return found->second;

  const auto name = nb::cast<std::string>(nb::handle(reinterpret_cast<PyObject*>(descr)).attr("name"));
  const bool holds_strings = std::string_view("OSTU").find(descr->kind) != std::string_view::npos;
  const auto type = holds_strings ? DataType::String : parse_data_type(name);
  if (!type) {
    throw Unconvertible(fmt::format("has dtype {}, which ONNX lacks. Cast it to the model's type.", name));
  }
  return known[Py_TYPE(descr)] = *type;
}

DataType data_type(PyArrayObject* array) { return data_type(PyArray_DESCR(array)); }

Shape shape_of(PyArrayObject* array) {
  return to_shape({PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)});
}

// With null `data`, NumPy allocates the elements.
nb::object new_array(DataType type, std::span<const npy_intp> dims, const npy_intp* strides = nullptr,
                     void* data = nullptr, bool writable = true, nb::object owner = {}) {
  // NumPy limits the other sizes of an empty array too.
  npy_intp bytes = std::max<npy_intp>(static_cast<npy_intp>(bit_width(type) / 8), 1);
  for (const npy_intp size : dims) {
    if (size != 0 && __builtin_mul_overflow(bytes, size, &bytes))
      throw Error(ErrorCode::OutOfMemory, "a result has sizes that are too large for a NumPy array");
  }
  const int flags = data != nullptr && writable ? NPY_ARRAY_WRITEABLE : 0;
  nb::object array =
      steal_or_raise(PyArray_NewFromDescr(&PyArray_Type, new_descr(type), static_cast<int>(dims.size()),
                                          dims.data(), strides, data, flags, nullptr));
  if (data != nullptr && PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object array_from_dlpack(nb::handle object) {
  DlpackTensor tensor = import_dlpack(object);
  return new_array(tensor.dtype, tensor.shape, tensor.byte_strides.data(), tensor.data, tensor.writable,
                   std::move(tensor.owner));
}

// `numpy.asarray`, which finds the type itself if `descr` is null.
nb::object array_from_any(nb::handle object, PyArray_Descr* descr) {
  try {
    return steal_or_raise(PyArray_FromAny(object.ptr(), descr, 0, 0, 0, nullptr));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
    throw Unconvertible(fmt::format("cannot be made an array: {}", nb::str(error.value()).c_str()));
  }
}

// Whether `object` is a Python number that `type` can stand for, or lists of such to at most `depth`.
bool is_literal_of(DataType type, nb::handle object, std::size_t depth = kMaxRank) {
  PyObject* pointer = object.ptr();
  if (PyList_Check(pointer) || PyTuple_Check(pointer)) {
    if (depth == 0) return false;
    for (const nb::handle item : object) {
      if (!is_literal_of(type, item, depth - 1)) return false;
    }
    return true;
  }
  const bool is_complex = type == DataType::Complex64 || type == DataType::Complex128;
  if (PyLong_CheckExact(pointer)) return is_integer(type) || is_floating_point(type) || is_complex;
  if (PyFloat_CheckExact(pointer)) return is_floating_point(type) || is_complex;
  if (PyUnicode_Check(pointer) || PyBytes_Check(pointer)) return type == DataType::String;
  return PyComplex_CheckExact(pointer) && is_complex;
}

// NumPy rounds a number that is too large for a narrow float to infinity. `literal` is one of `type`.
void require_finite_stays_finite(DataType type, nb::handle literal) {
  // Halfway between the largest value and the next power of two.
  constexpr double kFloat16Overflow = 65520;
  constexpr double kFloat32Overflow = 0x1.ffffffp127;
  if (type != DataType::Float16 && type != DataType::Float32 && type != DataType::Complex64) return;
  if (PyList_Check(literal.ptr()) || PyTuple_Check(literal.ptr())) {
    for (const nb::handle item : literal) require_finite_stays_finite(type, item);
    return;
  }
  const auto overflows = [&](double part) {
    return std::isfinite(part) &&
           std::abs(part) >= (type == DataType::Float16 ? kFloat16Overflow : kFloat32Overflow);
  };
  const Py_complex number = PyFloat_CheckExact(literal.ptr())
                                ? Py_complex{PyFloat_AS_DOUBLE(literal.ptr()), 0}
                                : PyComplex_AsCComplex(literal.ptr());
  // An integer that no double can hold; NumPy refuses it next.
  if (number.real == -1) PyErr_Clear();
  if (!overflows(number.real) && !overflows(number.imag)) return;
  throw Unconvertible(fmt::format("holds {}, which is too large for {}. If you mean infinity, pass math.inf.",
                                  nb::repr(literal).c_str(), to_string(type)));
}

nb::object to_input_array(nb::handle object, DataType declared) {
  if (is_array(object)) return nb::borrow(object);
  if (PyArray_IsScalar(object.ptr(), Generic)) return array_from_any(object, nullptr);
  if (has_dlpack(object)) return array_from_dlpack(object);
  // Not for the types of ml_dtypes, which wrap or give NaN in silence when a number is out of range.
  const bool takes_declared =
      declared != DataType::Undefined && is_native_to_numpy(declared) && is_literal_of(declared, object);
  if (takes_declared) require_finite_stays_finite(declared, object);
  return array_from_any(object, takes_declared ? new_descr(declared) : nullptr);
}

void read_strings(PyObject* const* items, std::span<std::string> strings) {
  for (std::string& text : strings) {
    const nb::handle item = *items != nullptr ? *items : Py_None;
    ++items;
    if (PyBytes_Check(item.ptr())) {
      text.assign(PyBytes_AS_STRING(item.ptr()), PyBytes_GET_SIZE(item.ptr()));
    } else if (!nb::try_cast(item, text)) {
      throw Unconvertible(fmt::format(
          "holds a '{}' object at flat index {}. Pass only valid strings, or an array of a numeric type.",
          class_name(item), &text - strings.data()));
    }
  }
}

void write_strings(std::span<const std::string> strings, PyObject** items) {
  for (const std::string& text : strings) {
    Py_XSETREF(*items, nb::cast(text).release().ptr());
    ++items;
  }
}

// ml_dtypes keeps each narrow element in the low bits of a byte; a tensor is a stream of bits, lowest first.
void pack(std::span<const std::uint8_t> elements, std::size_t width, std::byte* out) {
  unsigned pending = 0;
  std::size_t bits = 0;
  for (const unsigned element : elements) {
    pending |= (element & ((1U << width) - 1)) << bits;
    bits += width;
    if (bits < 8) continue;
    *out++ = static_cast<std::byte>(pending);
    pending >>= 8U;
    bits -= 8;
  }
  if (bits > 0) *out = static_cast<std::byte>(pending);
}

void unpack(const std::byte* in, std::size_t width, std::span<std::uint8_t> elements) {
  unsigned pending = 0;
  std::size_t bits = 0;
  for (std::uint8_t& element : elements) {
    if (bits < width) {
      pending |= static_cast<unsigned>(*in++) << bits;
      bits += 8;
    }
    element = pending & ((1U << width) - 1);
    pending >>= width;
    bits -= width;
  }
}

// The elements of an array that mirrors `tensor`. Python code may have resized it since it was checked.
template <typename T>
std::span<T> mirrored_elements(nb::handle object, const Tensor& tensor) {
  PyArrayObject* array = as_array(object);
  if (PyArray_SIZE(array) != tensor.element_count() || PyArray_ITEMSIZE(array) != sizeof(T) ||
      !PyArray_ISCARRAY_RO(array)) {
    throw Unconvertible("has been resized or retyped in place.");
  }
  return {static_cast<T*>(PyArray_DATA(array)), static_cast<std::size_t>(tensor.element_count())};
}

const char* output_flaw(PyArrayObject* array) {
  if (!PyArray_ISWRITEABLE(array)) return "read-only";
  if (!PyArray_IS_C_CONTIGUOUS(array)) return "not contiguous";
  if (!PyArray_ISALIGNED(array)) return "not aligned";
  if (!PyArray_ISNOTSWAPPED(array)) return "not in native byte order";
  if (data_type(array) == DataType::String && !PyArray_ISOBJECT(array)) return "not of dtype object";
  return nullptr;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::handle numpy_dtype(DataType type) {
  // Never released: static destructors run after the interpreter has gone.
  static std::array<nb::handle, 256> dtypes;
  nb::handle& dtype = dtypes[static_cast<std::size_t>(type)];
  if (!dtype.is_valid()) {
    if (!is_native_to_numpy(type)) nb::module_::import_("ml_dtypes");  // It registers its names with NumPy.
    const std::string name(type == DataType::String ? "object" : to_string(type));
    dtype = nb::module_::import_("numpy").attr("dtype")(name).release();
  }
  return dtype;
}

DataType to_data_type(nb::handle dtype) {
  const nb::object descr = nb::module_::import_("numpy").attr("dtype")(dtype);
  return data_type(reinterpret_cast<PyArray_Descr*>(descr.ptr()));
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

Shape to_shape(std::span<const std::intptr_t> sizes) {
  if (sizes.size() > kMaxRank) {
    throw Unconvertible(
        fmt::format("has {} dimensions, but a tensor has at most {}.", sizes.size(), kMaxRank));
  }
  Shape shape;
  for (const std::intptr_t size : sizes) shape.push_back(size);
  return shape;
}

bool is_viewable(DataType type) { return type != DataType::String && bit_width(type) >= 8; }

Tensor to_tensor(nb::handle object, DataType declared, KeepAlive& keep_alive) {
  nb::object array = to_input_array(object, declared);
  const DataType type = data_type(as_array(array));
  const Shape shape = shape_of(as_array(array));
  if (type == DataType::String || !PyArray_ISCARRAY_RO(as_array(array))) {
    array = steal_or_raise(PyArray_FromArray(as_array(array), new_descr(type), NPY_ARRAY_CARRAY_RO));
  }
  if (!is_viewable(type)) {
    Tensor tensor = Tensor::empty(type, shape);
    copy_elements(array, tensor);
    return tensor;
  }
  const void* data = PyArray_DATA(as_array(array));
  keep_alive.push_back(std::move(array));
  return Tensor::view(data, type, shape);
}

nb::object to_output_array(nb::handle object) {
  if (!is_array(object) && !has_dlpack(object)) {
    throw Unconvertible(fmt::format("is a '{}' object. Pass an array from numpy.empty.", class_name(object)));
  }
  nb::object array = is_array(object) ? nb::borrow(object) : array_from_dlpack(object);
  if (const char* flaw = output_flaw(as_array(array))) {
    throw Unconvertible(
        fmt::format("is {}, so it cannot be written in place. Pass an array from numpy.empty.", flaw));
  }
  return array;
}

Tensor output_tensor(nb::handle array) {
  const DataType type = data_type(as_array(array));
  const Shape shape = shape_of(as_array(array));
  return is_viewable(type) ? Tensor::view(PyArray_DATA(as_array(array)), type, shape)
                           : Tensor::empty(type, shape);
}

nb::object to_array(const Tensor& tensor) {
  std::array<npy_intp, kMaxRank> storage;
  std::ranges::copy(tensor.shape(), storage.begin());
  const std::span dims(storage.data(), tensor.shape().rank());
  if (!is_viewable(tensor.dtype())) {
    nb::object array = new_array(tensor.dtype(), dims);
    copy_elements(tensor, array);
    return array;
  }
  auto* shared = new Tensor(tensor);
  nb::capsule owner(shared, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return new_array(tensor.dtype(), dims, nullptr, shared->bytes(), !tensor.is_read_only(), std::move(owner));
}

void copy_elements(const Tensor& from, nb::handle to) {
  if (from.dtype() == DataType::String) {
    write_strings(from.values<std::string>(), mirrored_elements<PyObject*>(to, from).data());
  } else {
    unpack(from.bytes(), bit_width(from.dtype()), mirrored_elements<std::uint8_t>(to, from));
  }
}

void copy_elements(nb::handle from, Tensor& to) {
  if (to.dtype() == DataType::String) {
    read_strings(mirrored_elements<PyObject*>(from, to).data(), to.values<std::string>());
  } else {
    pack(mirrored_elements<std::uint8_t>(from, to), bit_width(to.dtype()), to.bytes());
  }
}

}  // namespace ferrule::python
