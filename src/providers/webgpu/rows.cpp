// Softmax, normalizations and reductions. A team of threads goes along each row, which is any set of axes.
#include "providers/webgpu/rows.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "providers/webgpu/kernels.hpp"
#include "providers/webgpu/shader.hpp"
#include "runtime/gpu/operands.hpp"

namespace ferrule::detail::webgpu {
namespace {

using AxisSet = std::bitset<kMaxRank>;

// A team past the end must still reach the barriers, so it repeats the last row and stores nothing.
constexpr std::string_view kTeam = R"(
  let lane = thread / $spacing % $lanes;
  let own = group * $teams + thread / $teamspacing % $teams;
  let is_live = own < p.rows;
  let row = min(own, p.rows - 1);
  let base = row_at(row);
)";

constexpr std::string_view kAlong = R"(
  for (var i = lane; i < p.length; i += $lanes) {
    let at = element_at(i);
    let x = source[base[0] + at[0]];
    $statement
  }
)";

constexpr std::string_view kHalving = R"(
    workgroupBarrier();
    if (lane < $half) {
      let a = partial[thread];
      let b = partial[thread + $distance];
      partial[thread] = $combine;
    }
)";

/// How the terms of a row, each a formula of `x`, become one number.
struct Folding {
  std::string_view first = "0.0";
  std::string_view combine = "a + b";
};

constexpr Folding kSum;
constexpr Folding kLargest = {"-p.infinity", "larger(vec4f(a), vec4f(b)).x"};

class Rows {
 public:
  /// The first of the strides are those of the source.
  Rows(Plan& plan, const Shape& shape, AxisSet along, std::span<const Ints> strides, Place source,
       Place result)
      : shader(plan) {
    const Axes kept = chosen_axes(shape, ~along, strides);
    const Axes elements = chosen_axes(shape, along, strides);
    rows_ = count_of(kept);
    length_ = count_of(elements);
    choose_teams(kept.back().strides[0] == 1);
    shader.walk("row_at", kept, Ints(strides.size()));
    shader.walk("element_at", elements, Ints(strides.size()));
    shader.integer("rows", rows_);
    shader.integer("length", length_);
    shader.input("source", source, "f32");
    shader.output("result", result, "f32");
    if (lanes_ > 1) shader.define(fmt::format("var<workgroup> partial: array<f32, {}>;", lanes_ * teams_));
  }

  /// Gives every lane the variable `name`.
  void fold(const std::string& name, std::string_view term, const Folding& folding) {
    body_ += fmt::format("  var {} = {};", name, folding.first);
    for_each(fmt::format("let a = {0}; let b = {1}; {0} = {2};", name, term, folding.combine));
    if (lanes_ == 1) return;
    body_ += fmt::format("  partial[thread] = {};", name);
    for (std::int64_t half = lanes_ / 2; half > 0; half /= 2) {
      body_ += substituted(kHalving, {{"half", std::to_string(half)},
                                      {"distance", std::to_string(half * spacing_)},
                                      {"combine", std::string(folding.combine)}});
    }
    body_ +=
        fmt::format("  workgroupBarrier();\n  {} = partial[thread - lane * {}];\n  workgroupBarrier();\n",
                    name, spacing_);
  }

  void add(std::string_view statement) { body_ += fmt::format("  {}\n", statement); }
  /// For one lane of each team.
  void once(std::string_view statement) { add(fmt::format("if (is_live && lane == 0) {{ {} }}", statement)); }
  /// Stores a formula of `x` in its place.
  void map(std::string_view formula) {
    for_each(fmt::format("if (is_live) {{ result[base[0] + at[0]] = {}; }}", formula));
  }

  void launch() {
    shader.require_iterations(loops_ * (ceil_div(length_, lanes_) + 1));
    shader.launch_groups(ceil_div(rows_, teams_), lanes_ * teams_, std::string(kTeam) + body_,
                         {{"lanes", std::to_string(lanes_)},
                          {"teams", std::to_string(teams_)},
                          {"spacing", std::to_string(spacing_)},
                          {"teamspacing", std::to_string(spacing_ > 1 ? 1 : lanes_)}});
  }

  Shader shader;

 private:
  // Neighbouring threads read neighbouring addresses: they are lanes of one team, or if the rows lie side by
  // side, the same lane of several. There are few sizes of team, since each is a pipeline.
  void choose_teams(bool are_side_by_side) {
    constexpr std::int64_t kLeastThreads = 64;
    const bool interleaves = are_side_by_side && rows_ >= (length_ <= 4096 ? 16 : 1024);
    lanes_ = length_ <= 16 ? 1 : length_ <= 128 || interleaves ? 16 : length_ <= 4096 ? 64 : 256;
    teams_ = std::max<std::int64_t>(kLeastThreads / lanes_, interleaves ? 16 : 1);
    spacing_ = interleaves ? teams_ : 1;
  }

  void for_each(const std::string& statement) {
    body_ += substituted(kAlong, {{"lanes", std::to_string(lanes_)}, {"statement", statement}});
    ++loops_;
  }

  std::int64_t rows_ = 0;
  std::int64_t length_ = 0;
  std::int64_t lanes_ = 1;
  std::int64_t teams_ = 1;
  /// From the thread of one lane to that of the next.
  std::int64_t spacing_ = 1;
  std::int64_t loops_ = 0;
  std::string body_;
};

AxisSet axes_from(std::size_t first) { return AxisSet().set() << first; }

void write_softmax(Plan& plan) {
  plan_softmax(plan, plan.shape(0), softmax_params(plan.node(), plan.shape(0).rank()),
               plan.node().is("LogSoftmax") ? Softmax::Logarithmic : Softmax::Plain, plan.input(0),
               plan.output());
}

/// Over the axes of `shape` from `first` on. The scale and the bias have these strides.
void plan_normalization(Plan& plan, const Shape& shape, std::size_t first, float epsilon, const Ints& scale,
                        const Ints& bias) {
  Rows rows(plan, shape, axes_from(first), std::array{dense_strides(shape), scale, bias}, plan.input(0),
            plan.output());
  rows.shader.real("epsilon", epsilon);
  if (plan.node().is("RMSNormalization")) {
    rows.add("let mean = 0.0;");
  } else {
    rows.fold("sum", "x", kSum);
    rows.add("let mean = sum / f32(p.length);");
  }
  rows.fold("squares", "(x - mean) * (x - mean)", kSum);
  rows.add("let factor = 1 / sqrt(squares / f32(p.length) + p.epsilon);");
  rows.shader.input("scale", plan.input(1), "f32");
  if (plan.input(2)) rows.shader.input("bias", plan.input(2), "f32");
  rows.map(fmt::format("(x - mean) * factor * scale[base[1] + at[1]]{}",
                       plan.input(2) ? " + bias[base[2] + at[2]]" : ""));
  for (const auto& [output, name] : {std::pair(1, "mean"), std::pair(2, "factor")}) {
    if (!plan.output(output)) continue;
    rows.shader.output(fmt::format("{}s", name), plan.output(output), "f32");
    rows.once(fmt::format("{0}s[row] = {0};", name));
  }
  rows.launch();
}

void write_layer_norm(Plan& plan) {
  const Shape& shape = plan.shape(0);
  const LayerNormParams params = layer_norm_params(plan.node(), shape.rank());
  plan_normalization(plan, shape, params.axis, params.epsilon, broadcast_strides(plan.shape(1), shape.rank()),
                     broadcast_strides(plan.input(2) ? plan.shape(2) : Shape(), shape.rank()));
}

void write_group_norm(Plan& plan) {
  const Shape& shape = plan.shape(0);
  const GroupNormParams params = group_norm_params(plan.node(), shape[1]);
  const std::int64_t scales = params.scales.value();
  const std::int64_t in_group = scales / params.groups.value();
  const Ints strides = {0, in_group, 1, 0};
  plan_normalization(
      plan, {shape[0], params.groups.value(), in_group, shape.element_count(1, shape.rank()) / scales}, 2,
      params.epsilon, strides, strides);
}

struct Reduction {
  std::string_view type;
  std::string_view term = "x";
  std::string_view last = "total";
  Folding folding = kSum;
};

constexpr auto kReductions = std::to_array<Reduction>({
    {"ReduceSum"},
    {"ReduceMean", "x", "total / f32(p.length)"},
    {"ReduceMax", "x", "total", kLargest},
    {"ReduceMin", "x", "total", {"p.infinity", "smaller(vec4f(a), vec4f(b)).x"}},
    {"ReduceProd", "x", "total", {"1.0", "a * b"}},
    {"ReduceL1", "abs(x)"},
    {"ReduceL2", "x * x", "sqrt(total)"},
    {"ReduceSumSquare", "x * x"},
    {"ReduceLogSum", "x", "logarithm(vec4f(total)).x"},
    {"GlobalAveragePool", "x", "total / f32(p.length)"},
    {"GlobalMaxPool", "x", "total", kLargest},
});

void write_reduction(Plan& plan, const Reduction& reduction) {
  Rows rows(plan, plan.shape(0), reduced_axes(plan), std::array{dense_strides(plan.shape(0))}, plan.input(0),
            plan.output());
  rows.fold("total", reduction.term, reduction.folding);
  rows.once(fmt::format("result[row] = {};", reduction.last));
  rows.launch();
}

}  // namespace

void plan_softmax(Plan& plan, const Shape& shape, SoftmaxParams axes, Softmax kind, Place from, Place to) {
  Rows rows(plan, shape, axes_from(axes.first) & ~axes_from(axes.last), std::array{dense_strides(shape)},
            from, to);
  rows.fold("top", "x", kLargest);
  if (kind == Softmax::Logarithmic) {
    // The weight of a maximum is 1, which would swallow small ones, so those are counted apart.
    rows.fold("tops", "f32(x - top == 0)", kSum);
    rows.fold("others", "select(exponential(vec4f(x - top)).x, 0, x - top == 0)", kSum);
    rows.add("let total = log_one_plus(vec4f(others + max(tops - 1, 0))).x;");
    rows.map("x - top - total");
  } else {
    rows.fold("sum", "exponential(vec4f(x - top)).x", kSum);
    rows.map(kind == Softmax::Plain ? "exponential(vec4f(x - top)).x / sum"
                                    : "select(exponential(vec4f(x - top)).x / sum, 0, is_nan(vec4f(sum)).x)");
  }
  rows.launch();
}

void add_row_kernels(Kernels& kernels) {
  for (const std::string_view type : {"Softmax", "LogSoftmax"}) kernels.add(type, write_softmax, floats());
  for (const std::string_view type : {"LayerNormalization", "RMSNormalization"})
    kernels.add(type, write_layer_norm, both(check_norm, floats()));
  for (const std::string_view type : {"InstanceNormalization", "GroupNormalization"})
    kernels.add(type, write_group_norm, both(check_norm, floats()));
  for (const Reduction& reduction : kReductions)
    kernels.add(reduction.type, [&reduction](Plan& plan) { write_reduction(plan, reduction); }, floats());
}

}  // namespace ferrule::detail::webgpu
