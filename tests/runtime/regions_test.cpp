// Partitioning, on graphs whose nodes are placed by hand.
#include "runtime/regions.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "ir/validate.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class IdleProvider final : public RegionProvider {
 public:
  std::string_view name() const override { return "idle"; }
  std::string_view display_name() const override { return "Idle"; }
  DeviceId device() const override { return {}; }
  Support supports(const Node& /*node*/) const override { return {}; }
  CompiledRegion compile(const Region& /*region*/) const override { return {}; }
};

constexpr ProviderId kCpu = 0;
constexpr ProviderId kFirst = 1;
constexpr ProviderId kSecond = 2;

ProviderSet three_providers() {
  ProviderSet providers;
  providers.register_provider(cpu::make_provider({}));
  providers.register_provider(std::make_shared<IdleProvider>());
  providers.register_provider(std::make_shared<IdleProvider>());
  return providers;
}

Edge* add(Graph& graph, const std::string& name, ProviderId provider, std::vector<Edge*> inputs) {
  Edge* output = graph.add_edge();
  Node* node = graph.add_node({.op_type = "Op", .inputs = std::move(inputs), .name = name}, {output});
  node->provider = provider;
  node->origins = {name};
  return output;
}

Edge* add_input(Graph& graph) {
  graph.add_input(graph.add_edge());
  return graph.inputs().back();
}

std::vector<Strings> regions_of(const Graph& graph) {
  std::vector<Strings> regions;
  for (const Node* node : graph.sorted_nodes()) {
    if (is_region(*node)) regions.push_back(node->origins);
  }
  return regions;
}

/// Stands for each output's value by a hash of all that it is computed from.
std::vector<std::size_t> trace(const Graph& graph, const std::vector<std::size_t>& inputs) {
  std::map<const Edge*, std::size_t> values;
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
  const auto values_of = [&](const std::vector<Edge*>& edges) {
    std::vector<std::size_t> found(edges.size());
    std::ranges::transform(edges, found.begin(), [&](const Edge* edge) { return values.at(edge); });
    return found;
  };
  for (const Node* node : graph.sorted_nodes()) {
    const std::vector<std::size_t> read = values_of(node->inputs);
    const std::vector<std::size_t> results =
        is_region(*node)
            ? trace(*node->subgraphs[0].graph, read)
            : std::vector{std::hash<std::string>()(fmt::format("{}({})", node->name, fmt::join(read, ",")))};
    for (std::size_t i = 0; i < results.size(); ++i) values[node->outputs[i]] = results[i];
  }
  return values_of(graph.outputs());
}

/// The most runs of the first provider's nodes on one path, each of which needs a region of its own.
std::size_t longest_alternation(const Graph& graph) {
  std::map<const Node*, std::size_t> runs;
  std::size_t most = 0;
  for (const Node* node : graph.sorted_nodes()) {
    std::size_t& count = runs[node] = node->provider == kFirst ? 1 : 0;
    for (const Edge* input : node->inputs) {
      if (input->producer == nullptr) continue;
      const bool starts_run = node->provider == kFirst && input->producer->provider != kFirst;
      count = std::max(count, runs[input->producer] + (starts_run ? 1 : 0));
    }
    most = std::max(most, count);
  }
  return most;
}

void add_random_nodes(Graph& graph, std::uint32_t seed, ProviderId provider_count) {
  std::mt19937 random(seed);
  std::vector<Edge*> edges = {add_input(graph), add_input(graph)};
  const std::size_t reach = 2 + random() % 12;
  for (std::size_t left = 1 + random() % 40; left > 0; --left) {
    std::vector<Edge*> inputs(random() % 4);
    for (Edge*& input : inputs) input = edges[edges.size() - 1 - random() % std::min(reach, edges.size())];
    edges.push_back(add(graph, std::to_string(left), random() % provider_count, inputs));
    if (left == 1 || random() % 5 == 0) graph.add_output(edges.back());
  }
}

TEST(Regions, RandomGraphsStayAcyclicAndComputeTheSame) {
  const ProviderSet providers = three_providers();
  for (std::uint32_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph;
    add_random_nodes(graph, seed, 3);
    const std::vector<std::size_t> expected = trace(graph, {1, 2});
    std::map<std::string, std::optional<ProviderId>> before;
    for (const Node* node : graph.nodes()) before[node->name] = node->provider;

    merge_regions(graph, providers);
    ASSERT_THAT(validate(graph), IsEmpty());
    EXPECT_EQ(trace(graph, {1, 2}), expected);
    std::map<std::string, std::optional<ProviderId>> after;
    for (const Node* node : graph.nodes()) {
      EXPECT_EQ(is_region(*node), node->provider != kCpu);
      for (const std::string& name : node->origins) EXPECT_TRUE(after.emplace(name, node->provider).second);
    }
    EXPECT_EQ(after, before);
  }
}

TEST(Regions, OneProviderGetsTheFewestThatArePossible) {
  const ProviderSet providers = three_providers();
  for (std::uint32_t seed = 0; seed < 400; ++seed) {
    Graph graph;
    add_random_nodes(graph, seed, 2);
    const std::size_t fewest = longest_alternation(graph);
    merge_regions(graph, providers);
    EXPECT_EQ(regions_of(graph).size(), fewest) << seed;
  }
}

TEST(Regions, ADetourThroughAnotherProviderSplitsNeighbours) {
  Graph graph;
  Edge* a = add(graph, "a", kFirst, {add_input(graph)});
  graph.add_output(add(graph, "c", kFirst, {a, add(graph, "b", kCpu, {a})}));
  merge_regions(graph, three_providers());
  EXPECT_THAT(regions_of(graph), ElementsAre(Strings{"a"}, Strings{"c"}));
}

// Each of {a, d} and {b, c} is convex, and the two together would wait for each other.
TEST(Regions, TwoProvidersThatCrossMakeNoCycle) {
  Graph graph;
  Edge* x = add_input(graph);
  graph.add_output(add(graph, "c", kSecond, {add(graph, "a", kFirst, {x})}));
  graph.add_output(add(graph, "d", kFirst, {add(graph, "b", kSecond, {x})}));
  merge_regions(graph, three_providers());
  EXPECT_THAT(regions_of(graph), ElementsAre(Strings{"a"}, UnorderedElementsAre("b", "c"), Strings{"d"}));
}

TEST(Regions, ConstantsMoveInsideAndNamesBecomeUnique) {
  Graph graph;
  Edge* weight = graph.add_constant(Weight::of(Tensor::zeros(DataType::Float32, {2})), "w");
  Edge* x = add_input(graph);
  graph.add_output(add(graph, "same", kFirst, {add(graph, "same", kFirst, {x, weight}), x}));
  merge_regions(graph, three_providers());
  EXPECT_FALSE(graph.contains(weight));
  EXPECT_THAT(graph.nodes().front()->inputs, ElementsAre(x));
  const Graph& body = *graph.nodes().front()->subgraphs[0].graph;
  std::set<std::string> names = {""};
  for (const Edge* edge : body.edges()) EXPECT_TRUE(names.insert(edge->name).second);
  EXPECT_TRUE(names.contains("w"));
  EXPECT_NE(body.nodes()[0]->name, body.nodes()[1]->name);
}

// Anything quadratic would take minutes.
TEST(Regions, ALongAlternationIsCutEverywhere) {
  constexpr std::size_t kRegions = 20'000;
  Graph graph;
  Edge* edge = add_input(graph);
  for (std::size_t i = 0; i < 2 * kRegions; ++i) edge = add(graph, "n", i % 2, {edge});
  graph.add_output(edge);
  merge_regions(graph, three_providers());
  EXPECT_EQ(regions_of(graph).size(), kRegions);
}

}  // namespace
}  // namespace ferrule::detail
