#include "providers/cpu/pool_bytes.hpp"

#include <algorithm>
#include <limits>

#include "ops/pool.hpp"
#include "providers/cpu/image.hpp"
#include "providers/cpu/quantize.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The compiler vectorizes this.
template <typename Byte>
void keep_larger(const Byte* __restrict x, Byte* __restrict y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = std::max(x[i], y[i]);
}

template <typename Byte>
class ByteMaxPool final : public Kernel {
 public:
  explicit ByteMaxPool(const Node& node) : window_(pool_params(node).window) {}

  std::string name() const override { return "pool.max.int8"; }

  void prepare(KernelContext& context) const override {
    Plan plan{ImageGeometry::of(context, window_, context.input(0).shape().back())};
    for (std::size_t thread = 0; thread < context.threads().count(); ++thread)
      plan.input_rows.push_back(context.reserve_scratch<const std::uint8_t*>(plan.geometry.tap_rows()));
    context.set_plan(std::move(plan));
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const ImageGeometry& geometry = plan.geometry;
    const ImageAxis& width = geometry.width();
    const int64_t channels = geometry.input_channels;
    context.threads().for_each(geometry.output_rows(), [&](int64_t row, std::size_t thread) {
      const std::span inputs(context.scratch<const std::uint8_t*>(plan.input_rows[thread]),
                             static_cast<std::size_t>(geometry.tap_rows()));
      geometry.find_input_rows(bytes_of(context.input(0)), row, inputs.data());
      Byte* y = context.output().data<Byte>() + row * width.output * channels;
      std::fill_n(y, width.output * channels, std::numeric_limits<Byte>::lowest());
      for (const std::uint8_t* input : inputs) {
        for (int64_t position = 0; input != nullptr && position < width.output; ++position) {
          const int64_t end = width.taps_before(position, width.input);
          for (int64_t tap = width.taps_before(position, 0); tap < end; ++tap)
            keep_larger(reinterpret_cast<const Byte*>(input) + width.source(position, tap) * channels,
                        y + position * channels, channels);
        }
      }
    });
  }

 private:
  struct Plan {
    ImageGeometry geometry;
    /// For each thread, a place in the scratch.
    std::vector<std::size_t> input_rows{};
  };

  Window window_;
};

}  // namespace

std::unique_ptr<Kernel> make_byte_max_pool(const KernelSetup& setup) {
  if (setup.dtype(0) == DataType::Int8) return std::make_unique<ByteMaxPool<std::int8_t>>(setup.node());
  return std::make_unique<ByteMaxPool<std::uint8_t>>(setup.node());
}

}  // namespace ferrule::detail::cpu
