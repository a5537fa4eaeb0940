#include "errors.hpp"
#include "onnx/reader.hpp"
#include "onnx_bytes.hpp"
#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/evaluator.hpp"
#include "session/signature.hpp"

namespace ferrule::detail {
namespace {

using namespace onnx_bytes;
using testing::ElementsAre;

class PassTest : public testing::Test {
 protected:
  /// Reads and simplifies a graph.
  Graph& load(const std::string& graph_bytes) {
    bytes_ = model(graph_bytes);
    model_ = read_model(as_bytes(bytes_));
    declare_inputs(model_, {});
    run(simplification_passes());
    return *model_.graph;
  }

  void run(const PassList& passes, std::optional<ProviderId> provider = std::nullopt) const {
    const ProviderEvaluator evaluator(cpu::make_provider({}), *model_.weights);
    run_passes(*model_.graph, passes,
               {.weights = *model_.weights, .evaluator = evaluator, .provider = provider, .check = true});
  }

  Names op_types() const {
    Names types;
    model_.graph->for_each_node([&](const Node& visited) { types.push_back(visited.op_type); });
    return types;
  }

 private:
  std::string bytes_;
  Model model_;
};

/// Removes a node whose result is still read.
class CarelessPass final : public Pass {
 public:
  std::string_view name() const override { return "careless"; }
  void run(Graph& target, const PassContext& /*context*/) const override {
    Graph::remove_node(target.sorted_nodes().front());
  }
};

/// Promises more than it does.
class IdlePass final : public Pass {
 public:
  std::string_view name() const override { return "idle"; }
  void run(Graph& /*graph*/, const PassContext& /*context*/) const override {}
  std::vector<std::string> postconditions(const Graph& target) const override {
    return target.nodes().empty() ? Names{} : Names{"nodes are left"};
  }
};

const std::string kSwish =
    graph({"x"}, {"y"}, {node("Sigmoid", {"x"}, {"s"}), node("Mul", {"s", "x"}, {"y"})});

TEST_F(PassTest, ABrokenPassIsCaughtAndNamed) {
  load(kSwish);
  const PassList passes = {fold_constants(), std::make_shared<CarelessPass>(), remove_dead_nodes()};
  EXPECT_THAT([&] { run(passes); },
              fails_with(ErrorCode::Internal,
                         "the pass 'careless' broke the graph:\n  's' is read, but nothing provides it"));
}

TEST_F(PassTest, APassMayStateItsOwnPostconditions) {
  load(kSwish);
  EXPECT_THAT([&] { run({std::make_shared<IdlePass>()}); },
              fails_with(ErrorCode::Internal, "'idle' broke the graph:\n  nodes are left"));
}

TEST_F(PassTest, AFusionKeepsToItsProvidersNodes) {
  const std::vector<Node*> nodes = load(kSwish).sorted_nodes();
  nodes[0]->provider = 0;
  nodes[1]->provider = 1;
  run(fusion_passes(), 1);
  EXPECT_THAT(op_types(), ElementsAre("Sigmoid", "Mul"));
  nodes[0]->provider = 1;
  run(fusion_passes(), 1);
  EXPECT_THAT(op_types(), ElementsAre("Swish"));
}

TEST_F(PassTest, AGuardThatRefusesSeesTheOtherOrder) {
  const Graph& result = load(graph({"a", "b"}, {"y"}, {node("Add", {"a", "b"}, {"y"})}));
  const auto rules = std::make_shared<RewritePass>("pick");
  rules->add(
      any("first") + any(), [](const Match& m) { return m["first"]->name == "b"; },
      [](Match& m) { return m["first"]; });
  run({rules});
  EXPECT_EQ(result.outputs()[0], result.inputs()[1]);
}

TEST_F(PassTest, ANameThatOccursTwiceIsOneEdge) {
  load(graph({"x", "z"}, {"y"}, {node("Sigmoid", {"z"}, {"s"}), node("Mul", {"x", "s"}, {"y"})}));
  run(fusion_passes());
  EXPECT_THAT(op_types(), ElementsAre("Sigmoid", "Mul"));
}

}  // namespace
}  // namespace ferrule::detail
