#include "providers/ort/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "providers/ort/wheels.hpp"

namespace ferrule::detail::ort {
namespace {

// The first that says where it put each node.
constexpr std::uint32_t kApiVersion = 24;

/// ONNX Runtime logs some causes that its statuses leave out, such as the library that a provider lacks.
thread_local std::string first_logged_error;

void keep_logged_error(void* /*state*/, OrtLoggingLevel /*level*/, const char* /*category*/,
                       const char* /*id*/, const char* /*location*/, const char* message) {
  if (first_logged_error.empty()) first_logged_error = message;
}

std::string one_line(std::string_view message) {
  // A status that was thrown has the place in the source before it, and then "[...] : number : name : ".
  constexpr std::string_view kSeparator = " : ";
  if (std::size_t place = message.find("[ONNXRuntimeError]"); message.starts_with('/')) {
    for (int field = 0; field < 3 && place != std::string_view::npos; ++field)
      place = message.find(kSeparator, place + 1);
    if (place != std::string_view::npos) message.remove_prefix(place + kSeparator.size());
  }
  std::string line(message.substr(0, message.find_last_not_of(" .\n") + 1));
  std::ranges::replace(line, '\n', ' ');
  return printable(line);
}

/// Asking for a newer API than the library has would make it print.
bool has_api(std::string_view version) {
  const std::size_t dot = version.find('.');
  return !version.starts_with("1.") || std::strtoul(version.data() + dot + 1, nullptr, 10) >= kApiVersion;
}

Library start(void* handle, const std::string& path) {
  if (dlsym(handle, kDropInMarker) != nullptr) {
    fail(ErrorCode::NotFound, "{} is Ferrule's own drop-in library, and not ONNX Runtime.", quote(path));
  }
  auto* get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"));
  if (get_base == nullptr)
    fail(ErrorCode::ProviderFailure, "{} is not ONNX Runtime: it has no OrtGetApiBase.", quote(path));
  const std::string version = get_base()->GetVersionString();
  const OrtApi* api = has_api(version) ? get_base()->GetApi(kApiVersion) : nullptr;
  if (api == nullptr) {
    fail(ErrorCode::ProviderFailure, "{} is ONNX Runtime {}, and the bridge needs 1.{} or later.",
         quote(path), printable(version), kApiVersion);
  }
  Ort::InitApi(api);
  // Creating the environment starts the telemetry, so the call below alone would come too late.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);
  return translating(Stage::Build, [&] {
    Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "ferrule", keep_logged_error, nullptr);
    environment.DisableTelemetryEvents();
    return Library{path, printable(version), std::move(environment)};
  });
}

void* open(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

Library load_named(const std::string& path) {
  constexpr std::string_view kAdvice = "Set ORT_DYLIB_PATH to ONNX Runtime's library, or unset it.";
  try {
    void* handle = open(path);
    if (handle == nullptr) fail(ErrorCode::ProviderFailure, "{}.", printable(dlerror()));
    return start(handle, path);
  } catch (const Error& error) {
    fail(ErrorCode::ProviderFailure, "{} {}", error.what(), kAdvice);
  }
}

Library load_installed() {
  std::vector<std::filesystem::path> candidates = find_in_wheels("onnxruntime/capi", "libonnxruntime.so");
  candidates.emplace_back("libonnxruntime.so.1");
  std::optional<Error> first_refusal;
  for (const std::filesystem::path& path : candidates) {
    try {
      if (void* handle = open(path)) return start(handle, path);
      if (path.is_absolute()) fail(ErrorCode::ProviderFailure, "{}.", printable(dlerror()));
    } catch (const Error& error) {
      if (!first_refusal) first_refusal = error;
    }
  }
  const Error cause = first_refusal.value_or(Error(ErrorCode::NotFound, "ONNX Runtime is not installed."));
  fail(cause.code(), "{} Run `pip install onnxruntime`, or set ORT_DYLIB_PATH to its library.", cause.what());
}

}  // namespace

Library& library() {
  // Never destroyed, since sessions and their outputs may outlive every static object.
  static auto* const loaded = [] {
    const char* path = secure_getenv("ORT_DYLIB_PATH");
    return new Library(path != nullptr && *path != '\0' ? load_named(path) : load_installed());
  }();
  return *loaded;
}

void throw_translated(Stage stage, const Ort::Exception& exception) {
  std::string message = one_line(exception.what());
  // A failed run is logged in the words of its status.
  if (const std::string logged = one_line(first_logged_error); stage == Stage::Build && !logged.empty() &&
                                                               logged.find(message) == std::string::npos &&
                                                               message.find(logged) == std::string::npos) {
    message += fmt::format(" ({})", logged);
  }
  const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
  ErrorCode code = ErrorCode::ProviderFailure;
  if (exception.GetOrtErrorCode() == ORT_NOT_IMPLEMENTED) code = ErrorCode::Unsupported;
  // Some kernels report bad data as a plain failure, and there is no code for a lack of memory.
  const bool is_bad_data = exception.GetOrtErrorCode() == ORT_INVALID_ARGUMENT || says(" by zero") ||
                           says("Out of range value in index");
  if (is_bad_data && stage == Stage::Run) code = ErrorCode::InvalidArgument;
  if (says("Failed to allocate memory") || says("bad_alloc")) code = ErrorCode::OutOfMemory;
  fail(code, "ONNX Runtime says: {}.", message);
}

void forget_logged_errors() { first_logged_error.clear(); }

}  // namespace ferrule::detail::ort
