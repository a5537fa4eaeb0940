// Dinic's maximum flow.
#include "runtime/min_cut.hpp"

#include <algorithm>
#include <limits>

namespace ferrule::detail {
namespace {

constexpr std::size_t kCutOff = std::numeric_limits<std::size_t>::max();

}  // namespace

CutGraph::Vertex CutGraph::add_vertex() {
  leaving_.emplace_back();
  return leaving_.size() - 1;
}

void CutGraph::add_arc(Vertex from, Vertex to, double price) {
  if (from == to || price == 0) return;
  leaving_[from].push_back(arcs_.size());
  arcs_.push_back({to, price});
  leaving_[to].push_back(arcs_.size());
  arcs_.push_back({from, 0});
}

std::vector<bool> CutGraph::cheapest_cut() {
  std::vector<std::size_t> distance = distances();
  for (; distance[kSource] != kCutOff; distance = distances()) saturate_shortest_paths(distance);
  std::vector<bool> is_with_sink(distance.size());
  for (Vertex vertex = 0; vertex < distance.size(); ++vertex)
    is_with_sink[vertex] = distance[vertex] != kCutOff;
  return is_with_sink;
}

std::vector<std::size_t> CutGraph::distances() const {
  std::vector<std::size_t> distance(leaving_.size(), kCutOff);
  distance[kSink] = 0;
  std::vector<Vertex> queue = {kSink};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const Vertex vertex = queue[next];
    for (const std::size_t arc : leaving_[vertex]) {
      const Vertex from = arcs_[arc].to;
      if (arcs_[arc ^ 1U].room <= 0 || distance[from] != kCutOff) continue;
      distance[from] = distance[vertex] + 1;
      queue.push_back(from);
    }
  }
  return distance;
}

// Without recursion, since a path can be as long as the model is deep.
void CutGraph::saturate_shortest_paths(const std::vector<std::size_t>& distance) {
  std::vector<std::size_t> tried(leaving_.size());
  std::vector<std::size_t> path;
  const auto room_of = [&](std::size_t arc) { return arcs_[arc].room; };
  while (true) {
    const Vertex vertex = path.empty() ? kSource : arcs_[path.back()].to;
    if (vertex == kSink) {
      const auto narrowest = std::ranges::min_element(path, {}, room_of);
      const double flow = room_of(*narrowest);
      for (const std::size_t arc : path) {
        arcs_[arc].room -= flow;
        arcs_[arc ^ 1U].room += flow;
      }
      path.erase(narrowest, path.end());
    } else if (tried[vertex] < leaving_[vertex].size()) {
      const std::size_t arc = leaving_[vertex][tried[vertex]];
      if (room_of(arc) > 0 && distance[arcs_[arc].to] == distance[vertex] - 1) {
        path.push_back(arc);
      } else {
        ++tried[vertex];
      }
    } else if (path.empty()) {
      return;
    } else {
      ++tried[arcs_[path.back() ^ 1U].to];
      path.pop_back();
    }
  }
}

}  // namespace ferrule::detail
