// Giving up and taking the GIL, also while the interpreter shuts down.
#pragma once

#include <unistd.h>

#include <exception>

#include "objects.hpp"

namespace ferrule::python {

/// Before version 3.14, Python ends a daemon thread that wants the GIL after shutdown by unwinding its stack,
/// which aborts the process at the first destructor. This parks the thread instead, as later versions do.
template <typename Call>
auto parking_at_shutdown(Call call) {
  try {
    return call();
  } catch (...) {
    if (std::current_exception()) throw;
    for (;;) pause();
  }
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): a C function throws no C++ exception.
  ~GilReleased() {
    parking_at_shutdown([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class GilHeld {
 public:
  GilHeld() = default;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = parking_at_shutdown([] { return PyGILState_Ensure(); });
};

/// Calls the user's function, in which the GIL may change hands.
template <typename... Objects>
nb::object call_back(nb::handle function, const Objects&... arguments) {
  return steal_or_raise(parking_at_shutdown(
      [&] { return PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr); }));
}

}  // namespace ferrule::python
