#include "providers/cpu/recurrent_cell.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace ferrule::detail::cpu {
namespace {

using Kind = GateActivation::Kind;

// The standard's names for a cell's activations.
constexpr std::size_t kF = 0;
constexpr std::size_t kG = 1;
constexpr std::size_t kH = 2;

std::optional<UnaryFunction> vector_form(const GateActivation& f) {
  switch (f.kind) {
    case Kind::Sigmoid: return {{UnaryOp::Sigmoid}};
    case Kind::Tanh: return {{UnaryOp::Tanh}};
    case Kind::Relu: return {{UnaryOp::Clamp, 0, std::numeric_limits<float>::infinity()}};
    case Kind::LeakyRelu: return {{UnaryOp::LeakyRelu, f.alpha}};
    case Kind::HardSigmoid: return {{UnaryOp::HardSigmoid, f.alpha, f.beta}};
    default: return std::nullopt;
  }
}

template <typename T>
T scalar_form(const GateActivation& f, T x) {
  switch (f.kind) {
    case Kind::Relu: return x < 0 ? 0 : x;
    case Kind::Tanh: return std::tanh(x);
    case Kind::Sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::Affine: return f.alpha * x + f.beta;
    case Kind::LeakyRelu: return x < 0 ? f.alpha * x : x;
    case Kind::ThresholdedRelu: return x < f.alpha ? 0 : x;
    case Kind::ScaledTanh: return f.alpha * std::tanh(f.beta * x);
    case Kind::HardSigmoid: return std::clamp<T>(f.alpha * x + f.beta, 0, 1);
    case Kind::Elu: return x < 0 ? f.alpha * std::expm1(x) : x;
    case Kind::Softsign: return x / (1 + std::fabs(x));
    case Kind::Softplus: return std::max<T>(x, 0) + std::log1p(std::exp(-std::fabs(x)));
  }
  return x;
}

template <typename T>
void add_products(const T* a, const T* b, T* sums, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

template <typename T>
void store_products(const T* a, const T* b, T* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = a[i] * b[i];
}

template <typename Body>
void for_rows(const Threads& threads, int64_t rows, int64_t hidden_size, const Body& body) {
  // What the activations of one hidden unit cost, in the elements that `for_ranges` counts.
  constexpr int64_t kUnitCost = 16;
  threads.for_ranges(rows, hidden_size * kUnitCost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

template <typename T>
Rows<const T> read_only(Rows<T> rows) {
  return {rows.data, rows.stride};
}

}  // namespace

template <typename T>
void RecurrentCell<T>::advance(const CellRows<T>& rows, const Threads& threads) const {
  GateProduct<T>{read_only(rows.hidden), rows.count, weights_.recurrence.main, rows.gates}.compute(simd_,
                                                                                                   threads);
  if (params_.cell == CellKind::Gru) return advance_gru(rows, threads);
  for_rows(threads, rows.count, size_, [&](int64_t row) {
    if (params_.cell == CellKind::Lstm) return finish_lstm(rows.gates[row], rows.hidden[row], rows.cell[row]);
    activate(kF, rows.gates[row], rows.hidden[row], size_);
  });
}

template <typename T>
void RecurrentCell<T>::advance_gru(const CellRows<T>& rows, const Threads& threads) const {
  const Rows<T> update = rows.gates;
  const Rows<T> reset = rows.gates.from_column(size_);
  const Rows<T> candidate = rows.gates.from_column(2 * size_);
  const GateMatrix<T>& recurrence = weights_.recurrence.candidate;
  const bool resets_product = params_.linear_before_reset;
  for_rows(threads, rows.count, size_, [&](int64_t row) {
    activate(kF, update[row], update[row], 2 * size_);
    if (!resets_product) store_products(reset[row], rows.hidden[row], rows.cell[row], size_);
  });
  const auto product =
      resets_product
          ? GateProduct<T>{read_only(rows.hidden), rows.count, recurrence, rows.cell, weights_.candidate_bias}
          : GateProduct<T>{read_only(rows.cell), rows.count, recurrence, candidate};
  product.compute(simd_, threads);
  for_rows(threads, rows.count, size_, [&](int64_t row) {
    const T* kept = update[row];
    T* fresh = candidate[row];
    T* hidden = rows.hidden[row];
    if (resets_product) add_products(reset[row], rows.cell[row], fresh, size_);
    activate(kG, fresh, fresh, size_);
    for (int64_t i = 0; i < size_; ++i) hidden[i] = (1 - kept[i]) * fresh[i] + kept[i] * hidden[i];
  });
}

template <typename T>
void RecurrentCell<T>::finish_lstm(T* gates, T* hidden, T* cell) const {
  T* input = gates;
  T* output = gates + size_;
  T* forget = gates + 2 * size_;
  T* candidate = gates + 3 * size_;
  const T* peepholes = weights_.peepholes;
  if (peepholes == nullptr) {
    activate(kF, gates, gates, 3 * size_);
  } else {
    add_products(peepholes, cell, input, size_);
    add_products(peepholes + 2 * size_, cell, forget, size_);
    activate(kF, input, input, size_);
    activate(kF, forget, forget, size_);
  }
  if (params_.input_forget) {
    for (int64_t i = 0; i < size_; ++i) forget[i] = 1 - input[i];
  }
  activate(kG, candidate, candidate, size_);
  for (int64_t i = 0; i < size_; ++i) cell[i] = forget[i] * cell[i] + input[i] * candidate[i];
  if (peepholes != nullptr) {
    // The output gate sees the new cell state.
    add_products(peepholes + size_, cell, output, size_);
    activate(kF, output, output, size_);
  }
  activate(kH, cell, candidate, size_);
  store_products(output, candidate, hidden, size_);
}

template <typename T>
void RecurrentCell<T>::activate(std::size_t index, const T* x, T* y, int64_t count) const {
  if (params_.clip) {
    const T bound = *params_.clip;
    for (int64_t i = 0; i < count; ++i) y[i] = std::clamp(x[i], -bound, bound);
    x = y;
  }
  const GateActivation f = activations_[index];
  if constexpr (std::is_same_v<T, float>) {
    if (const std::optional<UnaryFunction> function = vector_form(f))
      return simd_.unary(*function, x, y, count);
  }
  for (int64_t i = 0; i < count; ++i) y[i] = scalar_form(f, x[i]);
}

template class RecurrentCell<float>;
template class RecurrentCell<double>;

}  // namespace ferrule::detail::cpu
