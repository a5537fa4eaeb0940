// Products and convolutions of bytes: the passes that make IntegerLinear and IntegerConv, and their kernel.
#pragma once

#include <optional>

#include "passes/rewrite.hpp"
#include "providers/cpu/simd/quantized.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// Finds the layers between DequantizeLinear nodes, and in the expansions of the standard's integer
/// operators. It must run before the weights are widened.
std::shared_ptr<const Pass> find_integer_layers();
/// Moves the transposes between a DynamicQuantizeLinear and its readers in front of it, where they may
/// cancel.
std::shared_ptr<const Pass> quantize_channels_last();
/// Folds the integer bias and the scale into a layer, whose result is then float32.
std::shared_ptr<const Pass> fuse_integer_scales();
/// Folds a QuantizeLinear into a layer, and a quantized residual after it.
std::shared_ptr<const Pass> fuse_requantization();

std::optional<ByteGrid> grid_attribute(const Attributes& attributes, std::string_view name);
void set_grid_attribute(Attributes& attributes, std::string_view name, const ByteGrid& grid);

/// Of a QuantizeLinear or DequantizeLinear between float32 and bytes, if it is constant and the scale
/// positive.
std::optional<ByteGrid> constant_grid(const Match& match, const Node& node);

void add_integer_layer_kernels(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
