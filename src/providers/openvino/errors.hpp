#pragma once

#include <exception>
#include <new>
#include <string>

#include "base/fail.hpp"

namespace ferrule::detail::openvino {

/// OpenVINO's message on one line, without the places in its sources.
std::string message_of(const std::exception& error);

/// Calls OpenVINO, and turns what it throws into an error such as "OpenVINO cannot `action`: ...".
template <typename Call>
auto attempt(std::string_view action, const Call& call) {
  try {
    return call();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "OpenVINO cannot {}: it ran out of memory", action);
  } catch (const std::exception& error) {
    fail(ErrorCode::ProviderFailure, "OpenVINO cannot {}: {}", action, message_of(error));
  }
}

}  // namespace ferrule::detail::openvino
