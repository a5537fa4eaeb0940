#include "ops/operators.hpp"

#include "ops/contrib/operators.hpp"
#include "ops/transfer.hpp"

namespace ferrule::detail {

const OperatorTable& builtin_operators() {
  static const OperatorTable kTable = [] {
    OperatorTable table;
    add_attention_operators(table);
    add_cast_operators(table);
    add_contrib_decoder_operators(table);
    add_contrib_layers(table);
    add_contrib_quantized_operators(table);
    add_control_flow_operators(table);
    add_conv_operators(table);
    add_detection_operators(table);
    add_elementwise_operators(table);
    add_generator_operators(table);
    add_indexing_operators(table);
    add_linear_algebra_operators(table);
    add_loss_operators(table);
    add_matmul_nbits_operators(table);
    add_matmul_operators(table);
    add_ml_operators(table);
    add_movement_operators(table);
    add_normalization_operators(table);
    add_ordering_operators(table);
    add_pool_operators(table);
    add_quantize_operators(table);
    add_random_operators(table);
    add_recurrent_operators(table);
    add_reduce_operators(table);
    add_resample_operators(table);
    add_sequence_operators(table);
    add_signal_operators(table);
    add_text_operators(table);
    add_transfer_operator(table);
    add_transformer_operators(table);
    add_view_operators(table);
    return table;
  }();
  return kTable;
}

}  // namespace ferrule::detail
