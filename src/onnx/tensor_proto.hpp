// Turns ONNX's tensor encodings into weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "ir/weight.hpp"
#include "onnx/wire.hpp"

namespace ferrule::detail {

struct NamedWeight {
  std::string_view name;
  Weight weight;
};

/// Reads the tensors of one model. `fallback_name` stands in messages for a tensor that has no name.
class TensorReader {
 public:
  /// A few bytes can declare a sparse tensor of any size, so the dense forms share a limit.
  static constexpr std::size_t kMaxDensifiedBytes = std::size_t{2} << 30U;

  /// `file` holds the messages that will be read; it is null if the caller does.
  TensorReader(std::shared_ptr<const MappedFile> file, const WeightResolver& resolver)
      : file_(std::move(file)), resolver_(resolver) {}

  /// A `TensorProto`. Elements that the file holds as memory does are referred to, and the others decoded.
  NamedWeight read(Bytes message, std::string_view fallback_name = {}) const;

  /// A `SparseTensorProto`, made dense.
  NamedWeight read_sparse(Bytes message, std::string_view fallback_name = {});

 private:
  std::shared_ptr<const MappedFile> file_;
  const WeightResolver& resolver_;
  std::size_t densified_bytes_ = 0;
};

/// The shape of the tensor `name`. It is an error unless its size in bytes can be computed.
Shape checked_shape(std::span<const std::int64_t> dims, std::string_view name);

/// The type with this number, declared for the value `name`. It is an error if Ferrule does not know it.
DataType checked_data_type(std::int64_t number, std::string_view name);

}  // namespace ferrule::detail
