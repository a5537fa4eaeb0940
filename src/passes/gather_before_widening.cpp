#include <algorithm>

#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::detail {

std::shared_ptr<const Pass> gather_before_widening() {
  auto rules = std::make_shared<RewritePass>("gather_before_widening");
  const Pattern table = constant("table");
  const Pattern widened = (op("Cast", {table}) | op("DequantizeLinear", {table})).named("widened");
  rules->add(
      op("Gather", {widened, any("indices")}),
      [](const Match& m) {
        const Node& widening = m.node("widened");
        const auto is_scalar = [](const Edge* parameter) {
          return parameter == nullptr || parameter->type.has_rank(0);
        };
        // Gather does not take elements that are narrower than a byte.
        return bit_width(m["table"]->type.dtype) % 8 == 0 &&
               widening.attributes.get_int("block_size", 0) == 0 &&
               std::all_of(widening.inputs.begin() + 1, widening.inputs.end(), is_scalar);
      },
      [](Match& m) {
        NodeSpec gather = spec_of(m.root());
        gather.inputs[0] = m["table"];
        NodeSpec widening = spec_of(m.node("widened"));
        widening.attributes.erase("axis");
        widening.inputs[0] = m.add(std::move(gather));
        return m.build(std::move(widening));
      });
  return rules;
}

}  // namespace ferrule::detail
