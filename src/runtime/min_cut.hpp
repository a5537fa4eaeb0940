#pragma once

#include <cstddef>
#include <vector>

namespace ferrule::detail {

/// A directed graph whose arcs have a price, which may be infinite.
class CutGraph {
 public:
  using Vertex = std::size_t;
  static constexpr Vertex kSource = 0;
  static constexpr Vertex kSink = 1;

  Vertex add_vertex();
  /// The price is due if `from` is on the source's side and `to` on the sink's.
  void add_arc(Vertex from, Vertex to, double price);

  /// For each vertex, whether it is on the sink's side of a cheapest cut: of the one with the fewest there.
  /// Some cut must be finite. It uses the graph up.
  std::vector<bool> cheapest_cut();

 private:
  struct Arc {
    Vertex to;
    double room;
  };

  /// The arcs to go from each vertex to the sink, along those with room.
  std::vector<std::size_t> distances() const;
  void saturate_shortest_paths(const std::vector<std::size_t>& distance);

  /// Each is followed or preceded by its reverse, at `index ^ 1`.
  std::vector<Arc> arcs_;
  std::vector<std::vector<std::size_t>> leaving_ = std::vector<std::vector<std::size_t>>(2);
};

}  // namespace ferrule::detail
