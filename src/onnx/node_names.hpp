#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Makes the names of a model's nodes unique, since reports know a node by its name. A name that the file
/// gives wins over one that was made up, and an earlier node over a later one; the loser gets a suffix such
/// as "_2".
class NodeNames {
 public:
  void add(Node* node, bool named_in_file) { (named_in_file ? given_ : made_up_).push_back(node); }

  /// Sets each node's `name` and `origins`.
  void assign() const;

 private:
  std::vector<Node*> given_;
  std::vector<Node*> made_up_;
};

}  // namespace ferrule::detail
