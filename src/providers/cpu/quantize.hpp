// The parts of the quantization family.
#pragma once

#include <cstddef>
#include <cstdint>

#include "providers/cpu/simd/quantized.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// The elements from one position along `axis` to the next, in a tensor that is not empty.
inline std::int64_t elements_after(const Shape& shape, std::size_t axis) {
  std::int64_t count = 1;
  while (++axis < shape.rank()) count *= shape[axis];
  return count;
}

inline bool is_byte(DataType type) { return type == DataType::Int8 || type == DataType::UInt8; }
inline const std::uint8_t* bytes_of(const Tensor& tensor) {
  return reinterpret_cast<const std::uint8_t*>(tensor.bytes());
}

/// Whether a QuantizeLinear or DequantizeLinear converts between float32 and bytes with one float32 scale.
bool is_byte_conversion(const Node& node);
std::unique_ptr<Kernel> make_byte_conversion(const Microkernels& simd);
std::unique_ptr<Kernel> make_dynamic_quantize(const Microkernels& simd);

/// All values of int8 or uint8. `zero` holds one of them, or is null for 0.
ByteGrid byte_grid(DataType type, float scale, const Tensor* zero);

/// Pack and Unpack.
void add_packing_kernels(KernelRegistry& registry);
/// DequantizePacked.
void add_block_format_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
