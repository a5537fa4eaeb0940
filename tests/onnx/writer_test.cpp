// Parts of graphs, as region providers write them. Whole models are tested from Python.
#include "onnx/writer.hpp"

#include "base/tensor_access.hpp"
#include "errors.hpp"
#include "ferrule/session.hpp"
#include "onnx/reader.hpp"
#include "onnx_bytes.hpp"
#include "ops/infer.hpp"

namespace ferrule::detail {
namespace {

using onnx_bytes::as_bytes;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

class WriterTest : public testing::Test {
 protected:
  Edge* input(const std::string& name, Dims dims) {
    Edge* edge = graph.add_edge(name);
    edge->type = {.dtype = DataType::Float32, .dims = std::move(dims)};
    graph.add_input(edge);
    return edge;
  }

  Edge* add(NodeSpec spec, const std::string& name = "") {
    Node* node = graph.add_node(std::move(spec), {graph.add_edge(name)});
    infer_node(*node, graph, weights);
    return node->output();
  }

  Edge* ints(const Ints& values) {
    return graph.add_constant(Weight::of(Tensor::from(values, {std::ssize(values)})));
  }

  /// What the written graph declares, and gives for x = [[-1, 2, 3]].
  std::pair<ModelInfo, Tensor> reload(const WriteOptions& options = {}) {
    const Session session(as_bytes(write_model(graph, weights, options).bytes), Options::cpu_only());
    return {session.info(), session.run({{"x", Tensor::from(Floats{-1, 2, 3}, {1, 3})}})[0].tensor()};
  }

  Graph graph;
  WeightResolver weights;
  Edge* x = input("x", {1, 3});
};

TEST_F(WriterTest, MakesEveryNameUnique) {
  Edge* first = add({.op_type = "Relu", .inputs = {x}, .name = "n"}, "x");
  Edge* second = add({.op_type = "Neg", .inputs = {first}, .name = "n"}, std::string("a\0b", 3));
  for (Edge* output : {first, second, second, x}) graph.add_output(output);
  const WrittenModel written = write_model(graph, weights);
  EXPECT_THAT(written.inputs, ElementsAre("x"));
  EXPECT_THAT(written.outputs, ElementsAre("x_2", "a\\x00b", "a\\x00b_2", "x_3"));
  EXPECT_EQ(written.nodes.at(first->producer), "n");
  EXPECT_EQ(written.nodes.at(second->producer), "n_2");
  EXPECT_THAT(reload().second.values<float>(), ElementsAre(0, 2, 3));
}

TEST_F(WriterTest, GivesOneNameOnlyToSizesThatAreTheSame) {
  const Dim n = graph.symbols()->new_symbol("n");
  graph.add_output(input("y", {n, graph.symbols()->new_symbol("n"), n}));
  const std::string bytes = write_model(graph, weights).bytes;
  EXPECT_EQ(to_string(read_model(as_bytes(bytes)).info.inputs[1]), "float32[size_0,size_1,size_0]");
}

TEST_F(WriterTest, APartTakesAnInputWithADefaultAsAnyOther) {
  x->weight = Weight::of(Tensor::zeros(DataType::Float32, {1, 3}));
  Edge* inner = add({"Relu", {x}}, "inner");
  graph.add_output(add({"Neg", {inner}}));
  const std::string bytes = write_model(GraphPart{{inner->producer}, {x}, {inner}}, weights).bytes;
  const Model model = read_model(as_bytes(bytes));
  EXPECT_EQ(model.info.inputs.size(), 1);
  EXPECT_EQ(model.graph->nodes().size(), 1);
  EXPECT_EQ(model.info.outputs.at(0).name, "inner");
}

TEST_F(WriterTest, RestatesAnExpansionInTheModelsOpset) {
  Edge* own = add({.op_type = "Relu", .inputs = {x}, .opset = 11});
  Edge* wide = add({"Cast", {own}, {{"to", std::int64_t{11}}, {"saturate", std::int64_t{0}}}});
  Edge* sum = add({"ReduceSum", {wide, ints({-1})}, {{"noop_with_empty_axes", std::int64_t{1}}}});
  graph.add_output(add({"Unsqueeze", {sum, ints({0})}}));
  const auto [info, result] = reload();
  EXPECT_EQ(info.opsets.at("ai.onnx"), 11);
  EXPECT_EQ(info.ir_version, 6);
  EXPECT_TRUE(identical(result, Tensor::from(std::vector{5.0}, {1, 1, 1})));
}

TEST_F(WriterTest, RaisesTheOpsetOnlyAsFarAsANodeNeeds) {
  Edge* own = add({.op_type = "Unsqueeze", .inputs = {x}, .attributes = {{"axes", Ints{2}}}, .opset = 11});
  Edge* sizes = add({"Shape", {own}, {{"start", std::int64_t{1}}}});
  graph.add_output(sizes);
  const auto [info, result] = reload();
  EXPECT_EQ(info.opsets.at("ai.onnx"), 15);
  EXPECT_THAT(result.values<std::int64_t>(), ElementsAre(3, 1));

  EXPECT_EQ(why_unwritable(*sizes->producer, {.newest_opset = 15}), std::nullopt);
  EXPECT_THAT(why_unwritable(*sizes->producer, {.newest_opset = 14}),
              Optional(HasSubstr("'start' needs opset 15")));
}

TEST_F(WriterTest, StaysWithinTheReadersOpset) {
  graph.add_output(add({"Relu", {x}}));
  EXPECT_EQ(reload({.newest_opset = 21}).first.opsets.at("ai.onnx"), 21);
}

TEST_F(WriterTest, RefusesFusedOperators) {
  graph.add_output(
      add({.op_type = "Linear", .inputs = {x}, .domain = std::string(kFerruleDomain), .name = "fc"}));
  EXPECT_THAT([&] { write_model(graph, weights); }, fails_with(ErrorCode::Unsupported, "'fc'"));
}

TEST_F(WriterTest, RefusesAnAttributeThatWasNotKept) {
  using namespace onnx_bytes;
  for (const std::int64_t kind : {9, 13}) {
    const std::string source =
        model(onnx_bytes::graph({"x"}, {"y"}, {node("Odd", {"x"}, {"y"}, attribute("a", field(20, kind)))}));
    EXPECT_THAT(why_unwritable(*read_model(as_bytes(source)).graph->nodes().front()),
                Optional(HasSubstr("attribute 'a'")));
  }
}

TEST_F(WriterTest, KeepsTheTypesBehindAnUnknownOperator) {
  Edge* foreign = add({.op_type = "Odd", .inputs = {x}, .domain = "com.example", .opset = 1});
  foreign->type = {.dtype = DataType::Int32};
  graph.add_output(add({"Neg", {foreign}}));
  const std::string bytes = write_model(graph, weights).bytes;
  EXPECT_EQ(read_model(as_bytes(bytes)).graph->sorted_nodes().front()->output()->type.dtype, DataType::Int32);
}

TEST_F(WriterTest, LeavesOutLargeWeightsWithoutReadingThem) {
  const auto weight = [&](const std::string& name, std::uint64_t offset, std::int64_t rows) {
    return graph.add_constant({DataType::Float32, {rows, 1}, ExternalData{"absent", offset, {}}}, name);
  };
  graph.add_output(
      add({"Sum", {x, weight("a", 0, 300), weight("same as a", 0, 300), weight("b", 2000, 300)}}));
  const WrittenModel written = write_model(graph, weights, {.external_above = 0});
  ASSERT_EQ(written.external.size(), 2);
  EXPECT_EQ(written.external[1].name, "b");
  EXPECT_EQ(written.external[1].offset, 4096);
  EXPECT_EQ(std::get<ExternalData>(written.external[1].weight.source).offset, 2000);

  graph.add_output(weight("huge", 0, std::int64_t{1} << 29U));
  EXPECT_THAT([&] { write_model(graph, weights); },
              fails_with(ErrorCode::Unsupported, "holds at most 2147483647"));
  EXPECT_EQ(write_model(graph, weights, {.external_above = kMaxModelBytes}).external.size(), 3);
}

}  // namespace
}  // namespace ferrule::detail
