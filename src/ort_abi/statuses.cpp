#include <cstdlib>
#include <cstring>

#include "ferrule/ort.hpp"
#include "slots.hpp"

struct OrtStatus {
  OrtErrorCode code;
  /// In the same block, after the struct.
  const char* message;
};

namespace ferrule::ort_abi {
namespace {

// Null would mean success.
OrtStatus out_of_memory{ORT_FAIL, "there is not enough memory"};

}  // namespace

OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept {
  if (message == nullptr) message = "";
  const std::size_t size = std::strlen(message) + 1;
  auto* status = static_cast<OrtStatus*>(std::malloc(sizeof(OrtStatus) + size));
  if (status == nullptr) return &out_of_memory;
  *status = {code, static_cast<const char*>(std::memcpy(status + 1, message, size))};
  return status;
}

OrtStatus* current_status() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_status(static_cast<OrtErrorCode>(ort::status_of(error)), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return make_status(ORT_RUNTIME_EXCEPTION, error.what());
  } catch (...) {
    return make_status(ORT_RUNTIME_EXCEPTION, "one of the program's own functions threw an exception");
  }
}

void add_statuses(OrtApi& api) {
  api.CreateStatus = make_status;
  api.GetErrorCode = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->code : ORT_OK;
  };
  api.GetErrorMessage = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->message : "";
  };
  api.ReleaseStatus = [](OrtStatus* status) {
    if (status != &out_of_memory) std::free(status);
  };
}

}  // namespace ferrule::ort_abi
