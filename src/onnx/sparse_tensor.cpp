// Makes sparse tensors dense, which is the only form that kernels take.
#include <cstring>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "base/tensor_access.hpp"
#include "onnx/packed_bits.hpp"
#include "onnx/tensor_proto.hpp"

namespace ferrule::detail {
namespace {

/// Indices are either row-major positions, [count], or coordinates, [count, rank]. Returns positions.
std::vector<std::int64_t> positions(const Tensor& indices, std::int64_t count, const Shape& shape,
                                    std::string_view name) {
  const bool is_flat = indices.shape() == Shape{count};
  const bool has_coordinates = indices.shape() == Shape{count, static_cast<std::int64_t>(shape.rank())};
  const bool is_index_type = indices.dtype() == DataType::Int64 || indices.dtype() == DataType::Int32;
  if (!is_index_type || !(is_flat || has_coordinates)) {
    fail(ErrorCode::InvalidModel,
         "the indices of sparse tensor {0} are {1}, but must be int64[{2}] or int64[{2},{3}]. Export it "
         "again.",
         quote(name), indices, count, shape.rank());
  }
  const Shape bounds = is_flat ? Shape{shape.element_count()} : shape;
  const std::vector<std::int64_t> coordinates = to_int64s(indices);
  auto coordinate = coordinates.begin();
  std::vector<std::int64_t> result(static_cast<std::size_t>(count));
  for (std::int64_t& position : result) {
    for (const std::int64_t bound : bounds) {
      if (*coordinate < 0 || *coordinate >= bound) {
        fail(ErrorCode::InvalidModel,
             "sparse tensor {} has the index {}, outside its shape {}. Export it again.", quote(name),
             *coordinate, shape);
      }
      position = position * bound + *coordinate++;
    }
  }
  return result;
}

void scatter(const Tensor& values, const std::vector<std::int64_t>& places, Tensor& dense) {
  const std::size_t width = bit_width(values.dtype());
  for (std::size_t from = 0; from < places.size(); ++from) {
    const auto to = static_cast<std::size_t>(places[from]);
    if (values.dtype() == DataType::String) {
      dense.data<std::string>()[to] = values.data<std::string>()[from];
    } else if (width < 8) {
      write_packed(dense.bytes(), width, to, read_packed(values.bytes(), width, from));
    } else {
      std::memcpy(dense.bytes() + to * (width / 8), values.bytes() + from * (width / 8), width / 8);
    }
  }
}

}  // namespace

NamedWeight TensorReader::read_sparse(Bytes message, std::string_view fallback_name) {
  enum { kValues = 1, kIndices = 2, kDims = 3 };
  Bytes values_message;
  Bytes indices_message;
  std::vector<std::int64_t> dims;
  for (FieldReader field(message, "SparseTensorProto"); field.next();) {
    switch (field.number()) {
      case kValues: values_message = field.bytes(); break;
      case kIndices: indices_message = field.bytes(); break;
      case kDims: field.append_to(dims); break;
    }
  }
  const auto [name, values] = read(values_message, fallback_name);
  const Shape shape = checked_shape(dims, name);
  densified_bytes_ += byte_size(values.dtype, shape.element_count());
  if (densified_bytes_ > kMaxDensifiedBytes) {
    fail(ErrorCode::Unsupported,
         "with {}, which is {}{}, the sparse tensors take more than {} GiB when made dense. Store them as "
         "dense "
         "external data.",
         quote(name), values.dtype, shape, kMaxDensifiedBytes >> 30U);
  }
  Tensor dense = Tensor::zeros(values.dtype, shape);
  if (const std::int64_t count = values.shape.element_count(); count != 0) {
    const Tensor indices = resolver_.load(read(indices_message, name).weight);
    scatter(resolver_.load(values), positions(indices, count, shape, name), dense);
  }
  return {name, Weight::of(dense)};
}

}  // namespace ferrule::detail
