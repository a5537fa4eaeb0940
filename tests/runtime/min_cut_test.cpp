#include "runtime/min_cut.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <random>

namespace ferrule::detail {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

struct Arc {
  std::size_t from;
  std::size_t to;
  double price;
};

template <typename Side>
double price_of(const std::vector<Arc>& arcs, const Side& is_with_sink) {
  double total = 0;
  for (const Arc& arc : arcs) total += !is_with_sink(arc.from) && is_with_sink(arc.to) ? arc.price : 0;
  return total;
}

TEST(MinCutTest, EqualsBruteForce) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const std::size_t count = 3 + random() % 8;
    CutGraph graph;
    for (std::size_t i = 2; i < count; ++i) graph.add_vertex();
    std::vector<Arc> arcs(3 * count);
    for (Arc& arc : arcs) {
      arc = {random() % count, random() % count,
             std::exp(std::uniform_real_distribution(-20.0, 0.0)(random))};
      if (arc.from != CutGraph::kSource && random() % 6 == 0) arc.price = kNever;
      graph.add_arc(arc.from, arc.to, arc.price);
    }
    double best = kNever;
    for (unsigned others = 0; others < 1U << (count - 2); ++others)
      best = std::min(best, price_of(arcs, [&](std::size_t vertex) {
                        return ((others << 2U | 2U) >> vertex & 1U) != 0;
                      }));
    const std::vector<bool> cut = graph.cheapest_cut();
    ASSERT_TRUE(cut[CutGraph::kSink] && !cut[CutGraph::kSource]);
    EXPECT_NEAR(price_of(arcs, [&](std::size_t vertex) { return cut[vertex]; }), best, 1e-12 * best) << round;
  }
}

TEST(MinCutTest, ATieLeavesAVertexWithTheSource) {
  CutGraph graph;
  const std::size_t vertex = graph.add_vertex();
  graph.add_arc(CutGraph::kSource, vertex, 1);
  graph.add_arc(vertex, CutGraph::kSink, 1);
  EXPECT_FALSE(graph.cheapest_cut()[vertex]);
}

}  // namespace
}  // namespace ferrule::detail
