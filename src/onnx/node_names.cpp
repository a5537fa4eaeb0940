#include "onnx/node_names.hpp"

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <unordered_map>

namespace ferrule::detail {

void NodeNames::assign() const {
  // Each taken name has the last suffix that was tried for it, so that many equal names take linear time.
  std::unordered_map<std::string_view, std::size_t> taken(given_.size() + made_up_.size());
  std::vector<Node*> losers;
  for (const auto* nodes : {&given_, &made_up_}) {
    for (Node* node : *nodes) {
      if (!taken.emplace(node->name, 1).second) losers.push_back(node);
    }
  }
  for (Node* node : losers) {
    const std::string stem = node->name;
    std::size_t& suffix = taken[stem];
    do {
      node->name = fmt::format("{}_{}", stem, ++suffix);
    } while (!taken.emplace(node->name, 1).second);
  }
  for (const auto* nodes : {&given_, &made_up_}) {
    for (Node* node : *nodes) node->origins = {node->name};
  }
}

}  // namespace ferrule::detail
