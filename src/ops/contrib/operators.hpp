// The operators outside the standard that ONNX Runtime's tools write into models.
#pragma once

#include "ir/operator.hpp"

namespace ferrule::detail {

/// What its optimizers make of transformers and of plain layers.
void add_contrib_layers(OperatorTable& table);
/// What its quantizers write for 8-bit models.
void add_contrib_quantized_operators(OperatorTable& table);
/// What language models are exported with.
void add_contrib_decoder_operators(OperatorTable& table);
/// Products with weights of 2 to 8 bits.
void add_matmul_nbits_operators(OperatorTable& table);

}  // namespace ferrule::detail
