// What the two ways to make a session share.
#pragma once

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>

#include <memory>
#include <span>

#include "ferrule/session.hpp"
#include "gil.hpp"

namespace ferrule::python {

/// A session, with the Python functions that its custom operators borrow.
struct LoadedSession : Session {
  nb::object functions;
  /// What `ferrule._pickling` makes it again from, or None.
  nb::object recipe = nb::none();
};

/// Calls `open` without the GIL, with the model as a path or as bytes.
template <typename Open>
Session load(nb::handle model, const Open& open) {
  if (PyObject_CheckBuffer(model.ptr()) != 0 && !PyUnicode_Check(model.ptr())) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(model.ptr(), &buffer, PyBUF_SIMPLE) < 0) throw nb::python_error();
    const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
    const std::span bytes(static_cast<const std::byte*>(buffer.buf), static_cast<std::size_t>(buffer.len));
    return result_without_gil([&] { return open(bytes); });
  }
  std::filesystem::path path;
  if (nb::try_cast(model, path)) return result_without_gil([&] { return open(path); });
  const auto* advice = nb::hasattr(model, "SerializeToString") ? ". Pass model.SerializeToString()." : "";
  throw nb::type_error(
      fmt::format("a model is a path or bytes, not {}{}", class_name(model), advice).c_str());
}

}  // namespace ferrule::python
