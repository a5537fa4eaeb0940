// Convolutions and pools. They are planned as [batch, spatial..., channels] with strides, which serves both
// layouts, and is fast when the channels are last.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "ops/conv.hpp"
#include "ops/permutation.hpp"
#include "ops/pool.hpp"
#include "providers/webgpu/kernels.hpp"
#include "providers/webgpu/product.hpp"

namespace ferrule::detail::webgpu {
namespace {

// A start is the position of a window's first tap, and then the offset of its image.
constexpr std::string_view kWindows = R"(
fn row_start(origin: i32, row: i32) -> vec4i {
  var rest = row;
  var position = vec3i();
  $positions
  return vec4i(position * p.step - p.pad, origin + rest * p.image_stride);
}
fn tap_position(start: vec4i, number: i32) -> vec3i {
  var rest = number;
  var tap = vec3i();
  $taps
  return start.xyz + tap * p.dilation;
}
fn is_inside(position: vec3i) -> bool { return all(vec3u(position) < vec3u(p.sizes)); }
fn offset_of(start: vec4i, position: vec3i) -> i32 { return start.w + dot(position, p.strides); }
)";

// The depth counts the channels of each tap.
constexpr std::string_view kGathered = R"(
fn gathered(start: vec4i, k: i32, count: i32) -> vec4f {
  var tap = k;
  let channel = split(&tap, p.channels);
  let position = tap_position(start, tap);
  if (k >= p.depth || !is_inside(position)) { return vec4f(); }
  return load_inputs(offset_of(start, position) + channel * p.channel_stride, count);
}
fn left(start: vec4i, k: i32) -> vec4f { return $left; }
)";

// An item is four channels of one pixel.
constexpr std::string_view kSliding = R"(
  var row = item;
  let column = split(&row, (p.columns + 3) / 4) * 4;
  let count = p.columns - column;
  let start = row_start(column * p.channel_stride, row);
  var total = vec4f($first);
  var counted = 0;
  for (var tap = 0; tap < p.taps; tap++) {
    let position = tap_position(start, tap);
    counted += i32($counts);
    if (is_inside(position)) {
      let x = load_inputs(offset_of(start, position), count);
      total = $step;
    }
  }
  finish($last, batch_at(0), row, column);)";

struct Fold {
  std::string first;
  std::string step;
  std::string last = "total";
  std::string counts = "false";
};

class Image {
 public:
  Image(const Plan& plan, const Window& window)
      : order(is_channels_last(plan.node()) ? identity_permutation(plan.shape(0).rank())
                                            : channels_last_permutation(plan.shape(0).rank())),
        sizes(permuted(plan.shape(0), order)),
        x{plan.input(0), permuted(dense_strides(plan.shape(0)), order)},
        outputs(sizes) {
    for (std::size_t a = 0; a < window.axes.size(); ++a) {
      axes.push_back(window.resolved(a, sizes[a + 1]));
      outputs[a + 1] = window.output_size(a, sizes[a + 1]).value();
      taps *= axes.back().kernel;
    }
  }

  /// Whether each window is the one pixel at its own position, or at a multiple of that.
  bool is_pointwise() const {
    return std::ranges::all_of(axes, [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
    });
  }

  /// Defines the functions of `kWindows`, and `load_inputs` for runs of this many channels.
  void define(Shader& shader, std::int64_t channels) const {
    const auto add = [&](const std::string& name, std::int64_t unused, const auto& value_of) {
      std::array<std::int64_t, kMaxSlides> values = {unused, unused, unused};
      for (std::size_t a = 0; a < axes.size(); ++a) values[axes.size() - 1 - a] = value_of(a);
      shader.triple(name, values);
    };
    add("sizes", 1, [&](std::size_t a) { return sizes[a + 1]; });
    add("padded", 1, [&](std::size_t a) { return sizes[a + 1] + axes[a].pad_end; });
    add("strides", 0, [&](std::size_t a) { return x.strides[a + 1]; });
    add("outputs", 1, [&](std::size_t a) { return outputs[a + 1]; });
    add("kernel", 1, [&](std::size_t a) { return axes[a].kernel; });
    add("step", 1, [&](std::size_t a) { return axes[a].stride; });
    add("dilation", 1, [&](std::size_t a) { return axes[a].dilation; });
    add("pad", 0, [&](std::size_t a) { return axes[a].pad_begin; });
    // Only so that a position which would not fit 32 bits is refused.
    add("reach", 0, [&](std::size_t a) { return outputs[a + 1] * axes[a].stride + axes[a].extent(); });
    shader.integer("image_stride", x.strides[0]);
    shader.integer("channel_stride", x.strides.back());
    Axes outer;
    for (std::size_t a = 0; a + 1 < sizes.rank(); ++a) outer.push_back({sizes[a], {x.strides[a]}});
    define_load(shader, "inputs", access_along({channels, {x.strides.back()}}, outer, kX, x.place));
    const std::int64_t rank = std::ssize(axes);
    shader.define(kWindows, {{"positions", repeated("position[#] = split(&rest, p.outputs[#]); ", rank)},
                             {"taps", repeated("tap[#] = split(&rest, p.kernel[#]); ", rank - 1) +
                                          fmt::format("tap[{}] = rest;", rank - 1)}});
  }

  /// Folds the taps of each channel's windows.
  void slide(Shader& shader, const Layer& layer, const Fold& fold) const {
    shader.require_iterations(taps);
    shader.integer("taps", taps);
    define(shader, sizes.back());
    layer.define(shader);
    shader.launch_items(
        count_of(layer.rows) * ceil_div(sizes.back(), 4), kSliding,
        {{"first", fold.first}, {"step", fold.step}, {"last", fold.last}, {"counts", fold.counts}});
  }

  /// Brings the node's own axes to the order in which the others here are.
  Ints order;
  Shape sizes;
  Strided x;
  /// With the input's channels.
  Shape outputs;
  std::vector<WindowAxis> axes;
  std::int64_t taps = 1;
};

void write_pool(Plan& plan) {
  const PoolParams params = pool_params(plan.node());
  const Image image(plan, params.window);
  const Strided result{plan.output(), permuted(dense_strides(plan.result().shape()), image.order)};
  const Fold largest{"-p.infinity", "larger(total, x)"};
  const Fold average{"0", "total + x", "total / f32(counted)",
                     params.count_include_pad ? "all(position < p.padded)" : "is_inside(position)"};
  Shader shader(plan);
  image.slide(shader, Layer(image.outputs, 0, {Strided{}, {}, result}),
              plan.node().op_type.ends_with("MaxPool") ? largest : average);
}

bool is_depthwise(const ConvParams& params) {
  return params.groups == params.input_channels && params.groups == params.output_channels;
}

/// As [kernel..., a group's input channels, output channels], which for a depthwise one is [taps, channels].
void pack_weights(Plan& plan, const Shape& shape, Place from, Place to) {
  Ints order = channels_last_permutation(shape.rank());
  std::ranges::rotate(order, order.begin() + 1);
  plan.copy_dense(DataType::Float32, permuted(shape, order), {from, permuted(dense_strides(shape), order)},
                  to);
}

/// A tensor of the sums, with a first axis for the groups, of `columns` channels each.
Strided in_groups(Strided tensor, std::int64_t columns) {
  tensor.strides.insert(tensor.strides.begin(), tensor.strides.back() * columns);
  return tensor;
}

void plan_depthwise(Plan& plan, const Image& image, const Layer& layer) {
  Shader shader(plan);
  define_load(shader, "weights", layer.across(kWeights));
  image.slide(shader, layer, {"0", "total + x * load_weights(tap * p.columns + column, count)"});
}

/// A product whose left matrix has a window in each row, and is read from the image as its tiles are filled.
void plan_implicit_product(Plan& plan, const Image& image, const Layer& layer, const Axis& depth,
                           std::int64_t channels) {
  Shader shader(plan);
  image.define(shader, channels);
  shader.integer("channels", channels);
  shader.define(kGathered, {{"left", channels % 4 == 0
                                         ? "gathered(start, k, 4)"
                                         : "vec4f(" + repeated("gathered(start, k + #, 1).x, ", 4) + ")"}});
  launch_product(shader, layer, depth);
}

/// `tensors` have strides for [batch, spatial..., channels].
void plan_convolution(Plan& plan, const ConvParams& params, const Image& image,
                      std::array<Strided, kRoles> tensors, const EpilogueParams& epilogue) {
  const std::int64_t groups = is_depthwise(params) ? 1 : params.groups;
  const std::int64_t channels = params.input_channels / params.groups;
  const std::int64_t columns = params.output_channels / groups;
  Shape sizes = {groups};
  for (const std::int64_t size : image.outputs) sizes.push_back(size);
  sizes[sizes.rank() - 1] = columns;
  for (const Role role : {kWeights, kResult, kBias, kResidual})
    tensors[role] = in_groups(tensors[role], columns);
  tensors[kX] = in_groups(image.x, channels);
  tensors[kX].strides.back() = 0;
  for (std::size_t a = 0; a < image.axes.size(); ++a)
    tensors[kX].strides[a + 2] *= image.is_pointwise() ? image.axes[a].stride : 0;
  if (!image.is_pointwise()) tensors[kX].strides[1] = 0;

  Layer layer(sizes, 1, std::move(tensors));
  layer.epilogue = epilogue;
  const Axis depth{image.taps * channels, {image.x.strides.back(), params.output_channels}};
  if (is_depthwise(params)) return plan_depthwise(plan, image, layer);
  if (image.is_pointwise()) return plan_product(plan, layer, depth);
  plan_implicit_product(plan, image, layer, depth, channels);
}

class ConvKernel final : public PlannedKernel {
 public:
  ConvKernel(std::shared_ptr<Queue> queue, KernelSetup& setup) : PlannedKernel(std::move(queue)) {
    const Node& node = setup.node();
    if (!setup.is_constant(1)) return;
    const Shape shape = node.inputs[1]->weight.value().shape;
    name_ =
        (is_depthwise(conv_params(node, shape)) ? "conv.depthwise" : "conv.tiled") + epilogue_suffix(node);
    packed_ = pack_constant(setup, 1, shape.element_count(),
                            [&](Plan& plan, Place from, Place to) { pack_weights(plan, shape, from, to); });
  }

  std::string name() const override { return name_; }

 private:
  void write(Plan& plan) const override {
    const Shape& shape = plan.shape(1);
    const ConvParams params = conv_params(plan.node(), shape);
    const Place weights =
        packed_ ? Place::of(*packed_) : plan.scratch(DataType::Float32, shape.element_count());
    if (!packed_) pack_weights(plan, shape, plan.input(1), weights);
    const Image image(plan, params.window);
    Shape sums = image.outputs;
    sums[sums.rank() - 1] = params.output_channels;
    Ints along_channels(sums.rank());
    along_channels.back() = 1;
    const auto ordered = [&](const Strided& tensor) {
      return Strided{tensor.place, permuted(tensor.strides, image.order)};
    };
    with_epilogue(plan, permuted(sums, inverse_permutation(image.order)),
                  [&](const Strided& result, const Strided& residual, const EpilogueParams& epilogue) {
                    plan_convolution(plan, params, image,
                                     {Strided{},
                                      {weights, along_channels},
                                      ordered(result),
                                      {plan.input(kBiasInput), along_channels},
                                      ordered(residual)},
                                     epilogue);
                  });
  }

  std::string name_ = "conv";
  std::optional<Tensor> packed_;
};

}  // namespace

void add_window_kernels(Kernels& kernels) {
  kernels.add<ConvKernel>("Conv", both(check_conv, floats()));
  kernels.add<ConvKernel>("FusedConv", both(check_conv, floats()), kFerruleDomain);
  for (const std::string type : {"MaxPool", "AveragePool"}) {
    kernels.add(type, write_pool, both(check_pool, floats()));
    kernels.add("ChannelsLast" + type, write_pool, both(check_pool, floats()), kFerruleDomain);
  }
}

}  // namespace ferrule::detail::webgpu
