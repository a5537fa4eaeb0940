#include "cli/npy.hpp"

#include "target.hpp"

void try_bytes(std::span<const std::byte> bytes) {
  for (const auto declared : {ferrule::DataType::Float32, ferrule::DataType::BFloat16})
    ferrule::cli::parse_npy({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, declared);
}
