#include "ir/weight.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::detail {
namespace {

// A large weight is copied in pieces whose pages are given back at once, so that it is resident only once.
constexpr std::size_t kCopyPiece = std::size_t{4} << 20U;

Tensor copy_raw(const Weight& weight, const RawData& raw) {
  Tensor tensor = Tensor::empty(weight.dtype, weight.shape);
  for (std::size_t offset = 0; offset < raw.bytes.size(); offset += kCopyPiece) {
    const auto piece = raw.bytes.subspan(offset, std::min(kCopyPiece, raw.bytes.size() - offset));
    std::memcpy(tensor.bytes() + offset, piece.data(), piece.size());
    if (raw.file) raw.file->release(piece);
  }
  normalize_bools(tensor);
  return tensor;
}

/// Gives a file's pages back when it goes.
std::shared_ptr<const void> borrow(const RawData& raw) {
  return {raw.bytes.data(), [raw](const void*) {
            if (raw.file) raw.file->release(raw.bytes);
          }};
}

}  // namespace

Tensor WeightResolver::load(const Weight& weight) const {
  if (const auto* tensor = std::get_if<Tensor>(&weight.source)) return *tensor;
  const RawData raw = raw_data(weight);
  const std::size_t alignment = std::max<std::size_t>(bit_width(weight.dtype) / 8, 1);
  if (weight.dtype == DataType::Bool || reinterpret_cast<std::uintptr_t>(raw.bytes.data()) % alignment != 0) {
    return copy_raw(weight, raw);
  }
  return Tensor::view(raw.bytes.data(), weight.dtype, weight.shape, borrow(raw));
}

std::shared_ptr<const void> WeightResolver::view(const Weight& weight) const {
  if (const auto* tensor = std::get_if<Tensor>(&weight.source))
    return {std::make_shared<Tensor>(*tensor), tensor->bytes()};
  return borrow(raw_data(weight));
}

Tensor WeightResolver::keep(const Weight& weight) const {
  if (const auto* tensor = std::get_if<Tensor>(&weight.source)) return *tensor;
  return copy_raw(weight, raw_data(weight));
}

std::shared_ptr<const MappedFile> WeightResolver::open(const std::string& location) const {
  fail(ErrorCode::NotFound, "there is no folder in which to look for the external data {}", quote(location));
}

RawData WeightResolver::locate(const ExternalData& data, std::size_t size) const {
  const std::shared_ptr<const MappedFile> file = open(data.location);
  const std::span<const std::byte> bytes = file->bytes();
  if (data.offset > bytes.size() || size > bytes.size() - data.offset) {
    fail(ErrorCode::InvalidModel,
         "cannot read the external data {}: it is cut short, or belongs to another model. It has {} bytes, "
         "and a "
         "weight takes {} from offset {}. Download or export it again.",
         quote(data.location), bytes.size(), size, data.offset);
  }
  return {bytes.subspan(data.offset, size), file};
}

RawData WeightResolver::raw_data(const Weight& weight) const {
  if (const auto* raw = std::get_if<RawData>(&weight.source)) return *raw;
  return locate(std::get<ExternalData>(weight.source), byte_size(weight.dtype, weight.shape.element_count()));
}

}  // namespace ferrule::detail
