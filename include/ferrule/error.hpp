#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace ferrule {

enum class ErrorCode {
  NotFound,          ///< A file does not exist.
  Io,                ///< A file exists but cannot be read or written.
  InvalidModel,      ///< The bytes are no ONNX model, or the model contradicts the standard.
  Unsupported,       ///< The model is valid, but uses something that Ferrule cannot run.
  InvalidArgument,   ///< An input, an output buffer or an option is wrong.
  ProviderFailure,   ///< A provider could not start, build or run.
  OutOfMemory,       ///< An allocation failed, or a size does not fit the address space.
  Cancelled,         ///< The run's `Cancellation` was triggered.
  DeadlineExceeded,  ///< The run's deadline passed.
  Internal,          ///< A fault in Ferrule.
};

/// The code in snake case, such as "invalid_model".
std::string_view to_string(ErrorCode code);

/// The one exception type that Ferrule throws. A session stays usable after a run has thrown it.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace ferrule
