#include "dlpack.hpp"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <algorithm>

#include "arrays.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using Code = nb::dlpack::dtype_code;
using ReadOnly = nb::ndarray<nb::ro>;

// DLPack's number for CUDA's legacy default stream, which the stream of every session waits for.
constexpr int kLegacyStream = 1;
// DLPack's device type for memory that it has no name for.
constexpr int kOtherDevice = 12;

struct TypeCode {
  DataType type;
  Code code;

  nb::dlpack::dtype to_dlpack() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bit_width(type)), 1};
  }
};

constexpr TypeCode kTypeCodes[] = {
    {DataType::Float32, Code::Float},
    {DataType::Float16, Code::Float},
    {DataType::Float64, Code::Float},
    {DataType::BFloat16, Code::Bfloat},
    {DataType::Int64, Code::Int},
    {DataType::Int32, Code::Int},
    {DataType::Int16, Code::Int},
    {DataType::Int8, Code::Int},
    {DataType::UInt64, Code::UInt},
    {DataType::UInt32, Code::UInt},
    {DataType::UInt16, Code::UInt},
    {DataType::UInt8, Code::UInt},
    {DataType::Bool, Code::Bool},
    {DataType::Complex64, Code::Complex},
    {DataType::Complex128, Code::Complex},
    {DataType::Float8E4M3FN, Code::Float8_E4M3FN},
    {DataType::Float8E4M3FNUZ, Code::Float8_E4M3FNUZ},
    {DataType::Float8E5M2, Code::Float8_E5M2},
    {DataType::Float8E5M2FNUZ, Code::Float8_E5M2FNUZ},
    {DataType::Float8E8M0, Code::Float8_E8M0FNU},
};

DataType data_type(nb::dlpack::dtype type) {
  const auto* found = std::ranges::find(kTypeCodes, type, &TypeCode::to_dlpack);
  if (found != std::end(kTypeCodes)) return found->type;
  throw Unconvertible(fmt::format(
      "is a DLPack tensor whose type (code {}, {} bits, {} lanes) Ferrule cannot read. Pass a NumPy array.",
      type.code, type.bits, type.lanes));
}

bool is_host(int device_type) {
  return device_type == nb::device::cpu::value || device_type == nb::device::cuda_host::value ||
         device_type == nb::device::rocm_host::value;
}

bool is_cuda(int device_type) {
  return device_type == nb::device::cuda::value || device_type == nb::device::cuda_managed::value;
}

// Asked before the export, which on a GPU needs a stream.
int device_type_of(nb::handle object) {
  return nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
}

// `source` is an exporter or its capsule, whose device type must pass `is_expected`.
std::optional<DlpackTensor> borrow(nb::handle source, bool (*is_expected)(int)) {
  nb::ndarray<> writable;
  ReadOnly array;
  if (nb::try_cast(source, writable, /*convert=*/false)) {
    array = ReadOnly(writable);
  } else if (!nb::try_cast(source, array, /*convert=*/false)) {
    return std::nullopt;
  }
  if (!is_expected(array.device_type())) {
    throw Unconvertible(fmt::format(
        "exports a DLPack tensor of device type {}, which is not the one that its __dlpack_device__ names.",
        array.device_type()));
  }

  DlpackTensor result{.data = const_cast<void*>(array.data()),
                      .dtype = data_type(array.dtype()),
                      .writable = writable.is_valid()};
  if (is_cuda(array.device_type()))
    result.device = {DeviceType::Cuda, static_cast<std::uint32_t>(array.device_id())};
  result.shape.reserve(array.ndim());
  result.byte_strides.reserve(array.ndim());
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    result.shape.push_back(static_cast<std::intptr_t>(array.shape(axis)));
    result.byte_strides.push_back(array.stride(axis) * static_cast<std::intptr_t>(array.itemsize()));
  }
  result.owner =
      nb::capsule(new ReadOnly(array), [](void* held) noexcept { delete static_cast<ReadOnly*>(held); });
  return result;
}

// Every library takes the call without a version. Only a read-only tensor needs one, to be marked as such.
nb::object capsule_for_legacy_stream(nb::handle object) {
  const nb::object exporter = object.attr("__dlpack__");
  try {
    return exporter("stream"_a = kLegacyStream);
  } catch (const nb::python_error& refusal) {
    if (!refusal.matches(PyExc_BufferError)) throw;
    try {
      return exporter("stream"_a = kLegacyStream, "max_version"_a = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    throw;
  }
}

}  // namespace

DlpackTensor import_dlpack(nb::handle object) {
  if (const int device_type = device_type_of(object); !is_host(device_type)) {
    throw Unconvertible(fmt::format(
        "is not in the CPU's memory (its DLPack device type is {}). Copy it to the CPU first.", device_type));
  }
  if (auto tensor = borrow(object, is_host)) return std::move(*tensor);
  object.attr("__dlpack__")();  // nanobind drops the exporter's reason, so have it raised again.
  throw Unconvertible("does not export a DLPack tensor that Ferrule can read. Pass a NumPy array.");
}

std::optional<DlpackTensor> import_cuda_dlpack(nb::handle object) {
  if (!is_cuda(device_type_of(object))) return std::nullopt;
  std::string reason = "__dlpack__ returns no unused DLPack capsule";
  try {
    if (auto tensor = borrow(capsule_for_legacy_stream(object), is_cuda)) return tensor;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    reason = nb::cast<std::string>(nb::str(error.value()));
  }
  throw Unconvertible(fmt::format(
      "is in CUDA memory, and its library does not share it ({}). Copy it to the CPU, or remove that cause.",
      reason));
}

std::pair<int, int> dlpack_device(DeviceId device) {
  return {device.type == DeviceType::Cuda ? nb::device::cuda::value : kOtherDevice,
          static_cast<int>(device.ordinal)};
}

nb::object export_dlpack(const Tensor& tensor, nb::handle owner, const nb::kwargs& keywords) {
  const auto* code = std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::type);
  if (tensor.device().type == DeviceType::WebGpu)
    throw nb::buffer_error("WebGPU's memory has no addresses to share. Copy it with ferrule.copy_into.");
  if (code == std::end(kTypeCodes)) {
    throw nb::buffer_error(fmt::format("{} cannot be shared through DLPack", to_string(tensor)).c_str());
  }
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [device_type, ordinal] = dlpack_device(tensor.device());
  nb::ndarray<nb::array_api> array(const_cast<std::byte*>(tensor.bytes()), shape.size(), shape.data(), owner,
                                   nullptr, code->to_dlpack(), device_type, ordinal);
  // The run has finished its work, so the consumer's stream has nothing to wait for.
  return array.cast(nb::rv_policy::reference).attr("__dlpack__")(**keywords);
}

}  // namespace ferrule::python
