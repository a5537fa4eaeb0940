#include "ops/pool.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.hpp"
#include "providers/cpu/image.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The taps at an output position that lie on the input or its declared padding. With `ceil_mode` a window
/// may reach further.
int64_t taps_with_padding(const ImageAxis& axis, int64_t position) {
  return std::min(axis.kernel, ceil_div(axis.input + axis.pad_end - axis.source(position, 0), axis.dilation));
}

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
    const int64_t padded_rows = taps_with_padding(depth, row / height.output % depth.output) *
                                taps_with_padding(height, row % height.output);
    for (int64_t position = 0; position < width.output; ++position) {
      int64_t count = 0;
      for (const float* input : input_rows) {
        for (int64_t tap = 0; tap < width.kernel; ++tap) {
          const int64_t source = width.source(position, tap);
          if (width.contains(source)) pixels[count++] = input + source * channels;
        }
      }
      const int64_t divisor = op_ == BinaryOp::Max        ? 1
                              : params_.count_include_pad ? padded_rows * taps_with_padding(width, position)
                                                          : count;
      simd_.combine_rows(op_, pixels, count, 1 / static_cast<float>(divisor), y + position * channels,
                         channels);
    }
  }

  const Microkernels& simd_;
  BinaryOp op_;
  PoolParams params_;
};

class GlobalPoolKernel final : public Kernel {
 public:
  GlobalPoolKernel(const Microkernels& simd, BinaryOp op) : simd_(simd), op_(op) {}

  void run(const KernelContext& context) const override {
    const auto* x = context.input(0).data<float>();
    const std::span<float> y = context.output().values<float>();
    const int64_t size = context.input(0).element_count() / std::ssize(y);
    context.threads().for_ranges(std::ssize(y), size, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) y[plane] = reduce(x + plane * size, size);
    });
  }

 private:
  float reduce(const float* x, int64_t size) const {
    if (op_ == BinaryOp::Add) return simd_.sum(x, size) / static_cast<float>(size);
    float maximum = -std::numeric_limits<float>::infinity();
    for (int64_t i = 0; i < size; ++i) maximum = x[i] > maximum || std::isnan(x[i]) ? x[i] : maximum;
    return maximum;
  }

  const Microkernels& simd_;
  BinaryOp op_;
};

std::optional<std::string> check_pool(const Node& node) {
  if (node.output(1) != nullptr && node.output(1)->is_used())
    return "MaxPool is not implemented with the output Indices";
  return check_image(node, pool_params(node).window.axes.size());
}

}  // namespace

void add_pool_kernels(KernelRegistry& registry, const Microkernels& simd) {
  for (const auto& [name, combine] :
       {std::pair{"MaxPool", BinaryOp::Max}, std::pair{"AveragePool", BinaryOp::Add}}) {
    const BinaryOp op = combine;
    const KernelEntry entry{
        [&simd, op](KernelSetup& setup) { return std::make_unique<PoolKernel>(setup, simd, op); },
        check_pool};
    registry.add(name, "", 1, entry);
    registry.add(fmt::format("ChannelsLast{}", name), kFerruleDomain, 1, entry);
    registry.add(
        fmt::format("Global{}", name), 1,
        [&simd, op](KernelSetup& /*setup*/) { return std::make_unique<GlobalPoolKernel>(simd, op); },
        input_types({DataType::Float32}));
  }
}

}  // namespace ferrule::detail::cpu
