// What all fuzz targets promise: any bytes give a result, or an `Error` that is not an internal one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/error.hpp"

void try_bytes(std::span<const std::byte> bytes);

// libFuzzer's entry, once in a program.
// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    try_bytes(std::as_bytes(std::span(data, size)));
  } catch (const ferrule::Error& error) {
    if (error.code() == ferrule::ErrorCode::Internal) throw;
  }
  return 0;
}
