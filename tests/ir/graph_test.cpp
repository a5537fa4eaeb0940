#include "ir/graph.hpp"

#include "errors.hpp"
#include "ir/print.hpp"
#include "ir/validate.hpp"

namespace ferrule::detail {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::IsSupersetOf;
using enum ViolationKind;

/// y = Add(Relu(x), x), with the nodes added out of order.
class GraphTest : public testing::Test {
 protected:
  GraphTest() {
    graph.add_input(x);
    graph.add_output(y);
  }

  std::vector<ViolationKind> violations() const {
    std::vector<ViolationKind> kinds;
    for (const Violation& violation : validate(graph)) kinds.push_back(violation.kind);
    return kinds;
  }

  Graph graph;
  Edge* x = graph.add_edge("x");
  Edge* t = graph.add_edge("t");
  Edge* y = graph.add_edge("y");
  Node* add = graph.add_node({"Add", {t, x}}, {y});
  Node* relu = graph.add_node({"Relu", {x}}, {t});
};

TEST_F(GraphTest, SortsAndPrints) {
  EXPECT_THAT(violations(), IsEmpty());
  EXPECT_THAT(graph.sorted_nodes(), ElementsAre(relu, add));
  relu->attributes.set("axes", Ints{1, 2});
  Graph::set_weight(x, Weight::of(Tensor::zeros(DataType::Float32, {2})));
  t->type = y->type = x->type;
  EXPECT_EQ(to_string(graph),
            "(float32[2] x) => (y) {\n  float32[2] t = Relu<axes=[1,2]>(x)\n  float32[2] y = Add(t, x)\n}\n");
}

TEST_F(GraphTest, EditsKeepTheLinks) {
  graph.replace_uses(t, x);
  Graph::remove_node(relu);
  Graph::remove_edge(t);
  EXPECT_THAT(add->inputs, ElementsAre(x, x));
  EXPECT_THAT(violations(), IsEmpty());
  Graph::erase_input(add, 0);
  graph.replace_uses(y, x);
  EXPECT_THAT(graph.outputs(), ElementsAre(x));
  EXPECT_EQ(x->uses.size(), 1);
  EXPECT_THAT(violations(), IsEmpty());
}

TEST_F(GraphTest, FindsADeadReference) {
  Graph::remove_edge(t);
  EXPECT_THAT(violations(), ElementsAre(DeadReference, DeadReference));
}

TEST_F(GraphTest, FindsAnEdgeOfAnotherGraph) {
  Graph other;
  Graph::set_input(add, 1, other.add_edge());
  EXPECT_THAT(violations(), ElementsAre(DeadReference));
}

TEST_F(GraphTest, FindsTwoProducers) {
  graph.add_node({"Neg", {x}}, {t});
  EXPECT_THAT(violations(), ElementsAre(TwoProducers));
}

TEST_F(GraphTest, FindsAOneWayLink) {
  t->uses.clear();
  EXPECT_THAT(violations(), ElementsAre(OneWayLink));
}

TEST_F(GraphTest, FindsACycle) {
  Graph::set_input(relu, 0, y);
  EXPECT_THAT(violations(), ElementsAre(Cycle));
  EXPECT_THAT([&] { graph.sorted_nodes(); }, fails_with(ErrorCode::InvalidModel, "cycle"));
}

TEST_F(GraphTest, FindsABadSubgraph) {
  Graph& inner = *add->subgraphs.emplace_back(Subgraph{"body", std::make_unique<Graph>()}).graph;
  inner.add_output(inner.add_edge("nothing"));
  add->captures = 1;
  EXPECT_THAT(violations(), ElementsAre(BadSubgraph, BadSubgraph));
}

TEST_F(GraphTest, ReportsEveryViolation) {
  graph.add_output(graph.add_edge("nothing"));
  graph.add_node({"Neg", {x}}, {y});
  Graph::set_input(relu, 0, t);
  EXPECT_THAT(violations(), IsSupersetOf({NoSource, TwoProducers, Cycle}));
}

}  // namespace
}  // namespace ferrule::detail
