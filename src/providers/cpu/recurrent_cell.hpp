// One time step of RNN, GRU or LSTM.
#pragma once

#include "ops/recurrent.hpp"
#include "providers/cpu/recurrent_weights.hpp"

namespace ferrule::detail::cpu {

/// Some sequences of a batch at one time. Rows have no effect on each other.
template <typename T>
struct CellRows {
  int64_t count = 0;
  /// Comes with the input's and the bias's share of every gate, and is overwritten.
  Rows<T> gates;
  Rows<T> hidden;
  /// LSTM's cell state, and GRU's working memory.
  Rows<T> cell;
};

/// The cell of one direction. `T` is float or double.
template <typename T>
class RecurrentCell {
 public:
  struct Weights {
    typename GateWeights<T>::Parts recurrence;
    /// For LSTM; may be null.
    const T* peepholes = nullptr;
    /// For GRU with `linear_before_reset`: the bias of the candidate's recurrence.
    const T* candidate_bias = nullptr;
  };

  RecurrentCell(const Microkernels& simd, const RecurrentParams& params, int64_t direction,
                const Weights& weights)
      : simd_(simd),
        params_(params),
        activations_(params.directions[direction].activations.data()),
        weights_(weights),
        size_(weights.recurrence.main.depth) {}

  /// Replaces the states with the next ones.
  void advance(const CellRows<T>& rows, const Threads& threads) const;

 private:
  void advance_gru(const CellRows<T>& rows, const Threads& threads) const;
  void finish_lstm(T* gates, T* hidden, T* cell) const;
  /// Clips, and applies the activation at `index`. `y` may be `x`.
  void activate(std::size_t index, const T* x, T* y, int64_t count) const;

  const Microkernels& simd_;
  const RecurrentParams& params_;
  const GateActivation* activations_;
  Weights weights_;
  /// The hidden units.
  int64_t size_;
};

}  // namespace ferrule::detail::cpu
