// The driver of RNN, GRU and LSTM. The input's share of the gates is one product over all times, which leaves
// only the product with the hidden state to each step.
#include <algorithm>
#include <array>
#include <functional>

#include "base/arithmetic.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/recurrent_cell.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

using namespace recurrent;

// Multiply-adds below which the steps of a whole layer are not worth sharing.
constexpr double kMinSharedWork = 128 * 1024;
// Threads that share a step meet after each product, which takes about as long as this many multiply-adds.
constexpr double kMinSharedStep = 128 * 1024;
// With fewer rows, a product waits for its weights, and threads do better to divide those.
constexpr int64_t kMinChainRows = 4;

/// The distances in a tensor between neighbouring times, directions and sequences.
struct SequenceStrides {
  int64_t time = 0;
  int64_t direction = 0;
  int64_t sequence = 0;

  int64_t at(int64_t t, int64_t d, int64_t s) const { return t * time + d * direction + s * sequence; }
};

struct Plan {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t directions = 0;
  int64_t hidden = 0;
  /// The gates of one sequence at one time.
  int64_t width = 0;
  SequenceStrides gate_strides{};
  SequenceStrides y_strides{};
  SequenceStrides state_strides{};
  /// Each direction's batch is cut into this many chains, which run through time independently.
  int64_t chains = 1;
  /// Threads share each step of a chain, and not the chains.
  bool shares_steps = false;
  // Places in the scratch.
  std::optional<std::size_t> w{};
  std::optional<std::size_t> r{};
  std::size_t bias = 0;
  std::size_t gates = 0;
  std::size_t states = 0;
};

Plan measure(const KernelContext& context, const RecurrentParams& params) {
  const Shape& x = context.input(kX).shape();
  const Shape& r = context.input(kR).shape();
  const int64_t steps = x[params.batch_first ? 1 : 0];
  const int64_t batch = x[params.batch_first ? 0 : 1];
  const int64_t directions = r[0];
  const int64_t width = r[1];
  const int64_t hidden = r[2];
  // No stride is larger than this, even if X is empty.
  checked_mul(checked_mul(std::max<int64_t>(steps, 1), batch), directions * width);

  Plan plan{steps, batch, directions, hidden, width};
  if (params.batch_first) {
    plan.gate_strides = {width, steps * batch * width, steps * width};
    plan.y_strides = {directions * hidden, hidden, steps * directions * hidden};
    plan.state_strides = {0, hidden, directions * hidden};
  } else {
    plan.gate_strides = {batch * width, steps * batch * width, width};
    plan.y_strides = {directions * batch * hidden, batch * hidden, hidden};
    plan.state_strides = {0, batch * hidden, hidden};
  }
  return plan;
}

void divide_work(Plan& plan, const Threads& threads) {
  const auto thread_count = static_cast<int64_t>(threads.count());
  const double step_work = static_cast<double>(plan.batch * plan.width) * static_cast<double>(plan.hidden);
  const int64_t chains =
      std::clamp<int64_t>(plan.batch / kMinChainRows, 1, ceil_div(thread_count, plan.directions));
  const int64_t busy_with_chains = std::min(chains * plan.directions, thread_count);
  const double busy_with_steps = std::min(step_work / kMinSharedStep, static_cast<double>(thread_count));
  // A step that is too small to share runs on the caller.
  plan.shares_steps = busy_with_steps > static_cast<double>(busy_with_chains) ||
                      step_work * static_cast<double>(plan.steps * plan.directions) < kMinSharedWork;
  if (!plan.shares_steps) plan.chains = chains;
}

void check_lengths(const KernelContext& context, int64_t steps) {
  if (!context.has_input(kLengths)) return;
  for (const std::int32_t length : context.input(kLengths).values<std::int32_t>()) {
    if (length < 0 || length > steps)
      fail(ErrorCode::InvalidArgument, "'sequence_lens' holds {}, which is not from 0 to {}", length, steps);
  }
}

/// Some sequences of one direction, on their way through time.
///
/// A step takes all the rows from the first sequence that reaches its time to the last. Rows between them may
/// hold nonsense, since a state is loaded just before its sequence's first step and stored after the last.
template <typename T>
class Chain {
 public:
  Chain(const KernelContext& context, const Plan& plan, int64_t direction, int64_t begin, int64_t end)
      : plan_(plan),
        direction_(direction),
        begin_(begin),
        end_(end),
        lengths_(context.optional_data<std::int32_t>(kLengths)),
        gates_(context.scratch<T>(plan.gates)),
        y_(optional_output(context, kY)) {
    T* states = context.scratch<T>(plan.states) + 2 * direction * plan.batch * plan.hidden;
    states_[0] = {context.optional_data<T>(kInitialHidden),
                  {states, plan.hidden},
                  optional_output(context, kFinalHidden)};
    states_[1] = {context.optional_data<T>(kInitialCell),
                  {states + plan.batch * plan.hidden, plan.hidden},
                  optional_output(context, kFinalCell)};
  }

  void run(const RecurrentCell<T>& cell, bool is_reverse, const Threads& threads) const {
    for (int64_t s = begin_; s < end_; ++s) {
      for (const State& state : states_) std::fill_n(state.current[s], plan_.hidden, T{0});
      if (length(s) == 0) store_states(s);
    }
    for (int64_t step = 0; step < plan_.steps; ++step) {
      const int64_t t = is_reverse ? plan_.steps - 1 - step : step;
      for (int64_t s = begin_; s < end_; ++s) {
        if (t == (is_reverse ? length(s) - 1 : 0)) load_states(s);
      }
      if (const CellRows<T> rows = rows_at(t); rows.count > 0) cell.advance(rows, threads);
      for (int64_t s = begin_; s < end_; ++s) {
        if (y_ != nullptr) store_output(t, s);
        if (t < length(s) && t == (is_reverse ? 0 : length(s) - 1)) store_states(s);
      }
    }
  }

 private:
  /// The first and the last may be null.
  struct State {
    const T* first;
    Rows<T> current;
    T* last;
  };

  static T* optional_output(const KernelContext& context, std::size_t index) {
    return context.has_output(index) ? context.output(index).data<T>() : nullptr;
  }

  int64_t length(int64_t s) const { return lengths_ != nullptr ? lengths_[s] : plan_.steps; }

  CellRows<T> rows_at(int64_t t) const {
    int64_t first = begin_;
    int64_t last = end_;
    while (first < last && length(last - 1) <= t) --last;
    while (first < last && length(first) <= t) ++first;
    return {last - first,
            {gates_ + plan_.gate_strides.at(t, direction_, first), plan_.gate_strides.sequence},
            {states_[0].current[first], plan_.hidden},
            {states_[1].current[first], plan_.hidden}};
  }

  void load_states(int64_t s) const {
    for (const State& state : states_) {
      if (state.first == nullptr) {
        std::fill_n(state.current[s], plan_.hidden, T{0});
      } else {
        std::copy_n(state.first + plan_.state_strides.at(0, direction_, s), plan_.hidden, state.current[s]);
      }
    }
  }

  void store_states(int64_t s) const {
    for (const State& state : states_) {
      if (state.last != nullptr)
        std::copy_n(state.current[s], plan_.hidden, state.last + plan_.state_strides.at(0, direction_, s));
    }
  }

  void store_output(int64_t t, int64_t s) const {
    T* y = y_ + plan_.y_strides.at(t, direction_, s);
    if (t < length(s)) {
      std::copy_n(states_[0].current[s], plan_.hidden, y);
    } else {
      std::fill_n(y, plan_.hidden, T{0});
    }
  }

  const Plan& plan_;
  int64_t direction_;
  int64_t begin_;
  int64_t end_;
  const std::int32_t* lengths_;
  T* gates_;
  T* y_;
  /// The hidden state and the cell state.
  std::array<State, 2> states_{};
};

template <typename T>
class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd),
        params_(recurrent_params(setup.node())),
        w_(setup, simd, kW, false),
        r_(setup, simd, kR, params_.cell == CellKind::Gru) {}

  std::string name() const override {
    return w_.is_packed() && r_.is_packed() ? "recurrent.packed" : "recurrent";
  }

  void prepare(KernelContext& context) const override {
    Plan plan = measure(context, params_);
    divide_work(plan, context.threads());
    plan.w = w_.reserve(context, plan.steps * plan.batch);
    plan.r = r_.reserve(context, plan.steps * plan.batch);
    plan.bias = context.reserve_scratch<T>(plan.directions * (plan.width + plan.hidden));
    plan.gates = context.reserve_scratch<T>(plan.directions * plan.gate_strides.direction);
    plan.states = context.reserve_scratch<T>(checked_mul(2, plan.directions * plan.batch * plan.hidden));
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    check_lengths(context, plan.steps);
    std::array<CellWeights, 2> weights;
    for (int64_t d = 0; d < plan.directions; ++d) weights[d] = start_direction(context, plan, d);

    const Threads outer = plan.shares_steps ? Threads() : context.threads();
    const Threads inner = plan.shares_steps ? context.threads() : Threads();
    outer.for_each(plan.directions * plan.chains, [&](int64_t task, std::size_t /*thread*/) {
      const int64_t d = task / plan.chains;
      const int64_t part = task % plan.chains;
      const Chain<T> chain(context, plan, d, plan.batch * part / plan.chains,
                           plan.batch * (part + 1) / plan.chains);
      chain.run({simd_, params_, d, weights[d]}, params_.directions[d].is_reverse, inner);
    });
  }

 private:
  using CellWeights = typename RecurrentCell<T>::Weights;

  /// Computes the input's share of the gates, and returns what the steps need.
  CellWeights start_direction(const KernelContext& context, const Plan& plan, int64_t d) const {
    T* bias = context.scratch<T>(plan.bias) + d * (plan.width + plan.hidden);
    merge_biases(context, plan, d, bias);
    const Tensor& x = context.input(kX);
    if (plan.steps > 0) {
      const GateProduct<T> product{
          .a = {x.data<T>(), x.shape().back()},
          .rows = plan.steps * plan.batch,
          .b = w_.read(context, plan.w, d).main,
          .c = {context.scratch<T>(plan.gates) + d * plan.gate_strides.direction, plan.width},
          .bias = bias};
      product.compute(simd_, context.threads());
    }
    const T* peepholes = context.optional_data<T>(kPeepholes);
    return {r_.read(context, plan.r, d), peepholes != nullptr ? peepholes + d * 3 * plan.hidden : nullptr,
            bias + plan.width};
  }

  /// Writes the sum of the two biases of each gate, and after them the one that `linear_before_reset` keeps
  /// apart.
  void merge_biases(const KernelContext& context, const Plan& plan, int64_t d, T* merged) const {
    if (!context.has_input(kBias)) {
      std::fill_n(merged, plan.width + plan.hidden, T{0});
      return;
    }
    const T* of_input = context.input(kBias).data<T>() + d * 2 * plan.width;
    const T* of_state = of_input + plan.width;
    const int64_t apart = params_.linear_before_reset ? plan.hidden : 0;
    const int64_t summed = plan.width - apart;
    std::transform(of_input, of_input + summed, of_state, merged, std::plus<T>());
    std::copy_n(of_input + summed, apart, merged + summed);
    std::copy_n(of_state + summed, apart, merged + plan.width);
  }

  const Microkernels& simd_;
  RecurrentParams params_;
  GateWeights<T> w_;
  GateWeights<T> r_;
};

}  // namespace

void add_recurrent_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto create = [&simd](KernelSetup& setup) {
    return dispatch(kFloats, setup.dtype(kX), [&]<typename T>(T) -> std::unique_ptr<Kernel> {
      return std::make_unique<RecurrentKernel<T>>(setup, simd);
    });
  };
  for (const std::string_view type : {"RNN", "GRU", "LSTM"})
    registry.add(type, 7, create, input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
