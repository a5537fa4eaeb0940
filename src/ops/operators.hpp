// What each operator means. A family's file holds its rows, its shape rules, and the functions that read any
// version's attributes and inputs into one parameter struct; its header, if it has one, declares those.
#pragma once

#include "ir/operator.hpp"

namespace ferrule::detail {

/// Every operator that Ferrule knows.
const OperatorTable& builtin_operators();

void add_attention_operators(OperatorTable& table);
void add_cast_operators(OperatorTable& table);
void add_control_flow_operators(OperatorTable& table);
void add_conv_operators(OperatorTable& table);
void add_detection_operators(OperatorTable& table);
void add_elementwise_operators(OperatorTable& table);
void add_generator_operators(OperatorTable& table);
void add_indexing_operators(OperatorTable& table);
void add_linear_algebra_operators(OperatorTable& table);
void add_loss_operators(OperatorTable& table);
void add_matmul_operators(OperatorTable& table);
void add_ml_operators(OperatorTable& table);
void add_movement_operators(OperatorTable& table);
void add_normalization_operators(OperatorTable& table);
void add_ordering_operators(OperatorTable& table);
void add_pool_operators(OperatorTable& table);
void add_quantize_operators(OperatorTable& table);
void add_random_operators(OperatorTable& table);
void add_recurrent_operators(OperatorTable& table);
void add_reduce_operators(OperatorTable& table);
void add_resample_operators(OperatorTable& table);
void add_sequence_operators(OperatorTable& table);
void add_signal_operators(OperatorTable& table);
void add_text_operators(OperatorTable& table);
void add_transformer_operators(OperatorTable& table);
void add_view_operators(OperatorTable& table);

}  // namespace ferrule::detail
