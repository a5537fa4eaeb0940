#include "ops/pool.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/cpu/image.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/lrn.hpp"
#include "providers/cpu/pool_bytes.hpp"
#include "providers/cpu/pool_general.hpp"
#include "providers/cpu/quantize.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const KernelSetup& setup, const Microkernels& simd, BinaryOp op)
      : simd_(simd), op_(op), params_(pool_params(setup.node())) {}

  std::string name() const override { return op_ == BinaryOp::Max ? "pool.max" : "pool.average"; }

  void prepare(KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const ImageGeometry geometry = ImageGeometry::of(
        context, params_.window, is_channels_last(context.node()) ? shape.back() : shape[1]);
    const int64_t table_size =
        round_up(checked_mul(geometry.tap_rows(), geometry.width().kernel + 1), kAlignment / sizeof(float*));
    const auto threads = static_cast<int64_t>(context.threads().count());
    context.set_plan(Plan{geometry, ChannelsLastAdapter(context, geometry), table_size,
                          context.reserve_scratch<const float*>(checked_mul(table_size, threads))});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const ImageGeometry& geometry = plan.geometry;
    const float* x = plan.adapter.input(context, simd_);
    float* y = plan.adapter.output(context, context.output().data<float>());
    context.threads().for_each(geometry.output_rows(), [&](int64_t row, std::size_t thread) {
      pool_row(geometry, x, row, y + row * geometry.width().output * geometry.input_channels,
               context.scratch<const float*>(plan.tables) + static_cast<int64_t>(thread) * plan.table_size);
    });
    plan.adapter.finish(context, simd_);
  }

 private:
  struct Plan {
    ImageGeometry geometry;
    ChannelsLastAdapter adapter;
    int64_t table_size;
    std::size_t tables;
  };

  void pool_row(const ImageGeometry& geometry, const float* x, int64_t row, float* y,
                const float** table) const {
    const auto& [depth, height, width] = geometry.axes;
    const int64_t channels = geometry.input_channels;
    geometry.find_input_rows(x, row, table);
    const std::span input_rows(table, std::remove(table, table + geometry.tap_rows(), nullptr));
    const float** pixels = table + geometry.tap_rows();
    const int64_t padded_rows = depth.taps_with_padding(row / height.output % depth.output) *
                                height.taps_with_padding(row % height.output);
    for (int64_t position = 0; position < width.output; ++position) {
      int64_t count = 0;
      for (const float* input : input_rows) {
        for (int64_t tap = 0; tap < width.kernel; ++tap) {
          const int64_t source = width.source(position, tap);
          if (width.contains(source)) pixels[count++] = input + source * channels;
        }
      }
      const int64_t divisor = op_ == BinaryOp::Max        ? 1
                              : params_.count_include_pad ? padded_rows * width.taps_with_padding(position)
                                                          : count;
      simd_.combine_rows(op_, pixels, count, 1 / static_cast<float>(divisor), y + position * channels,
                         channels);
    }
  }

  const Microkernels& simd_;
  BinaryOp op_;
  PoolParams params_;
};

std::unique_ptr<Kernel> make_pool(const KernelSetup& setup, const Microkernels& simd, PoolKind kind) {
  if (kind == PoolKind::Max && is_channels_last(setup.node()) && is_byte(setup.dtype(0)))
    return make_byte_max_pool(setup);
  const Edge* indices = setup.node().output(1);
  if (kind == PoolKind::Norm || setup.dtype(0) != DataType::Float32 ||
      (indices != nullptr && indices->is_used()) || pool_params(setup.node()).window.axes.size() > kImageAxes)
    return make_general_pool(setup.node(), kind);
  return std::make_unique<PoolKernel>(setup, simd, kind == PoolKind::Max ? BinaryOp::Max : BinaryOp::Add);
}

void add_pool(KernelRegistry& registry, const Microkernels& simd, std::string_view name, PoolKind kind) {
  const KernelCheck floats = input_types(data_types(kFloats));
  const KernelEntry entry{[&simd, kind](KernelSetup& setup) { return make_pool(setup, simd, kind); },
                          kind == PoolKind::Max ? input_types(data_types(kMaxPoolTypes)) : floats};
  registry.add(name, "", 1, entry);
  if (kind != PoolKind::Norm) registry.add(fmt::format("ChannelsLast{}", name), kFerruleDomain, 1, entry);
  registry.add(
      fmt::format("Global{}", name), 1,
      [&simd, kind](KernelSetup& setup) { return make_global_pool(setup.node(), simd, kind); }, floats);
}

}  // namespace

void add_pool_kernels(KernelRegistry& registry, const Microkernels& simd) {
  add_pool(registry, simd, "MaxPool", PoolKind::Max);
  add_pool(registry, simd, "AveragePool", PoolKind::Average);
  add_pool(registry, simd, "LpPool", PoolKind::Norm);
  add_max_unpool_kernel(registry);
  add_lrn_kernels(registry);
}

}  // namespace ferrule::detail::cpu
