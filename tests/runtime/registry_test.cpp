#include <random>

#include "errors.hpp"
#include "ops/infer.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/kernel_registry.hpp"
#include "runtime/placement.hpp"

namespace ferrule::detail {
namespace {

using testing::ElementsAre;
using testing::Pair;

struct Registration {
  std::string type;
  std::string domain;
  std::int64_t since;
  std::string tag;
};

/// What a registry must answer, found by reading every registration in order.
struct LinearRegistry {
  std::vector<Registration> rows;

  static bool is_for(const Registration& row, const Registration& key) {
    const auto spelled_out = [](const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; };
    return row.type == key.type && spelled_out(row.domain) == spelled_out(key.domain);
  }
  void add(const Registration& added) {
    std::erase_if(rows,
                  [&](const Registration& row) { return is_for(row, added) && row.since == added.since; });
    rows.push_back(added);
  }
  std::optional<std::string> lookup(const Registration& key) const {
    const Registration* best = nullptr;
    for (const Registration& row : rows) {
      if (is_for(row, key) && row.since <= key.since && (best == nullptr || row.since > best->since))
        best = &row;
    }
    return best != nullptr ? std::optional(best->tag) : std::nullopt;
  }
  std::optional<std::int64_t> earliest(const Registration& key) const {
    std::optional<std::int64_t> since;
    for (const Registration& row : rows) {
      if (is_for(row, key)) since = std::min(since.value_or(row.since), row.since);
    }
    return since;
  }
};

TEST(KernelRegistry, AgreesWithALinearSearch) {
  const std::vector<std::string> domains = {"", "ai.onnx", "ai.onnx.ml", "com.example"};
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto draw = [&] {
      return Registration{fmt::format("Op{}", random() % 8), domains[random() % domains.size()],
                          static_cast<std::int64_t>(random() % 12), std::to_string(random())};
    };
    KernelRegistry registry;
    LinearRegistry linear;
    EXPECT_TRUE(registry.empty());
    for (int step = 0; step < 200; ++step) {
      const Registration added = draw();
      registry.add(added.type, added.domain, added.since,
                   {{}, [tag = added.tag](const Node& /*node*/) { return tag; }});
      linear.add(added);
      ASSERT_EQ(registry.size(), linear.rows.size());

      const Registration key = draw();
      const KernelEntry* found = registry.lookup(key.type, key.domain, key.since);
      ASSERT_EQ(found != nullptr ? found->check({}) : std::nullopt, linear.lookup(key));
      ASSERT_EQ(registry.supports(key.type, key.domain, key.since), linear.lookup(key).has_value());
      ASSERT_EQ(registry.earliest_since_version(key.type, key.domain), linear.earliest(key));
    }
  }
}

/// Accepts one operator.
class NarrowProvider final : public Provider {
 public:
  explicit NarrowProvider(std::string type) : type_(std::move(type)) {}

  std::string_view name() const override { return "narrow"; }
  std::string_view display_name() const override { return "Narrow"; }
  DeviceId device() const override { return {DeviceType::custom(7), 1}; }
  Support supports(const Node& node) const override {
    return node.is(type_) ? Support{} : Support{"it has only " + type_};
  }
  std::unique_ptr<Kernel> create_kernel(KernelSetup& /*setup*/) const override { return nullptr; }

 private:
  std::string type_;
};

class ProviderSetTest : public testing::Test {
 protected:
  Node& add_node(const std::string& type, std::int64_t opset = 18) {
    Edge* x = graph.add_constant(Weight::of(Tensor::zeros(DataType::Float32, {2})));
    Node& node =
        *graph.add_node({.op_type = type, .inputs = {x}, .opset = opset, .name = type}, {graph.add_edge()});
    infer_node(node, graph, WeightResolver());
    return node;
  }

  Graph graph;
  ProviderSet registry;
  ProviderId narrow = registry.register_provider(std::make_shared<NarrowProvider>("Relu"));
  ProviderId host = registry.register_provider(cpu::make_provider({}));
};

TEST_F(ProviderSetTest, PlacementRecordsDevicesAndReasons) {
  const Node& relu = add_node("Relu");
  add_node("Neg");
  const WeightResolver weights;
  Router router(registry, ByPriority{}, weights);
  const std::vector<NodePlacement> placement = place_nodes(graph, router);
  EXPECT_EQ(to_string(relu.outputs[0]->device), "custom:7:1");
  EXPECT_EQ(placement[0].provider, "narrow");
  EXPECT_EQ(placement[1].provider, "cpu");
  EXPECT_THAT(placement[1].declined, ElementsAre(Pair("narrow", "it has only Relu")));
}

TEST_F(ProviderSetTest, ADeclineNamesTheEarliestVersion) {
  EXPECT_EQ(registry.get(host).supports(add_node("Gelu", 17)).decline_reason,
            "Gelu needs opset 20; this model imports 17");
}

}  // namespace
}  // namespace ferrule::detail
