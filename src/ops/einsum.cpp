// Each operand first loses its repeated labels, to diagonals, and the labels that nothing else has, to sums.
// Operands are then joined in pairs, each as one batch of matrix products.
#include "ops/einsum.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "ir/shape_context.hpp"
#include "ops/expansion.hpp"
#include "ops/permutation.hpp"

namespace ferrule::detail {
namespace {

constexpr char kEllipsis = EinsumEquation::kEllipsis;

/// One character for each axis.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// Those of `labels` that are in `others`, and those that are not.
Labels within(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}
Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

/// A value whose axes have labels. Its rank need not be known at load, since they give it.
struct Operand {
  Term value;
  Labels labels;

  std::int64_t axis(char label) const { return static_cast<std::int64_t>(labels.find(label)); }
  Ints axes(const Labels& some) const {
    Ints result;
    for (const char label : some) result.push_back(axis(label));
    return result;
  }
  Dim dim(char label) const { return value.type().dims ? value.dims()[labels.find(label)] : Dim::unknown(); }
  Term size(char label) const { return value.size(axis(label)); }

  Operand transposed(const Ints& perm) const {
    return {std::ranges::is_sorted(perm) ? value : value.transpose(perm), permuted(labels, perm)};
  }
  Operand arranged(const Labels& order) const { return transposed(axes(order)); }

  /// Summed over all the labels but these.
  Operand keeping(const Labels& wanted) const {
    const Labels summed = without(labels, wanted);
    return {summed.empty() ? value : value.reduce("ReduceSum", axes(summed), false), within(labels, wanted)};
  }

  /// With an axis for each label in `order`, of size 1 for those that it lacks.
  Term aligned(const Labels& order) const {
    const Ints missing = Operand{{}, order}.axes(without(order, labels));
    return arranged(within(order, labels)).value.unsqueeze(missing);
  }
};

/// The elements whose indices along two axes agree. That axis comes last.
Operand diagonal(Expansion& e, const Operand& x, std::int64_t first, std::int64_t second) {
  Ints perm = identity_permutation(x.labels.size());
  std::erase_if(perm, [&](std::int64_t axis) { return axis == first || axis == second; });
  perm.insert(perm.end(), {first, second});
  const Operand squares = x.transposed(perm);
  const Term batch = squares.value.shape(0, -2);
  const Term size = squares.value.size(-1);
  const Term picked = squares.value.reshape_to({batch, size * size})
                          .op("Slice", {e.ints({0}), e.ints({std::numeric_limits<std::int64_t>::max()}),
                                        e.ints({-1}), size + 1});
  return {picked.reshape_to({batch, size}), squares.labels.substr(0, perm.size() - 1)};
}

Operand take_diagonals(Expansion& e, const Operand& x) {
  for (std::size_t second = 0; second < x.labels.size(); ++second) {
    const char label = x.labels[second];
    if (x.labels.find(label) == second) continue;
    e.require(!x.value.type().dims || may_equal(x.dim(label), x.value.dims()[second]),
              "the diagonal '{}' runs along axes of different sizes", label);
    return take_diagonals(e, diagonal(e, x, x.axis(label), static_cast<std::int64_t>(second)));
  }
  return x;
}

/// MatMul broadcasts only its batch, so a summed axis whose size may be 1 is stretched to the other
/// operand's.
Operand stretched(Expansion& e, const Operand& x, const Operand& other, const Labels& summed) {
  const auto may_stretch = [&](char label) {
    return has(summed, label) && may_equal(x.dim(label), 1) && !other.dim(label).is(1) &&
           !same(x.dim(label), other.dim(label));
  };
  if (std::ranges::none_of(x.labels, may_stretch)) return x;
  std::vector<Term> sizes;
  for (const char label : x.labels) sizes.push_back(may_stretch(label) ? other.size(label) : e.ints({1}));
  return {x.value.op("Expand", {e.op("Concat", sizes, {{"axis", std::int64_t{0}}})}), x.labels};
}

/// `x` as [batch..., rows, columns].
Term matrices(Expansion& e, const Operand& x, const Labels& batch, const Labels& rows,
              const Labels& columns) {
  const Term ordered = x.arranged(batch + rows + columns).value;
  if (rows.size() == 1 && columns.size() == 1) return ordered;
  const auto count = [&](const Labels& labels) {
    Term product = e.ints({1});
    for (const char label : labels) product = product * x.size(label);
    return product;
  };
  return ordered.reshape_to({ordered.shape(0, std::ssize(batch)), count(rows), count(columns)});
}

/// The product of two operands, summed over the labels that they share and that are not `wanted`.
Operand join(Expansion& e, const Operand& a, const Operand& b, const Labels& wanted) {
  const Labels shared = within(a.labels, b.labels);
  for (const char label : shared) {
    e.require(broadcast(a.dim(label), b.dim(label)).has_value(), "{} has the sizes {} and {}",
              label >= 'A' ? fmt::format("the label '{}'", label) : "an axis of the ellipsis", a.dim(label),
              b.dim(label));
  }
  const Labels summed = without(shared, wanted);
  if (summed.empty()) {
    const Labels order = within(wanted, a.labels + b.labels);
    return {a.aligned(order) * b.aligned(order), order};
  }
  const Labels batch = within(shared, wanted);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  // A batch of dot products would use one lane of a matrix product's tile.
  if (rows.empty() && columns.empty()) {
    Ints axes(summed.size());
    std::iota(axes.begin(), axes.end(), std::ssize(batch));
    return {(a.aligned(batch + summed) * b.aligned(batch + summed)).reduce("ReduceSum", axes, false), batch};
  }
  const Term left = matrices(e, stretched(e, a, b, summed), batch, rows, summed);
  const Term product = left.op("MatMul", {matrices(e, stretched(e, b, a, summed), batch, summed, columns)});
  if (rows.size() == 1 && columns.size() == 1) return {product, batch + rows + columns};
  std::vector<Term> sizes{product.shape(0, std::ssize(batch))};
  for (const char label : rows) sizes.push_back(a.size(label));
  for (const char label : columns) sizes.push_back(b.size(label));
  return {product.reshape_to(sizes), batch + rows + columns};
}

Operand evaluate(Expansion& e, std::vector<Operand> operands, const Labels& output) {
  const auto wanted = [&] {
    Labels labels = output;
    for (const Operand& operand : operands) labels += without(operand.labels, labels);
    return labels;
  };
  for (Operand& operand : operands) operand = take_diagonals(e, operand);
  Operand result = operands.front();
  operands.erase(operands.begin());
  result = result.keeping(wanted());
  while (!operands.empty()) {
    // One that shares no label makes an outer product, so it waits.
    auto next = std::ranges::find_if(
        operands, [&](const Operand& x) { return !within(x.labels, result.labels).empty(); });
    if (next == operands.end()) next = operands.begin();
    const Operand operand = *next;
    operands.erase(next);
    const Labels later = wanted();
    result = join(e, result, operand.keeping(later + result.labels), later);
  }
  return result.arranged(output);
}

/// Gives each axis under an ellipsis a label below the letters. They count from the back, as broadcasting
/// does.
void label_ellipses(std::vector<Operand>& operands, Labels& output) {
  const auto spell_out = [](Labels& labels, std::int64_t rank) {
    if (!has(labels, kEllipsis)) return;
    Labels axes;
    for (std::int64_t axis = rank; axis > 0; --axis) axes += static_cast<char>(axis);
    labels.replace(labels.find(kEllipsis), 1, axes);
  };
  std::int64_t most = 0;
  for (Operand& x : operands) {
    if (!has(x.labels, kEllipsis)) continue;
    const std::int64_t rank = x.value.rank() - std::ssize(x.labels) + 1;
    spell_out(x.labels, rank);
    most = std::max(most, rank);
  }
  spell_out(output, most);
}

/// The sizes before an ellipsis, under it and after it.
std::array<Term, 3> split_shape(const Operand& x) {
  const std::int64_t begin = x.axis(kEllipsis);
  const std::int64_t after = std::ssize(x.labels) - begin - 1;
  const std::int64_t end = after == 0 ? static_cast<std::int64_t>(kMaxRank) : -after;
  return {x.value.shape(0, begin), x.value.shape(begin, end), x.value.shape(end)};
}

/// For inputs of unknown rank: the axes under the ellipsis, of which the standard gives every operand the
/// same number, are broadcast and merged into one.
Term evaluate_with_flat_ellipsis(Expansion& e, std::vector<Operand> operands, const Labels& output) {
  Term common;
  for (const Operand& x : operands) {
    if (!has(x.labels, kEllipsis)) continue;
    const Term sizes = split_shape(x)[1];
    common = common ? sizes.op("Equal", {e.integer(1)}).op("Where", {common, sizes}) : sizes;
  }
  for (Operand& x : operands) {
    if (!has(x.labels, kEllipsis)) continue;
    const auto [before, under, after] = split_shape(x);
    const Term target = e.op("Concat", {before, common, after}, {{"axis", std::int64_t{0}}});
    x.value = x.value.op("Expand", {target}).reshape_to({before, common.reduce("ReduceProd", {0}), after});
  }
  const Operand result = evaluate(e, std::move(operands), output);
  if (!has(output, kEllipsis)) return result.value;
  const auto [before, under, after] = split_shape(result);
  return result.value.reshape_to({before, common, after});
}

std::vector<Operand> read_operands(Expansion& e, const EinsumEquation& equation) {
  e.require(equation.inputs.size() == e.node().inputs.size(), "the equation has {} terms for {} inputs",
            equation.inputs.size(), e.node().inputs.size());
  std::vector<Operand> operands;
  for (const Labels& labels : equation.inputs) {
    const Term x = e.input(operands.size());
    const DataType type = e.input(0).dtype();
    // Behind an operator that is not understood, there is no type to check.
    if (x.dtype() == DataType::Undefined) throw Undetermined{};
    e.require(x.dtype() == type, "element types differ: {} and {}", type, x.dtype());
    e.require(is_floating_point(type) || is_integer(type), "it takes numbers, not {}", type);
    const std::int64_t count = std::ssize(labels);
    e.require(!x.type().dims || (has(labels, kEllipsis) ? x.rank() >= count - 1 : x.rank() == count),
              "input {} is {}, which does not fit its term", operands.size(), x.type());
    // Intermediate results are not rounded to 16 bits.
    operands.push_back(
        {is_floating_point(type) && bit_width(type) < 32 ? x.cast(DataType::Float32) : x, labels});
  }
  return operands;
}

}  // namespace

void expand_einsum(Expansion& e) {
  EinsumEquation equation = parse_einsum(e.attributes().required<std::string>("equation"));
  std::vector<Operand> operands = read_operands(e, equation);
  const auto hides_rank = [](const Operand& x) { return has(x.labels, kEllipsis) && !x.value.type().dims; };
  Term result;
  if (std::ranges::any_of(operands, hides_rank)) {
    result = evaluate_with_flat_ellipsis(e, std::move(operands), equation.output);
  } else {
    label_ellipses(operands, equation.output);
    result = evaluate(e, std::move(operands), equation.output).value;
  }
  e.set_output(result.cast(e.input(0).dtype()));
}

}  // namespace ferrule::detail
