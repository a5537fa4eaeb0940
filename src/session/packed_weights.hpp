// The file of packed weights beside a compiled model. docs/compiling.md describes its format.
#pragma once

#include <string>
#include <vector>

#include "base/weight_pool.hpp"
#include "ferrule/options.hpp"
#include "ferrule/report.hpp"
#include "ir/model.hpp"
#include "session/compile_file.hpp"

namespace ferrule::detail {

/// In a model's metadata, "DIGEST FILE": what tells it from any other model, and the name of its file.
inline constexpr const char* kPackedWeightsKey = "ferrule.packed_weights";

/// A model's packed weights, as a pool for one build of it.
class PackedWeights {
 public:
  /// Maps them, if the model has some that suit this build, this processor and these options.
  PackedWeights(const Model& model, const Options& options);

  /// The pool for a build whose nodes are placed. Only one that is wholly on the CPU can use the file.
  WeightPool& pool_for(std::span<const NodePlacement> placement);
  /// For after the build. It warns if the model has packed weights that were not used.
  PackedWeightsStatus finish() const;

 private:
  WeightPool pool_;
  bool is_offered_;
  std::string why_not_;
};

/// `digest` is that of the model, whose build with these options recorded the blocks.
void write_packed_weights(const PendingFile& file, const std::string& digest, const Options& options,
                          const std::vector<WeightPool::Block>& blocks);

}  // namespace ferrule::detail
