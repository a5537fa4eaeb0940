// What only the graph itself shows. The tests of what a model computes are in tests/python/test_reader.py.
#include "onnx/reader.hpp"

#include <gmock/gmock.h>

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/error.hpp"
#include "ir/validate.hpp"
#include "onnx_bytes.hpp"

namespace ferrule::detail {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using namespace onnx_bytes;

std::string if_node(const std::string& output, const std::string& then_graph, const std::string& else_graph) {
  return node(
      "If", {"c"}, {output},
      attribute("then_branch", field(6, then_graph)) + attribute("else_branch", field(6, else_graph)));
}

const std::string kRawTensor = field(1, 2) + field(2, 1) + field(9, "12345678");

/// Reads `a` and the constant `k` two graphs down, and `b` in one branch only; the other has its own `b`.
std::string nested_model() {
  const std::string inner = if_node("t", graph({}, {"a"}, {}), graph({}, {"k"}, {}));
  const std::string shadowing = graph({}, {"b"}, {inner, node("Neg", {"t"}, {"b"})});
  return model(graph({"c", "a", "b", "unread"}, {"y"},
                     {if_node("y", shadowing, graph({}, {"b"}, {})),
                      node("Constant", {}, {"k"}, attribute("value", field(5, kRawTensor)))}));
}

/// A call that passes an attribute, a sparse initializer, and tensors in typed fields.
std::string varied_model() {
  const std::string function = field(1, "F") + field(4, "p") + field(5, "q") +
                               field(7, node("Elu", {"p"}, {"q"}, attribute("alpha", field(21, "gain"))));
  const std::string indices = field(1, 2) + field(2, 7) + field(7, "\x01\x03");
  const std::string sparse = field(1, kRawTensor + field(8, "s")) + field(2, indices) + field(3, 5);
  const std::string float6 = field(1, 3) + field(2, 27) + field(5, "\x01\x02\x03") + field(8, "f");
  const std::string strings = field(1, 1) + field(2, 8) + field(6, "text") + field(8, "w");
  return model(graph({"x"}, {"y"}, {node("F", {"x"}, {"y"}, attribute("gain", field(3, 2)))}) +
               field(15, sparse) + field(5, float6) + field(5, strings)) +
         field(25, function);
}

Model read(std::string_view bytes) { return read_model(std::as_bytes(std::span(bytes))); }

Names names_of(const std::vector<Edge*>& edges) {
  Names names;
  for (const Edge* edge : edges) names.push_back(edge != nullptr ? edge->name : "<omitted>");
  return names;
}

TEST(Reader, CapturesBecomeInputsOfTheNodeAndOfEverySubgraph) {
  const std::string bytes = nested_model();
  const Model result = read(bytes);
  EXPECT_THAT(validate(*result.graph), IsEmpty());

  const Node* outer = result.graph->outputs()[0]->producer;
  EXPECT_THAT(names_of(outer->inputs), ElementsAre("c", "c", "a", "b"));
  EXPECT_EQ(outer->captures, 3);
  for (const Subgraph& branch : outer->subgraphs) {
    EXPECT_THAT(names_of(branch.graph->inputs()), ElementsAre("c", "a", "b"));
    EXPECT_EQ(branch.graph->symbols(), result.graph->symbols());
  }
  const Graph* shadowing = outer->subgraph("then_branch");
  EXPECT_EQ(shadowing->outputs()[0]->producer->op_type, "Neg");

  const Node* inner = shadowing->nodes()[0];
  EXPECT_THAT(names_of(inner->inputs), ElementsAre("c", "a"));
  EXPECT_TRUE(inner->subgraph("else_branch")->outputs()[0]->is_constant());
}

TEST(Reader, OmittedValuesAreTrimmedUnlessTheirPlacesMatter) {
  const std::string body = attribute("body", field(6, graph({"i", "go"}, {"go", "x"}, {})));
  const struct {
    std::string node;
    Names inputs;
    Names outputs;
  } cases[] = {
      {node("Clip", {"x", "", "x"}, {"y"}), {"x", "<omitted>", "x"}, {"y"}},
      {node("Dropout", {"x", "", ""}, {"y", ""}), {"x"}, {"y"}},
      {node("Split", {"x", ""}, {"y", ""}), {"x"}, {"y", ""}},
      {node("Loop", {"x", ""}, {"y"}, body), {"x", "<omitted>", "x"}, {"y"}},
  };
  for (const auto& expected : cases) {
    const std::string bytes = model(graph({"x"}, {"y"}, {expected.node}));
    const Model result = read(bytes);
    EXPECT_EQ(names_of(result.graph->nodes()[0]->inputs), expected.inputs);
    EXPECT_EQ(names_of(result.graph->nodes()[0]->outputs), expected.outputs);
  }
}

TEST(Reader, RawAndPackedFloatWeightsAreNotCopied) {
  for (const std::uint32_t encoding : {9, 4}) {
    const std::string tensor = field(1, 2) + field(2, 1) + field(8, "w") + field(encoding, "12345678");
    const std::string bytes = model(graph({}, {"w"}, {}) + field(5, tensor));
    const Model result = read(bytes);
    const auto& raw = std::get<RawData>(result.graph->outputs()[0]->weight->source);
    EXPECT_EQ(static_cast<const void*>(raw.bytes.data()), bytes.data() + bytes.find("12345678"));
  }
}

TEST(Reader, ExternalDataIsNotOpenedUntilItIsLoaded) {
  const std::string location = field(13, field(1, "location") + field(2, "absent.bin")) + field(14, 1);
  const std::string bytes = model(graph({}, {"w"}, {}) + field(5, field(2, 1) + field(8, "w") + location));
  const Model result = read(bytes);
  EXPECT_THROW(result.weights->load(*result.graph->outputs()[0]->weight), Error);
}

TEST(Reader, ParsesATensorThatOutlivesItsBytes) {
  std::string bytes = kRawTensor;
  const Tensor tensor = parse_tensor_proto(std::as_bytes(std::span(bytes)));
  std::fill(bytes.begin(), bytes.end(), '\0');
  EXPECT_EQ(to_string(tensor), "float32[2]");
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()), "12345678");
}

TEST(Reader, MutatedBytesGiveAnErrorOrAValidGraph) {
  std::mt19937 random(1);
  for (const std::string& original : {nested_model(), varied_model()}) {
    ASSERT_NO_THROW(read(original));
    int accepted = 0;
    for (int round = 0; round < 10'000; ++round) {
      // Of the exact size, so that a sanitizer sees a read past its end.
      const std::size_t size = round % 16 == 0 ? 1 + random() % original.size() : original.size();
      std::vector<char> bytes(original.data(), original.data() + size);
      for (auto edits = 1 + random() % 3; edits > 0; --edits) {
        bytes[random() % size] = random() % 2 == 0 ? static_cast<char>(random()) : original[random() % size];
      }
      try {
        ASSERT_THAT(validate(*read({bytes.data(), size}).graph), IsEmpty()) << "round " << round;
        ++accepted;
      } catch (const Error& error) {
        ASSERT_NE(error.code(), ErrorCode::Internal) << error.what();
      }
    }
    EXPECT_GT(accepted, 100) << "the mutations hardly reach past the parser";
  }
}

}  // namespace
}  // namespace ferrule::detail
