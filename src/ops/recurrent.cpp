#include "ops/recurrent.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "ops/arguments.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

using namespace recurrent;

struct ActivationRow {
  std::string_view name;
  GateActivation::Kind kind;
  /// The defaults of the parameters that it has.
  std::optional<float> alpha{};
  std::optional<float> beta{};
};

const ActivationRow& find_activation(std::string_view name) {
  using enum GateActivation::Kind;
  static constexpr auto kRows = std::to_array<ActivationRow>({
      {"Relu", Relu},
      {"Tanh", Tanh},
      {"Sigmoid", Sigmoid},
      {"Affine", Affine, 1.0F, 0.0F},
      {"LeakyRelu", LeakyRelu, 0.01F},
      {"ThresholdedRelu", ThresholdedRelu, 1.0F},
      {"ScaledTanh", ScaledTanh, 1.0F, 1.0F},
      {"HardSigmoid", HardSigmoid, 0.2F, 0.5F},
      {"Elu", Elu, 1.0F},
      {"Softsign", Softsign},
      {"Softplus", Softplus},
  });
  // Some exporters write the names in lower case.
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  for (const ActivationRow& row : kRows) {
    if (std::ranges::equal(row.name, name, same_letter)) return row;
  }
  fail(ErrorCode::InvalidModel, "{} is not an activation of a recurrent layer", quote(name));
}

/// Hands out the values of `activation_alpha` or `activation_beta`, in order, to the activations that have
/// that parameter.
class ParameterQueue {
 public:
  explicit ParameterQueue(const Floats* values) : values_(values) {}

  float take(std::optional<float> fallback) {
    if (!fallback) return 0;
    return values_ != nullptr && next_ < values_->size() ? (*values_)[next_++] : *fallback;
  }

 private:
  const Floats* values_;
  std::size_t next_ = 0;
};

std::vector<RecurrentDirection> read_directions(const Attributes& attributes) {
  const std::string_view direction = attributes.get_string("direction", "forward");
  if (direction == "forward") return {{false, {}}};
  if (direction == "reverse") return {{true, {}}};
  if (direction == "bidirectional") return {{false, {}}, {true, {}}};
  fail(ErrorCode::InvalidModel, "'direction' is {}, and not forward, reverse or bidirectional",
       quote(direction));
}

void read_activations(const Attributes& attributes, const Strings& defaults, RecurrentParams& params) {
  const Strings* given = attributes.find<Strings>("activations");
  if (given != nullptr && given->empty()) given = nullptr;
  const std::size_t needed = defaults.size() * params.directions.size();
  // The standard's default for RNN names two, whatever the direction.
  if (given != nullptr && given->size() != needed && !(params.cell == CellKind::Rnn && given->size() == 2))
    fail(ErrorCode::InvalidModel, "'activations' must name {} functions, not {}", needed, given->size());
  ParameterQueue alphas(attributes.find<Floats>("activation_alpha"));
  ParameterQueue betas(attributes.find<Floats>("activation_beta"));
  for (std::size_t i = 0; i < needed; ++i) {
    const ActivationRow& row =
        find_activation(given != nullptr ? (*given)[i] : defaults[i % defaults.size()]);
    params.directions[i / defaults.size()].activations.push_back(
        {row.kind, alphas.take(row.alpha), betas.take(row.beta)});
  }
}

/// The sizes of an input that must have this rank; unknown if its own rank is.
Dims sizes_of(const ShapeContext& context, std::string_view name, std::size_t index, std::size_t rank) {
  Dims dims = context.input(index).dims.value_or(Dims(rank, Dim::unknown()));
  context.require(dims.size() == rank, "'{}' must have {} dimensions, but has the shape {}", name, rank,
                  dims);
  return dims;
}

void require_input(const ShapeContext& context, std::string_view name, std::size_t index,
                   const Dims& wanted) {
  if (!context.has_input(index)) return;
  require_type(context, name, index, index == kLengths ? DataType::Int32 : context.dtype(kX));
  const Dims dims = sizes_of(context, name, index, wanted.size());
  context.require(std::ranges::equal(dims, wanted, may_equal), "'{}' must have the shape {}, not {}", name,
                  wanted, dims);
}

void recurrent_rule(ShapeContext& context) {
  const RecurrentParams params = recurrent_params(context.node());
  const Dims x = sizes_of(context, "X", kX, 3);
  const Dim steps = x[params.batch_first ? 1 : 0];
  const Dim batch = x[params.batch_first ? 0 : 1];
  const Dim directions = std::ssize(params.directions);
  const auto* stated = context.attributes().find<std::int64_t>("hidden_size");
  const Dim hidden = stated != nullptr ? Dim(*stated) : sizes_of(context, "R", kR, 3)[2];
  const Dim gate_rows = hidden * params.gates;
  const Dims state = params.batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  const Dims y =
      params.batch_first ? Dims{batch, steps, directions, hidden} : Dims{steps, directions, batch, hidden};

  require_input(context, "W", kW, {directions, gate_rows, x[2]});
  require_input(context, "R", kR, {directions, gate_rows, hidden});
  require_input(context, "B", kBias, {directions, gate_rows * 2});
  require_input(context, "sequence_lens", kLengths, {batch});
  require_input(context, "initial_h", kInitialHidden, state);
  require_input(context, "initial_c", kInitialCell, state);
  require_input(context, "P", kPeepholes, {directions, hidden * 3});
  for (std::size_t i = 0; i < context.output_count(); ++i) context.output(i).dims = i == kY ? y : state;
  context.count_products(y, (x[2] + hidden) * params.gates);
}

}  // namespace

RecurrentParams recurrent_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  RecurrentParams params{.directions = read_directions(attributes),
                         .batch_first = attributes.get_flag("layout"),
                         .input_forget = attributes.get_flag("input_forget"),
                         .linear_before_reset = attributes.get_flag("linear_before_reset")};
  if (const auto* clip = attributes.find<float>("clip")) {
    if (!(*clip >= 0)) fail(ErrorCode::InvalidModel, "'clip' must be 0 or more, not {}", *clip);
    params.clip = *clip;
  }
  if (node.is("LSTM")) {
    params.cell = CellKind::Lstm;
    params.gates = 4;
    read_activations(attributes, {"Sigmoid", "Tanh", "Tanh"}, params);
  } else if (node.is("GRU")) {
    params.cell = CellKind::Gru;
    params.gates = 3;
    read_activations(attributes, {"Sigmoid", "Tanh"}, params);
  } else {
    read_activations(attributes, {"Tanh"}, params);
  }
  return params;
}

void add_recurrent_operators(OperatorTable& table) {
  table.add({.type = "RNN",
             .since = 7,
             .rule = recurrent_rule,
             .inputs = {3, 6},
             .outputs = {0, 2},
             .attributes = "activation_alpha activation_beta activations clip direction hidden_size layout"});
  table.add({.type = "GRU",
             .since = 7,
             .rule = recurrent_rule,
             .inputs = {3, 6},
             .outputs = {0, 2},
             .attributes = "activation_alpha activation_beta activations clip direction hidden_size layout "
                           "linear_before_reset"});
  table.add({.type = "LSTM",
             .since = 7,
             .rule = recurrent_rule,
             .inputs = {3, 8},
             .outputs = {0, 3},
             .attributes = "activation_alpha activation_beta activations clip direction hidden_size layout "
                           "input_forget"});
}

}  // namespace ferrule::detail
