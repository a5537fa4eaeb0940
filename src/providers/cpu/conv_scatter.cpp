// ConvTranspose and Col2Im by their definitions: each window is added to the pixels under it. Windows
// overlap, so a thread takes whole channels of the result.
#include <algorithm>

#include "base/tensor_access.hpp"
#include "ops/conv.hpp"
#include "ops/epilogue.hpp"
#include "providers/cpu/conv_general.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"
#include "providers/cpu/window_walk.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Widening brings the narrower numbers, and a complex one is two floats. Strings have no sum.
constexpr auto kCol2ImTypes = kWideNumbers + kBool;

DataType part_type(DataType type) {
  if (type == DataType::Complex64) return DataType::Float32;
  return type == DataType::Complex128 ? DataType::Float64 : type;
}

/// Calls `body(plane)` for each channel of each image of the result.
void for_each_plane(const KernelContext& context, int64_t cost, FunctionRef<void(int64_t)> body) {
  context.threads().for_ranges(context.output().shape().element_count(0, 2), cost,
                               [&](int64_t begin, int64_t end) {
                                 for (int64_t plane = begin; plane < end; ++plane) body(plane);
                               });
}

class GeneralTransposedConv final : public Kernel {
 public:
  std::string name() const override { return "conv.transposed.general"; }

  void prepare(KernelContext& context) const override {
    const ConvParams params = conv_params(context.node(), context.input(1).shape());
    context.set_plan(Plan{WindowWalk(params.window, context.input(0).shape()), params.groups,
                          params.input_channels / params.groups, params.output_channels / params.groups});
  }

  void run(const KernelContext& context) const override {
    dispatch(kFloats, context.output().dtype(), [&]<typename T>(T) {
      for_each_plane(context, context.input(0).element_count(),
                     [&](int64_t plane) { convolve<T>(context, plane); });
    });
  }

 private:
  struct Plan {
    WindowWalk walk;
    int64_t groups;
    /// In a group.
    int64_t input_channels;
    int64_t output_channels;
  };

  template <typename T>
  static void convolve(const KernelContext& context, int64_t plane) {
    const Plan& plan = context.plan<Plan>();
    const WindowWalk& walk = plan.walk;
    const int64_t group = plane / plan.output_channels;
    const int64_t filter = plane % plan.output_channels;
    const T* bias = context.optional_data<T>(kBiasInput);
    T* y = context.output().data<T>() + plane * walk.pixels();
    std::fill_n(y, walk.pixels(), bias != nullptr ? bias[plane % (plan.groups * plan.output_channels)] : 0);
    const T* x = context.input(0).data<T>() + group * plan.input_channels * walk.windows();
    const T* weights = context.input(1).data<T>();
    const int64_t first_channel = group % plan.groups * plan.input_channels;
    const int64_t step = walk.step();
    walk.for_each_run(0, walk.windows(), [&](const WindowWalk::Run& run) {
      for (int64_t channel = 0; channel < plan.input_channels; ++channel) {
        const T weight =
            weights[((first_channel + channel) * plan.output_channels + filter) * walk.taps() + run.tap];
        const T* from = x + channel * walk.windows() + run.window;
        for (int64_t i = 0; i < run.count; ++i) y[run.pixel + i * step] += weight * from[i];
      }
    });
  }
};

template <typename T>
T sum(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a || b;
  } else {
    return scalar::add(a, b);
  }
}

void prepare_col2im(KernelContext& context) {
  context.set_plan(
      WindowWalk(window_params(context.attributes(), to_int64s(context.input(2))), context.output().shape()));
}

void run_col2im(const KernelContext& context) {
  const auto& walk = context.plan<WindowWalk>();
  const DataType type = context.output().dtype();
  const int64_t parts = type == part_type(type) ? 1 : 2;
  const int64_t step = walk.step() * parts;
  const int64_t plane_size = walk.taps() * walk.windows();
  dispatch(kCol2ImTypes, part_type(type), [&]<typename T>(T) {
    for_each_plane(context, plane_size + walk.pixels(), [&](int64_t plane) {
      const T* x = reinterpret_cast<const T*>(context.input(0).bytes()) + plane * plane_size * parts;
      T* y = reinterpret_cast<T*>(context.output().bytes()) + plane * walk.pixels() * parts;
      std::fill_n(y, walk.pixels() * parts, T{});
      walk.for_each_run(0, walk.windows(), [&](const WindowWalk::Run& run) {
        for (int64_t part = 0; part < parts; ++part) {
          const T* from = x + (run.tap * walk.windows() + run.window) * parts + part;
          T* to = y + run.pixel * parts + part;
          for (int64_t i = 0; i < run.count; ++i) to[i * step] = sum(to[i * step], from[i * parts]);
        }
      });
    });
  });
}

}  // namespace

std::unique_ptr<Kernel> make_general_transposed_conv() { return std::make_unique<GeneralTransposedConv>(); }

void add_col2im_kernel(KernelRegistry& registry) {
  std::vector<DataType> types = data_types(kCol2ImTypes);
  types.insert(types.end(), {DataType::Complex64, DataType::Complex128});
  registry.add("Col2Im", 18, plain_kernel(run_col2im, prepare_col2im), input_types(std::move(types)));
}

}  // namespace ferrule::detail::cpu
