// A pointwise convolution of concatenated channels, as one product for each part: the fusion and its kernel.
#include <algorithm>

#include "ops/movement.hpp"
#include "passes/rewrite.hpp"
#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/fusions.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// Each part reads and writes all the sums again, which with fewer channels costs more than copying it.
constexpr int64_t kMinChannels = 16;

bool can_read_parts(const Match& m) {
  const Node& concat = m.node("parts");
  if (!is_float(m) || !m["parts"]->has_one_use() || !m.result().dims || !is_pointwise(m.root())) return false;
  const std::size_t rank = m.result().dims->size();
  return concat.inputs.size() > 1 &&
         std::ranges::all_of(concat.inputs,
                             [&](const Edge* part) {
                               return part->type.has_rank(rank) && part->type.dims->back().is_constant() &&
                                      part->type.dims->back().value() >= kMinChannels;
                             }) &&
         concat_axis(concat, rank) == rank - 1;
}

Edge* read_parts(Match& m) {
  const std::vector<Edge*>& parts = m.node("parts").inputs;
  NodeSpec spec{"ConcatConv", m.root().inputs, {}, std::string(kFerruleDomain)};
  spec.inputs.resize(kFurtherParts);
  spec.inputs[0] = parts[0];
  spec.inputs.insert(spec.inputs.end(), parts.begin() + 1, parts.end());
  set_epilogue_params(spec.attributes, epilogue_params(m.root().attributes));
  Edge* result = m.build(std::move(spec));
  result->layout = Layout::ChannelsLast;
  return result;
}

class ConcatConvKernel final : public Kernel {
 public:
  ConcatConvKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd), suffix_(epilogue_suffix(setup.node())) {
    const Tensor weights = setup.take_constant(1);
    const int64_t columns = weights.shape()[0];
    const int64_t depth = weights.shape()[1];
    int64_t done = 0;
    for (std::size_t input = 0; input < setup.node().inputs.size();
         input = std::max(input + 1, kFurtherParts)) {
      const int64_t channels = setup.node().inputs[input]->type.dims->back().value();
      storage_.push_back(setup.pack<float>(packed_size(simd, channels, columns), [&](float* packed) {
        pack(simd, {weights.data<float>() + done, channels, columns, 1, depth}, packed);
      }));
      parts_.push_back({input, {storage_.back().get(), channels, columns}});
      done += channels;
    }
  }

  std::string name() const override { return "conv.concat_pointwise" + suffix_; }

  void prepare(KernelContext& context) const override {
    Shape product = context.input(0).shape();
    const int64_t rows = product.element_count(0, product.rank() - 1);
    const Shape& weights = context.input(1).shape();
    product[product.rank() - 1] = weights[0];
    context.set_plan(
        Plan{{simd_, 1, rows, weights[1], weights[0], context.threads()}, FusedOutput(context, product)});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    context.threads().for_each(plan.tiling.task_count(), [&](int64_t index, std::size_t /*thread*/) {
      const GemmTiling::Task task = plan.tiling.task(index);
      for (const Part& part : parts_) {
        const auto [input, weights] = part;
        const int64_t offset = task.first_row * weights.columns;
        Epilogue epilogue =
            &part == &parts_.back() ? shifted(plan.output.epilogue(context), offset, 0) : Epilogue{};
        epilogue.bias = context.optional_data<float>(kBiasInput);
        multiply_panels(simd_,
                        {.a = {.data = context.input(input).data<float>() + task.first_row * weights.depth,
                               .stride = weights.depth},
                         .rows = task.rows,
                         .b = weights,
                         .c = plan.output.target(context) + offset,
                         .c_stride = weights.columns,
                         .epilogue = epilogue,
                         .accumulate = input > 0},
                        task.first_panel, task.last_panel);
      }
    });
    plan.output.finish(context, simd_);
  }

 private:
  struct Part {
    std::size_t input;
    PackedMatrix weights;
  };
  struct Plan {
    GemmTiling tiling;
    FusedOutput output;
  };

  const Microkernels& simd_;
  std::string suffix_;
  std::vector<std::shared_ptr<const float>> storage_;
  std::vector<Part> parts_;
};

}  // namespace

std::shared_ptr<const Pass> fuse_concatenations() {
  auto rules = std::make_shared<RewritePass>("fuse_concatenations");
  rules->add(fused_op("FusedConv", {op("Concat").named("parts")}), can_read_parts, read_parts);
  return rules;
}

void add_concat_conv_kernel(KernelRegistry& registry, const Microkernels& simd) {
  registry.add("ConcatConv", kFerruleDomain, 1,
               {[&simd](KernelSetup& setup) { return std::make_unique<ConcatConvKernel>(setup, simd); },
                input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
