#include "onnx/reader.hpp"

#include <stdexcept>

#include "ir/validate.hpp"
#include "target.hpp"

void try_bytes(std::span<const std::byte> bytes) {
  const ferrule::detail::Model model = ferrule::detail::read_model(bytes, {});
  if (!ferrule::detail::validate(*model.graph).empty())
    throw std::logic_error("the reader gave a broken graph");
}
