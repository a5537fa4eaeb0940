#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "base/mapped_file.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::detail {

/// Raw little-endian elements at any alignment, in a mapped file or (with no file) in the caller's bytes.
struct RawData {
  std::span<const std::byte> bytes;
  std::shared_ptr<const MappedFile> file;
};

/// Raw elements in another file, as the model names it.
struct ExternalData {
  std::string location;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;
};

/// A constant tensor, by reference: making or copying one touches no elements.
struct Weight {
  DataType dtype = DataType::Undefined;
  Shape shape;
  /// A `Tensor` holds elements that were decoded or computed, and owns them.
  std::variant<Tensor, RawData, ExternalData> source;

  static Weight of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), tensor}; }
};

/// Turns weights into tensors. This base class serves inline weights and refuses external ones.
class WeightResolver {
 public:
  virtual ~WeightResolver() = default;

  /// The elements, aligned for their type, for reading while the model loads. The tensor may view the
  /// model's file, whose pages are given back when the tensor goes.
  Tensor load(const Weight& weight) const;

  /// The same bytes as `load`, at any alignment, which spares most weights in a file a copy.
  std::shared_ptr<const void> view(const Weight& weight) const;

  /// The elements in memory that does not depend on the model's files or bytes.
  Tensor keep(const Weight& weight) const;

  /// The whole of a file that is looked for as external data is.
  virtual std::shared_ptr<const MappedFile> open(const std::string& location) const;

 private:
  /// Finds exactly `size` bytes, or fails with a message that names the location.
  RawData locate(const ExternalData& data, std::size_t size) const;
  RawData raw_data(const Weight& weight) const;
};

}  // namespace ferrule::detail
