#include "dlpack.hpp"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <string>

#include "arrays.hpp"

namespace ferrule::python {
namespace {

std::string dtype_name(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  switch (static_cast<Code>(type.code)) {
    case Code::Int: return fmt::format("int{}", type.bits);
    case Code::UInt: return fmt::format("uint{}", type.bits);
    case Code::Float: return fmt::format("float{}", type.bits);
    case Code::Bfloat: return fmt::format("bfloat{}", type.bits);
    case Code::Complex: return fmt::format("complex{}", type.bits);
    case Code::Bool: return "bool";
    case Code::Float8_E4M3FN: return "float8_e4m3fn";
    case Code::Float8_E4M3FNUZ: return "float8_e4m3fnuz";
    case Code::Float8_E5M2: return "float8_e5m2";
    case Code::Float8_E5M2FNUZ: return "float8_e5m2fnuz";
    case Code::Float8_E8M0FNU: return "float8_e8m0fnu";
    default: return fmt::format("code {}", type.code);
  }
}

DataType data_type(nb::dlpack::dtype type) {
  const auto result = parse_data_type(dtype_name(type));
  if (result && type.lanes == 1 && type.bits >= 8 && type.bits == bit_width(*result)) return *result;
  throw Unconvertible(fmt::format(
      "is a DLPack tensor whose type ({}, {} bits, {} lanes) Ferrule cannot read. Pass a NumPy array.",
      dtype_name(type), type.bits, type.lanes));
}

// Asked before the export, which on a GPU would synchronize a stream for nothing.
void require_host_memory(nb::handle object) {
  const int device = nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
  for (const int host :
       {nb::device::cpu::value, nb::device::cuda_host::value, nb::device::rocm_host::value}) {
    if (device == host) return;
  }
  throw Unconvertible(fmt::format(
      "is not in the CPU's memory (its DLPack device type is {}). Copy it to the CPU first.", device));
}

}  // namespace

DlpackTensor import_dlpack(nb::handle object) {
  using ReadOnly = nb::ndarray<nb::ro>;
  require_host_memory(object);
  nb::ndarray<> writable;
  ReadOnly source;
  if (nb::try_cast(object, writable, /*convert=*/false)) {
    source = ReadOnly(writable);
  } else if (!nb::try_cast(object, source, /*convert=*/false)) {
    object.attr("__dlpack__")();  // nanobind drops the exporter's reason, so have it raised again.
    throw Unconvertible("does not export a DLPack tensor that Ferrule can read. Pass a NumPy array.");
  }

  DlpackTensor result{.data = const_cast<void*>(source.data()),
                      .dtype = data_type(source.dtype()),
                      .writable = writable.is_valid()};
  for (std::size_t axis = 0; axis < source.ndim(); ++axis) {
    result.shape.push_back(static_cast<std::intptr_t>(source.shape(axis)));
    result.byte_strides.push_back(source.stride(axis) * static_cast<std::intptr_t>(source.itemsize()));
  }
  result.owner =
      nb::capsule(new ReadOnly(source), [](void* held) noexcept { delete static_cast<ReadOnly*>(held); });
  return result;
}

}  // namespace ferrule::python
