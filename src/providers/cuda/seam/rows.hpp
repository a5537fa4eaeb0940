// Kernels in which a team goes along a row of float32 or float16 and sums in float32.
#pragma once

#include "providers/cuda/seam/walk.hpp"

namespace ferrule::detail::cuda {

struct Rows {
  Grid grid{};
  Element type = Element::Float32;
  bool is_vectorized = false;
  Index length = 0;
  const void* source = nullptr;
  void* result = nullptr;
};

template <typename Body>
void with_types(const Rows& args, const Body& body) {
  with_float_types(args.type, args.is_vectorized, body);
}

/// Normalizes dense rows. Element `i` of row `r` has the parameters `r % groups * group_stride + i / run`.
/// With vectors, `run` is 1.
struct Normalize : Rows {
  const void* scale = nullptr;
  const void* bias = nullptr;
  Divisor groups{};
  Index group_stride = 0;
  Divisor run{};
  float epsilon = 0;
  /// False for the root mean square.
  bool subtracts_mean = true;
  float* means = nullptr;
  float* inverse_deviations = nullptr;
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Normalize& args, Index row, const Team& team) {
  const Index base = row * args.length;
  Index group = row;
  const Index parameters = args.groups.split(group) * args.group_stride;
  const auto parameter = [&](const void* values, Index i) {
    args.run.split(i);
    return values != nullptr ? fetch<T, V>(values, parameters + i) : Pack<T, V>{};
  };
  // Most rows have one vector for each lane. That and its parameters are loaded at once, and kept.
  const Index first = team.lane * V;
  const Index own = first < args.length ? first : 0;
  const Pack<T, V> kept = fetch<T, V>(args.source, base + own);
  const Pack<T, V> kept_scale = parameter(args.scale, own);
  const Pack<T, V> kept_bias = parameter(args.bias, own);
  const auto for_each_vector = [&](const auto& visit) {
    for (Index i = first; i < args.length; i += team.lanes * V)
      visit(i, widened(i == first ? kept : fetch<T, V>(args.source, base + i)));
  };
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for_each_vector([&](Index /*i*/, const Pack<float, V>& x) {
      for (int v = 0; v < V; ++v) sum += term(x.at[v]);
    });
    return team.reduce(sum, Plus{}) / static_cast<float>(args.length);
  };

  const float mean = args.subtracts_mean ? mean_of([](float x) { return x; }) : 0;
  const float factor = 1 / sqrtf(mean_of([=](float x) { return (x - mean) * (x - mean); }) + args.epsilon);
  for_each_vector([&](Index i, Pack<float, V> x) {
    const Pack<float, V> scale = widened(i == first ? kept_scale : parameter(args.scale, i));
    const Pack<float, V> bias = widened(i == first ? kept_bias : parameter(args.bias, i));
    for (int v = 0; v < V; ++v) x.at[v] = (x.at[v] - mean) * factor * scale.at[v] + bias.at[v];
    store<T, V>(x, args.result, base + i);
  });
  if (team.lane == 0 && args.means != nullptr) args.means[row] = mean;
  if (team.lane == 0 && args.inverse_deviations != nullptr) args.inverse_deviations[row] = factor;
}

/// Along the middle axis of [outer, length, inner]. With vectors, `inner` is 1. With one team in a block, the
/// result may be the source.
struct Softmax : Rows {
  Divisor inner{};
  bool is_logarithmic = false;
  bool zeroes_nan_rows = false;
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Softmax& args, Index row, const Team& team) {
  const Index within = args.inner.split(row);
  const Index base = row * args.length * args.inner.value + within;
  const auto fold = [&](float total, const auto& term, const auto& combine) {
    for (Index i = team.lane * V; i < args.length; i += team.lanes * V) {
      const Pack<float, V> x = load<T, V>(args.source, base + i * args.inner.value);
      for (int v = 0; v < V; ++v) total = combine(total, term(x.at[v]));
    }
    return team.reduce(total, combine);
  };
  const float top = fold(-INFINITY, [](float x) { return x; }, Larger{});
  const float sum = fold(0, [=](float x) { return expf(x - top); }, Plus{});
  for (Index i = team.lane * V; i < args.length; i += team.lanes * V) {
    Pack<float, V> x = load<T, V>(args.source, base + i * args.inner.value);
    for (int v = 0; v < V; ++v)
      x.at[v] = args.is_logarithmic ? x.at[v] - top - logf(sum) : expf(x.at[v] - top) / sum;
    if (args.zeroes_nan_rows && isnan(sum)) x = {};
    store<T, V>(x, args.result, base + i * args.inner.value);
  }
}

enum class Reduction : std::uint8_t { Sum, Mean, Max, Min, Prod, L1, L2, SumSquare, LogSum };

/// Each item is `V` neighbouring results, from `length` elements each.
struct Reduce : Rows {
  Reduction reduction = Reduction::Sum;
  Walk<1> kept{};
  Walk<1> reduced{};
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Reduce& args, Index item, const Team& team) {
  const Reduction kind = args.reduction;
  const auto combine = [=](float a, float b) {
    return kind == Reduction::Max    ? larger(a, b)
           : kind == Reduction::Min  ? smaller(a, b)
           : kind == Reduction::Prod ? a * b
                                     : a + b;
  };
  const Index base = args.kept.find(item);
  Pack<float, V> total = repeated<V>(kind == Reduction::Max    ? -INFINITY
                                     : kind == Reduction::Min  ? INFINITY
                                     : kind == Reduction::Prod ? 1.0F
                                                               : 0.0F);
  for (Index i = team.lane; i < args.length; i += team.lanes) {
    const Pack<float, V> values = load<T, V>(args.source, base + args.reduced.find(i));
    for (int v = 0; v < V; ++v) {
      const float x = values.at[v];
      total.at[v] = combine(total.at[v], kind == Reduction::L1                                   ? fabsf(x)
                                         : kind == Reduction::L2 || kind == Reduction::SumSquare ? x * x
                                                                                                 : x);
    }
  }
  for (int v = 0; v < V; ++v) {
    const float x = team.reduce(total.at[v], combine);
    total.at[v] = kind == Reduction::Mean     ? x / static_cast<float>(args.length)
                  : kind == Reduction::L2     ? sqrtf(x)
                  : kind == Reduction::LogSum ? logf(x)
                                              : x;
  }
  if (team.lane == 0) store<T, V>(total, args.result, item * V);
}

}  // namespace ferrule::detail::cuda
