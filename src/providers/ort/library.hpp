// The one ONNX Runtime that the bridge uses in a process.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <string>

#include "base/fail.hpp"

namespace ferrule::detail::ort {

/// Ferrule's own drop-in libonnxruntime exports a symbol of this name. The bridge refuses such a library,
/// which would hand each region straight back.
inline constexpr const char* kDropInMarker = "ferrule_ort_drop_in";

struct Library {
  std::string path;
  /// Such as "1.24.2".
  std::string version;
  Ort::Env environment;
};

/// Loads it on first use: from ORT_DYLIB_PATH, else from an installed wheel, else through the system's
/// loader. `Ort::` may be used from then on. It is never unloaded. If there is none, the error's code is
/// `NotFound`.
Library& library();

/// The stage decides whose fault an invalid argument is: in a run the caller's, and before it the provider's.
enum class Stage : std::uint8_t { Build, Run };

[[noreturn]] void throw_translated(Stage stage, const Ort::Exception& exception);
void forget_logged_errors();

/// Calls `body`, and turns what ONNX Runtime throws into an `Error`.
template <typename Body>
auto translating(Stage stage, const Body& body) {
  forget_logged_errors();
  try {
    return body();
  } catch (const Ort::Exception& exception) {
    throw_translated(stage, exception);
  }
}

}  // namespace ferrule::detail::ort
