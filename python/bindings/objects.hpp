// nanobind, and the conversions of plain Python objects that every binding shares.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace ferrule::python {

namespace nb = nanobind;

/// Takes over the result of a C API call, which is null if that raised.
inline nb::object steal_or_raise(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

/// A class that is written in Python, such as "StepInfo".
inline nb::object package_class(const char* name) { return nb::module_::import_("ferrule").attr(name); }

inline std::string_view class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

inline bool is_mapping(nb::handle object) {
  return PyDict_Check(object.ptr()) ||
         nb::isinstance(object, nb::module_::import_("collections.abc").attr("Mapping"));
}

/// A new dict with the entries of any mapping.
inline nb::dict copy_to_dict(nb::handle mapping) {
  nb::dict result;
  result.update(mapping);
  return result;
}

}  // namespace ferrule::python

/// Stands in for nanobind's own caster, which refuses what is not UTF-8. Names and strings in a model are
/// arbitrary bytes, and cross as file names do, so that each comes back as it was.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!PyUnicode_Check(source.ptr())) return false;
    Py_ssize_t size = 0;
    if (const char* text = PyUnicode_AsUTF8AndSize(source.ptr(), &size)) {
      value.assign(text, size);
      return true;
    }
    PyErr_Clear();
    const auto encoded = steal<bytes>(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(encoded.c_str(), encoded.size());
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  }
};
