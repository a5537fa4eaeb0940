// Several elementwise nodes in one pass over memory: the fusion and its kernel.
#include <algorithm>

#include "base/text.hpp"
#include "ir/operator.hpp"
#include "passes/axes.hpp"
#include "providers/cpu/elementwise.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/fusions.hpp"
#include "providers/cpu/simd/arguments.hpp"

namespace ferrule::detail::cpu {
namespace {

using Kind = ChainLink::Kind;
using Links = std::vector<ChainLink>;

// Keeps the pass linear. By then a chain no longer waits for memory.
constexpr std::size_t kMaxLinks = 16;

// The operators behind `BinaryOp` and `UnaryOp`, in their order.
constexpr auto kBinaryTypes = std::to_array<std::string_view>({"Add", "Sub", "Mul", "Div", "Max", "Min"});
constexpr std::array<std::string_view, kUnaryOpCount> kUnaryTypes = {
    "Identity", "Clip", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid", "Swish",      "Gelu", "GeluTanh",
    "Tanh",     "Erf",  "Exp",       "Sin",         "Cos",       "Sqrt",    "Reciprocal", "Neg",  "Abs"};

bool is_binary(const ChainLink& link) { return link.kind == Kind::Binary || link.kind == Kind::Reversed; }

/// "functions" has a kind and an operation for each link, and "coefficients" an alpha and a beta.
Attributes to_attributes(const Links& links) {
  Ints functions;
  Ints operands;
  Floats coefficients;
  for (const ChainLink& link : links) {
    functions.push_back(static_cast<int64_t>(link.kind));
    functions.push_back(is_binary(link) ? static_cast<int64_t>(link.op)
                                        : static_cast<int64_t>(link.function.op));
    operands.push_back(link.operand);
    coefficients.insert(coefficients.end(), {link.function.alpha, link.function.beta});
  }
  return {{"functions", functions}, {"operands", operands}, {"coefficients", coefficients}};
}

Links links_of(const Attributes& attributes) {
  const auto& functions = attributes.required<Ints>("functions");
  const auto& coefficients = attributes.required<Floats>("coefficients");
  Links links;
  for (const int64_t operand : attributes.required<Ints>("operands")) {
    const std::size_t i = 2 * links.size();
    ChainLink& link =
        links.emplace_back(ChainLink{.kind = static_cast<Kind>(functions[i]),
                                     .function = {UnaryOp::Identity, coefficients[i], coefficients[i + 1]},
                                     .operand = operand});
    if (is_binary(link)) {
      link.op = static_cast<BinaryOp>(functions[i + 1]);
    } else {
      link.function.op = static_cast<UnaryOp>(functions[i + 1]);
    }
  }
  return links;
}

/// The value of a constant of one element that does not widen `value`.
std::optional<float> number_of(const Match& m, const Edge* edge, const Edge* value) {
  if (!edge->is_constant() || edge->type.dtype != DataType::Float32 ||
      edge->weight->shape.element_count() != 1 || edge->weight->shape.rank() > value->type.dims->size())
    return std::nullopt;
  return m.floats(edge)[0];
}

struct Chain {
  std::vector<Edge*> operands;
  Links links{};

  /// Appends a node, of whose inputs `value` is the chain's result so far. Says whether it could.
  bool append(const Match& m, const Node& node, const Edge* value) {
    const bool is_first = node.inputs[0] == value;
    if (!node.domain.empty() || node.custom || !value->type.dims || value->type.dtype != DataType::Float32)
      return false;
    if (const std::optional<Activation> activation = activation_of(node, m.weights())) {
      links.push_back({.function = function_of(*activation)});
      return is_first;
    }
    // Those before Erf are activations.
    const auto* unary =
        std::find(kUnaryTypes.begin() + static_cast<int>(UnaryOp::Erf), kUnaryTypes.end(), node.op_type);
    if (unary != kUnaryTypes.end()) {
      links.push_back({.function = {static_cast<UnaryOp>(unary - kUnaryTypes.begin())}});
      return true;
    }
    // Before opset 7, operands broadcast by other rules.
    if (node.inputs.size() != 2 || node.opset < 7) return false;
    Edge* other = node.inputs[is_first ? 1 : 0];
    const std::optional<float> number = number_of(m, other, value);
    if (other == value || node.is("Pow")) {
      links.push_back({.kind = Kind::Square});
      return other == value ? node.is("Mul") : is_first && number == 2;
    }
    const auto* binary = std::ranges::find(kBinaryTypes, node.op_type);
    if (binary == kBinaryTypes.end()) return false;
    links.push_back({.kind = is_first ? Kind::Binary : Kind::Reversed,
                     .function = {.alpha = number.value_or(0)},
                     .op = static_cast<BinaryOp>(binary - kBinaryTypes.begin()),
                     .operand = number ? ChainLink::kNumber : place_of(other)});
    return true;
  }

  int64_t place_of(Edge* operand) {
    const int64_t place = std::ranges::find(operands, operand) - operands.begin();
    if (place == std::ssize(operands)) operands.push_back(operand);
    return place;
  }
};

std::optional<Chain> chain_of(const Match& m, const Node& node) {
  if (node.is("ElementwiseChain", kFerruleDomain)) return Chain{node.inputs, links_of(node.attributes)};
  if (!node.op->has(kElementwise)) return std::nullopt;
  const bool starts_second = node.inputs.size() == 2 && node.inputs[0]->is_constant();
  Chain chain{{node.input(starts_second ? 1 : 0)}};
  if (chain.operands[0] == nullptr || !chain.append(m, node, chain.operands[0])) return std::nullopt;
  return chain;
}

std::optional<Chain> joined(const Match& m) {
  const std::optional<Dims>& inner = m["inner"]->type.dims;
  // What is broadcast afterwards would be computed again for each copy.
  if (!is_float(m) || !m.root().op->has(kElementwise) || !likely_same(inner, m.result().dims))
    return std::nullopt;
  std::optional<Chain> chain = chain_of(m, m.node("inner"));
  if (!chain || !chain->append(m, m.root(), m["inner"])) return std::nullopt;
  return chain->operands.size() <= kMaxLoopInputs && chain->links.size() <= kMaxLinks ? chain : std::nullopt;
}

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Node& node, const Microkernels& simd) : simd_(simd), links_(links_of(node.attributes)) {}

  std::string name() const override {
    std::string name = "chain";
    for (const ChainLink& link : links_) {
      const std::string_view type = is_binary(link) ? kBinaryTypes[static_cast<std::size_t>(link.op)]
                                    : link.kind == Kind::Square
                                        ? "Square"
                                        : kUnaryTypes[static_cast<std::size_t>(link.function.op)];
      name += (&link == links_.data() ? "." : "+") + normalized_name(type);
    }
    return name;
  }

  void prepare(KernelContext& context) const override {
    const auto function = [](const InnerLoop& loop, const Block& block) {
      std::array<const float*, kMaxLoopInputs> operands{};
      std::ranges::transform(block.inputs, operands.begin(),
                             [](const void* input) { return static_cast<const float*>(input); });
      loop.simd->chain(*loop.links, operands.data(), static_cast<float*>(block.output), block.count);
    };
    InnerLoop inner{.function = function, .output = DataType::Float32, .simd = &simd_, .links = &links_};
    inner.inputs.fill(DataType::Float32);
    prepare_loop(context, inner);
  }

  void run(const KernelContext& context) const override { run_loop(context); }

 private:
  const Microkernels& simd_;
  Links links_;
};

}  // namespace

std::shared_ptr<const Pass> fuse_chains() {
  auto rules = std::make_shared<RewritePass>("fuse_chains");
  const Pattern inner = any_op().named("inner");
  rules->add(
      any_op({inner}) | any_op({any(), inner}), [](const Match& m) { return joined(m).has_value(); },
      [](Match& m) {
        const Chain chain = joined(m).value();
        Edge* result = m.build(
            {"ElementwiseChain", chain.operands, to_attributes(chain.links), std::string(kFerruleDomain)});
        result->layout = m.root().outputs[0]->layout;
        return result;
      });
  return rules;
}

void add_chain_kernel(KernelRegistry& registry, const Microkernels& simd) {
  registry.add("ElementwiseChain", kFerruleDomain, 1,
               {[&simd](KernelSetup& setup) { return std::make_unique<ChainKernel>(setup.node(), simd); },
                input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
