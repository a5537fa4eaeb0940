// RNN, GRU and LSTM, which differ only in their cell.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The positions of the inputs and outputs. RNN and GRU lack those of the cell state and the peepholes.
namespace recurrent {
enum Input : std::uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output : std::uint8_t { kY, kFinalHidden, kFinalCell };
}  // namespace recurrent

enum class CellKind : std::uint8_t { Rnn, Gru, Lstm };

struct GateActivation {
  enum class Kind : std::uint8_t {
    Relu,
    Tanh,
    Sigmoid,
    Affine,
    LeakyRelu,
    ThresholdedRelu,
    ScaledTanh,
    HardSigmoid,
    Elu,
    Softsign,
    Softplus,
  };

  Kind kind = Kind::Tanh;
  float alpha = 0;
  float beta = 0;
};

struct RecurrentDirection {
  bool is_reverse = false;
  /// The standard's f, g and h, as many as the cell has.
  std::vector<GateActivation> activations;
};

struct RecurrentParams {
  CellKind cell = CellKind::Rnn;
  /// The rows of W and R for each hidden unit.
  std::int64_t gates = 1;
  std::vector<RecurrentDirection> directions{};
  /// The batch axis leads in X, Y and the states.
  bool batch_first = false;
  /// Bounds the input of every activation.
  std::optional<float> clip{};
  /// For LSTM: the forget gate is one minus the input gate.
  bool input_forget = false;
  bool linear_before_reset = false;
};

RecurrentParams recurrent_params(const Node& node);

}  // namespace ferrule::detail
