#include "ferrule/error.hpp"

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ferrule {

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::NotFound: return "not_found";
    case ErrorCode::Io: return "io";
    case ErrorCode::InvalidModel: return "invalid_model";
    case ErrorCode::Unsupported: return "unsupported";
    case ErrorCode::InvalidArgument: return "invalid_argument";
    case ErrorCode::ProviderFailure: return "provider_failure";
    case ErrorCode::OutOfMemory: return "out_of_memory";
    case ErrorCode::Cancelled: return "cancelled";
    case ErrorCode::DeadlineExceeded: return "deadline_exceeded";
    case ErrorCode::Internal: break;
  }
  return "internal";
}

namespace detail {

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

std::string quote(std::string_view name) { return "'" + printable(name) + "'"; }

void throw_size_overflow() { fail(ErrorCode::OutOfMemory, "a size does not fit in 63 bits"); }

}  // namespace detail
}  // namespace ferrule
