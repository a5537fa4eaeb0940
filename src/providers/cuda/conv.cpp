// Convolutions run with the channels last. One in the standard layout, as without the optimizer, has its
// input and its result transposed.
#include "ops/conv.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "ops/permutation.hpp"
#include "providers/cuda/kernels.hpp"
#include "providers/cuda/matmul.hpp"

namespace ferrule::detail::cuda {
namespace {

enum class Method : std::uint8_t {
  Depthwise,
  /// The windows tile the input, so it is a product: of the input as it is, or of a copy with a window in
  /// each row.
  Patches,
  Cudnn,
};

Method method_of(const ConvParams& params) {
  if (params.groups == params.input_channels && params.groups == params.output_channels)
    return Method::Depthwise;
  const bool tiles = std::ranges::all_of(params.window.axes, [&](const WindowAxis& axis) {
    const bool is_unpadded = params.window.padding == Padding::Explicit
                                 ? axis.pad_begin == 0 && axis.pad_end == 0
                                 : axis.kernel == 1;
    return axis.kernel == axis.stride && axis.extent() == axis.kernel && is_unpadded;
  });
  return tiles && params.groups == 1 ? Method::Patches : Method::Cudnn;
}

/// The tensor cores want whole vectors of channels, which the three of a photo are not.
std::int64_t padded_channels(const ConvParams& params) {
  const std::int64_t channels = params.input_channels / params.groups;
  if (params.groups > 1 || method_of(params) != Method::Cudnn) return channels;
  return ceil_div(channels, std::int64_t{kVector}) * kVector;
}

/// The order of the weights' axes as the method reads them.
Ints weight_order(const ConvParams& params, std::size_t rank) {
  Ints order = channels_last_permutation(rank);
  if (method_of(params) == Method::Depthwise) std::ranges::rotate(order, order.begin() + 1);
  return order;
}

Shape packed_shape(const ConvParams& params, Shape weights) {
  weights[1] = padded_channels(params);
  return permuted(weights, weight_order(params, weights.rank()));
}

void pack_weights(Plan& plan, const ConvParams& params, DataType type, const Shape& weights, Place from,
                  Place to) {
  const Ints order = weight_order(params, weights.rank());
  plan.pad({permuted(weights, order),
            {from, permuted(dense_strides(weights), order)},
            Ints(weights.rank()),
            {to, type, packed_shape(params, weights)}});
}

class ConvPlanner {
 public:
  ConvPlanner(Plan& plan, const ConvParams& params, Place weights)
      : plan_(plan),
        params_(params),
        weights_(weights),
        type_(plan.dtype()),
        rank_(plan.shape(0).rank()),
        order_(is_channels_last(plan.node()) ? identity_permutation(rank_)
                                             : channels_last_permutation(rank_)),
        sizes_(permuted(plan.shape(0), order_)),
        x_{plan.input(0), permuted(dense_strides(plan.shape(0)), order_)} {
    set_slides(slides_, params.window, std::span(sizes_).subspan(1, rank_ - 2));
  }

  void write() {
    Shape sums = sizes_;
    for (std::size_t a = 1; a + 1 < rank_; ++a) sums[a] = slide(a).output;
    sums[rank_ - 1] = params_.output_channels;
    const bool is_direct = is_channels_last(plan_.node());
    const Operand result =
        is_direct ? plan_.result_operand() : Operand{plan_.scratch(type_, sums.element_count()), type_, sums};
    Layer layer(plan_, sums, result);
    if (sizes_.element_count() == 0) {
      layer.finish_zeros();
    } else if (method_of(params_) == Method::Depthwise) {
      write_depthwise(layer);
    } else if (method_of(params_) == Method::Patches) {
      write_patches(layer, sums.element_count(0, rank_ - 1));
    } else {
      write_cudnn(layer, sums.element_count());
    }
    if (is_direct) return;
    plan_.copy_dense(type_, plan_.result().shape(),
                     {result.place, permuted(dense_strides(sums), inverse_permutation(order_))},
                     plan_.output());
  }

 private:
  Slide& slide(std::size_t axis) { return slides_[kSpatialAxes + axis + 1 - rank_]; }

  /// A dense copy of a view of the input, unless the input is that already.
  Place dense(const Shape& shape, const Ints& strides) {
    const Axes axes = merged_axes(shape, std::array{strides});
    if (axes.size() == 1 && axes[0].strides[0] <= 1) return x_.place;
    const Place copy = plan_.scratch(type_, shape.element_count());
    plan_.copy_dense(type_, shape, {x_.place, strides}, copy);
    return copy;
  }

  void write_depthwise(Layer& layer) {
    Depthwise args{sliding_over(type_, sizes_[0], sizes_.back(), slides_)};
    args.activation = layer.own_activation();
    plan_.launch(args, [x = dense(sizes_, x_.strides), weights = weights_, bias = layer.bias(),
                        sums = layer.sums()](Depthwise& bound, const Addresses& at) {
      bound.source = at(x);
      bound.weights = at(weights);
      bound.bias = at(bias);
      bound.result = at(sums);
    });
    layer.finish_own();
  }

  void write_patches(Layer& layer, std::int64_t pixels) {
    Shape shape = {sizes_[0]};
    Ints strides = {x_.strides[0]};
    for (const bool is_within : {false, true}) {
      for (std::size_t a = 1; a + 1 < rank_; ++a) {
        shape.push_back(is_within ? slide(a).kernel : slide(a).output);
        strides.push_back(x_.strides[a] * (is_within ? 1 : slide(a).stride));
      }
    }
    shape.push_back(sizes_.back());
    strides.push_back(x_.strides.back());
    finish_with_product(plan_, layer, pixels, params_.output_channels, shape.element_count() / pixels,
                        dense(shape, strides), weights_);
  }

  /// The input with the channels of the packed weights, and with what one end of an axis is padded more than
  /// the other.
  Place evenly_padded() {
    Shape shape = sizes_;
    Ints before(rank_);
    for (std::size_t a = 1; a + 1 < rank_; ++a) {
      Slide& axis = slide(a);
      const Index common = std::min(axis.pad_begin, axis.pad_end);
      before[a] = axis.pad_begin - common;
      shape[a] = axis.input += axis.pad_begin + axis.pad_end - 2 * common;
      axis.pad_begin = axis.pad_end = common;
    }
    shape[rank_ - 1] = padded_channels(params_) * params_.groups;
    if (shape == sizes_) return dense(sizes_, x_.strides);
    const Place padded = plan_.scratch(type_, shape.element_count());
    plan_.pad({sizes_, x_, before, {padded, type_, shape}});
    return padded;
  }

  void write_cudnn(Layer& layer, std::int64_t sums) {
    const Place x = evenly_padded();
    Convolution problem{.type = element_of(type_).value(),
                        .allows_tf32 = plan_.device().allows_tf32(),
                        .batch = sizes_[0],
                        .input_channels = padded_channels(params_) * params_.groups,
                        .output_channels = params_.output_channels,
                        .groups = params_.groups};
    std::ranges::copy(slides_, problem.axes);
    const auto depth = static_cast<double>(plan_.shape(1).element_count(1, rank_));
    layer.finish(problem, static_cast<double>(sums) * depth, x, weights_);
  }

  Plan& plan_;
  const ConvParams& params_;
  Place weights_;
  DataType type_;
  std::size_t rank_;
  /// Brings the node's own axes to [batch, spatial..., channels], in which the next two are.
  Ints order_;
  Shape sizes_;
  Strided x_;
  std::array<Slide, kSpatialAxes> slides_{};
};

class ConvKernel final : public PlannedKernel {
 public:
  ConvKernel(std::shared_ptr<CudaDevice> device, KernelSetup& setup) : PlannedKernel(std::move(device)) {
    const Node& node = setup.node();
    if (!setup.is_constant(1)) return;
    const Shape shape = node.inputs[1]->weight->shape;
    const ConvParams params = conv_params(node, shape);
    // In the order of `Method`.
    name_ = std::array{"conv.depthwise", "conv.cublaslt",
                       "conv.cudnn"}[static_cast<std::size_t>(method_of(params))] +
            epilogue_suffix(node);
    packed_ = pack_constant(setup, 1, packed_shape(params, shape).element_count(),
                            [&](Plan& plan, Place from, Place to) {
                              pack_weights(plan, params, setup.dtype(1), shape, from, to);
                            });
  }

  std::string name() const override { return name_; }

 private:
  void write(Plan& plan) const override {
    const Shape& shape = plan.shape(1);
    const ConvParams params = conv_params(plan.node(), shape);
    const Place weights = packed_ ? Place::of(*packed_)
                                  : plan.scratch(plan.dtype(), packed_shape(params, shape).element_count());
    if (!packed_ && shape.element_count() > 0)
      pack_weights(plan, params, plan.dtype(), shape, plan.input(1), weights);
    ConvPlanner(plan, params, weights).write();
  }

  std::string name_ = "conv";
  std::optional<Tensor> packed_;
};

}  // namespace

void add_conv_kernels(Kernels& kernels) {
  kernels.add<ConvKernel>("Conv", both(check_conv, check_floats));
  kernels.add<ConvKernel>("FusedConv", both(check_conv, check_floats), kFerruleDomain);
}

}  // namespace ferrule::detail::cuda
