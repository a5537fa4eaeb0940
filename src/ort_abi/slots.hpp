// How a function gets into the table of ONNX Runtime's C API.
#pragma once

#include <fmt/core.h>
#include <onnxruntime_c_api.h>

#include <span>
#include <string_view>
#include <type_traits>

#include "ferrule/error.hpp"

namespace ferrule::ort_abi {

OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept;
/// The status for the exception that is being handled.
OrtStatus* current_status() noexcept;

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::InvalidArgument, fmt::format(format, std::forward<Args>(args)...));
}

/// An argument as its function takes it. A pointer that becomes a reference or a `string_view` may not be
/// null.
template <typename Parameter, typename Argument>
Parameter checked(Argument argument) {
  if constexpr (std::is_reference_v<Parameter> || std::is_same_v<Parameter, std::string_view>) {
    if (argument == nullptr) refuse("an argument that may not be null is null");
  }
  if constexpr (std::is_reference_v<Parameter>) {
    return *argument;
  } else {
    return argument;
  }
}

/// One of the caller's arrays, which may be null if it is empty.
template <typename T>
std::span<T> array(T* first, std::size_t count) {
  return {count == 0 ? first : &checked<T&>(first), count};
}

template <typename Body, typename... Parameters, typename... Arguments>
OrtStatus* call_checked(void (Body::* /*signature*/)(Parameters...) const, Arguments... arguments) noexcept {
  try {
    Body()(checked<Parameters>(arguments)...);
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

/// Fills a slot that returns a status with a lambda that returns nothing, and may throw.
template <typename Slot, typename Body>
void implement(Slot& slot, Body /*body*/) {
  slot = [](auto... arguments) noexcept { return call_checked(&Body::operator(), arguments...); };
}

/// Fills slots that tune something which Ferrule does not have. docs/migrating.md lists them.
template <typename... Slots>
void accept(Slots&... slots) {
  ((slots = [](auto... /*arguments*/) noexcept -> OrtStatus* { return nullptr; }), ...);
}

template <typename... Objects>
void release_by_delete(void (*&... slots)(Objects*)) {
  ((slots = [](Objects* object) { delete object; }), ...);
}

// Each fills the slots of one subject.
void add_statuses(OrtApi& api);
void add_environment(OrtApi& api);
void add_allocators(OrtApi& api);
void add_options(OrtApi& api);
void add_providers(OrtApi& api);
void add_types(OrtApi& api);
void add_tensors(OrtApi& api);
void add_strings(OrtApi& api);
void add_containers(OrtApi& api);
void add_sessions(OrtApi& api);
void add_runs(OrtApi& api);

}  // namespace ferrule::ort_abi
