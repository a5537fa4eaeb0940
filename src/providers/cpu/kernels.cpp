#include "providers/cpu/kernels.hpp"

#include "providers/cpu/fusions.hpp"
#include "providers/cpu/integer_layer.hpp"
#include "providers/cpu/matmul_nbits.hpp"
#include "providers/cpu/transformer.hpp"
#include "runtime/control_flow.hpp"

namespace ferrule::detail::cpu {

KernelRegistry make_kernel_registry(const Microkernels& simd, Precision precision) {
  KernelRegistry registry;
  add_attention_kernels(registry, simd);
  add_cast_kernels(registry);
  add_chain_kernel(registry, simd);
  add_concat_conv_kernel(registry, simd);
  add_control_flow_kernels(registry);
  add_conv_kernels(registry, simd);
  add_depthwise_block_kernel(registry, simd);
  add_detection_kernels(registry);
  add_elementwise_kernels(registry, simd);
  add_generator_kernels(registry);
  add_indexing_kernels(registry);
  add_integer_layer_kernels(registry, simd);
  add_linear_algebra_kernels(registry);
  add_matmul_kernels(registry, simd, precision);
  add_matmul_nbits_kernels(registry, simd);
  add_ml_kernels(registry, simd);
  add_movement_kernels(registry, simd);
  add_normalization_kernels(registry, simd);
  add_ordering_kernels(registry);
  add_pool_kernels(registry, simd);
  add_quantize_kernels(registry, simd);
  add_random_kernels(registry);
  add_recurrent_kernels(registry, simd);
  add_reduce_kernels(registry, simd);
  add_resample_kernels(registry);
  add_signal_kernels(registry);
  add_text_kernels(registry);
  add_transformer_kernels(registry, simd);
  add_view_kernels(registry);
  return registry;
}

}  // namespace ferrule::detail::cpu
