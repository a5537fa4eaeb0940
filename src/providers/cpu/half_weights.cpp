#include "ops/epilogue.hpp"
#include "ops/matmul.hpp"
#include "passes/rewrite.hpp"
#include "providers/cpu/fusions.hpp"

namespace ferrule::detail::cpu {

std::shared_ptr<const Pass> keep_half_weights() {
  auto rules = std::make_shared<RewritePass>("keep_half_weights");
  const std::vector<Pattern> factors = {any("x"), op("Cast", {constant("weights")}).shared()};
  rules->add(
      op("MatMul", factors) | op("Gemm", factors),
      [](const Match& m) {
        const Weight& weights = m["weights"]->weight.value();
        return is_float(m) && weights.dtype == DataType::Float16 && weights.shape.rank() == 2 &&
               (m.root().is("MatMul") || m["x"]->type.has_rank(2)) &&
               is_product_with_bias(m.root(), weights.shape[gemm_params(m.root()).transpose_b ? 0 : 1]);
      },
      [](Match& m) {
        return m.build({"Linear",
                        {m["x"], m["weights"], m.root().input(kBiasInput)},
                        {{"transB", m.root().attributes.get_int("transB", 0)}},
                        std::string(kFerruleDomain)});
      });
  return rules;
}

}  // namespace ferrule::detail::cpu
