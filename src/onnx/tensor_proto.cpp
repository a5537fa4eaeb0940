#include "onnx/tensor_proto.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "base/tensor_access.hpp"
#include "onnx/packed_bits.hpp"
#include "onnx/string_pair.hpp"

namespace ferrule::detail {
namespace {

enum TensorField : std::uint8_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUInt64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

/// All of a `TensorProto` but its typed fields, which can be decoded only once the type is known.
struct Header {
  Bytes message;
  std::string_view name;
  DataType dtype = DataType::Undefined;
  Shape shape;
  Bytes raw_data;
  std::vector<StringPair> external_data;
  bool is_external = false;

  std::size_t count() const { return static_cast<std::size_t>(shape.element_count()); }
  std::size_t size() const { return byte_size(dtype, shape.element_count()); }
};

Header read_header(Bytes message, std::string_view fallback_name) {
  Header header;
  header.message = message;
  std::vector<std::int64_t> dims;
  std::int64_t data_type = 0;
  bool is_segment = false;
  for (FieldReader field(message, "TensorProto"); field.next();) {
    switch (field.number()) {
      case kDims: field.append_to(dims); break;
      case kDataType: data_type = field.integer(); break;
      case kSegment: is_segment = !field.bytes().empty(); break;
      case kName: header.name = field.text(); break;
      case kRawData: header.raw_data = field.bytes(); break;
      case kExternalData: header.external_data.push_back(read_string_pair(field.bytes())); break;
      case kDataLocation: header.is_external = field.integer() == 1; break;
    }
  }
  if (header.name.empty()) header.name = fallback_name;
  if (is_segment) {
    fail(ErrorCode::Unsupported, "tensor {} is stored in segments. Save it whole, or as external data.",
         quote(header.name));
  }
  if (data_type == 0) {
    fail(ErrorCode::InvalidModel, "tensor {} has no element type. Export it again.", quote(header.name));
  }
  header.dtype = checked_data_type(data_type, header.name);
  header.shape = checked_shape(dims, header.name);
  return header;
}

void require_size(const Header& header, std::size_t found, std::size_t wanted, std::string_view unit) {
  if (found == wanted) return;
  fail(ErrorCode::InvalidModel, "tensor {} is {}{}, which takes {} {}, but it has {}. Export it again.",
       quote(header.name), header.dtype, header.shape, wanted, unit, found);
}

std::uint64_t parse_position(const Header& header, const StringPair& entry) {
  std::uint64_t value = 0;
  const auto result = std::from_chars(entry.value.begin(), entry.value.end(), value);
  if (result.ec != std::errc() || result.ptr != entry.value.end()) {
    fail(ErrorCode::InvalidModel,
         "the external data of tensor {} has the {} {}, which is no number of bytes. Export it again.",
         quote(header.name), entry.key, quote(entry.value));
  }
  return value;
}

ExternalData read_external(const Header& header) {
  ExternalData data;
  for (const StringPair& entry : header.external_data) {
    if (entry.key == "location") data.location = entry.value;
    if (entry.key == "offset") data.offset = parse_position(header, entry);
    if (entry.key == "length") data.length = parse_position(header, entry);
  }
  if (data.location.empty()) {
    fail(ErrorCode::InvalidModel, "tensor {} is external data, but names no location. Export it again.",
         quote(header.name));
  }
  // ONNX Runtime takes a length of zero as none, so such files exist.
  if (data.length == 0) data.length.reset();
  if (data.length) require_size(header, *data.length, header.size(), "bytes");
  return data;
}

/// Calls `visit` on each occurrence of a repeated field. An unpacked field occurs once for each element.
template <typename Visit>
void for_each_field(const Header& header, TensorField number, const Visit& visit) {
  for (FieldReader field(header.message, "TensorProto"); field.next();) {
    if (field.number() == number) visit(field);
  }
}

// Each decoder counts before it allocates, so that dims alone cannot claim memory.

Tensor decode_strings(const Header& header) {
  std::size_t count = 0;
  for_each_field(header, kStringData, [&](const FieldReader&) { ++count; });
  require_size(header, count, header.count(), "entries of string_data");

  Tensor tensor = Tensor::empty(DataType::String, header.shape);
  std::string* next = tensor.data<std::string>();
  for_each_field(header, kStringData, [&](const FieldReader& field) { *next++ = field.text(); });
  return tensor;
}

/// `float_data` and `double_data`, which hold the same bytes as `raw_data` would.
Weight decode_reals(const Header& header, TensorField number, const std::shared_ptr<const MappedFile>& file) {
  const WireType element = number == kFloatData ? WireType::Fixed32 : WireType::Fixed64;
  std::size_t size = 0;
  Bytes last;
  for_each_field(header, number, [&](const FieldReader& field) {
    last = field.elements(element);
    size += last.size();
  });
  require_size(header, size, header.size(), "bytes");
  if (size != 0 && last.size() == size) return {header.dtype, header.shape, RawData{last, file}};

  Tensor tensor = Tensor::empty(header.dtype, header.shape);
  std::byte* next = tensor.bytes();
  for_each_field(header, number, [&](const FieldReader& field) {
    next = std::ranges::copy(field.elements(element), next).out;
  });
  return Weight::of(tensor);
}

/// An entry holds the bits of one element, except that 4-bit and 2-bit types fill one byte of each.
Tensor decode_varints(const Header& header, TensorField number) {
  const std::size_t width = bit_width(header.dtype);
  const bool is_byte_each = width == 4 || width == 2;
  const std::size_t entry_width = is_byte_each ? 8 : width;
  std::size_t count = 0;
  for_each_field(header, number,
                 [&](const FieldReader& field) { count += count_varints(field.elements(WireType::Varint)); });
  require_size(header, count, is_byte_each ? header.size() : header.count(), "values");

  Tensor tensor = Tensor::zeros(header.dtype, header.shape);
  std::size_t index = 0;
  for_each_field(header, number, [&](const FieldReader& field) {
    for (Bytes rest = field.elements(WireType::Varint); !rest.empty(); ++index) {
      std::uint64_t value = take_varint(rest);
      if (header.dtype == DataType::Bool) value = value != 0 ? 1 : 0;
      if (entry_width < 8) {
        write_packed(tensor.bytes(), entry_width, index, value);
      } else {
        std::memcpy(tensor.bytes() + index * (entry_width / 8), &value, entry_width / 8);
      }
    }
  });
  return tensor;
}

Weight read_elements(const Header& header, const std::shared_ptr<const MappedFile>& file) {
  if (header.dtype == DataType::String) return Weight::of(decode_strings(header));
  if (header.is_external) {
    if (header.count() == 0) return Weight::of(Tensor::empty(header.dtype, header.shape));
    return {header.dtype, header.shape, read_external(header)};
  }
  if (!header.raw_data.empty()) {
    require_size(header, header.raw_data.size(), header.size(), "bytes");
    return {header.dtype, header.shape, RawData{header.raw_data, file}};
  }
  switch (header.dtype) {
    case DataType::Float32:
    case DataType::Complex64: return decode_reals(header, kFloatData, file);
    case DataType::Float64:
    case DataType::Complex128: return decode_reals(header, kDoubleData, file);
    case DataType::UInt32:
    case DataType::UInt64: return Weight::of(decode_varints(header, kUInt64Data));
    case DataType::Int64: return Weight::of(decode_varints(header, kInt64Data));
    default: return Weight::of(decode_varints(header, kInt32Data));
  }
}

}  // namespace

Shape checked_shape(std::span<const std::int64_t> dims, std::string_view name) {
  if (dims.size() > kMaxRank) {
    fail(ErrorCode::Unsupported, "tensor {} has {} dimensions, and the limit is {}. Merge some of them.",
         quote(name), dims.size(), kMaxRank);
  }
  // Leaves room for the bits of the widest element. A zero counts as one, so that strides fit as well.
  std::int64_t room = std::numeric_limits<std::int64_t>::max() / (8 * sizeof(std::string));
  for (const std::int64_t size : dims) {
    if (size < 0 || size > room) {
      fail(ErrorCode::InvalidModel, "tensor {} has the impossible shape [{}]. Export it again.", quote(name),
           fmt::join(dims, ","));
    }
    room /= std::max<std::int64_t>(size, 1);
  }
  return dims;
}

DataType checked_data_type(std::int64_t number, std::string_view name) {
  if (number == 0) return DataType::Undefined;
  if (const auto type = data_type_from_onnx(number)) return *type;
  fail(ErrorCode::Unsupported,
       "{} has the element type {}, which this version of Ferrule does not know. Upgrade Ferrule, or export "
       "with another type.",
       quote(name), number);
}

NamedWeight TensorReader::read(Bytes message, std::string_view fallback_name) const {
  const Header header = read_header(message, fallback_name);
  return {header.name, read_elements(header, file_)};
}

}  // namespace ferrule::detail

ferrule::Tensor ferrule::parse_tensor_proto(std::span<const std::byte> bytes) {
  const detail::WeightResolver inline_only;
  try {
    return inline_only.keep(detail::TensorReader(nullptr, inline_only).read(bytes).weight);
  } catch (const Error& error) {
    detail::fail(error.code(), "cannot read the TensorProto: {}", error.what());
  }
}
