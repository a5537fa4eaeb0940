#include "providers/cpu/fused_output.hpp"

#include <algorithm>
#include <array>

namespace ferrule::detail::cpu {
namespace {

// In the order of `ActivationKind`.
constexpr std::array kActivationOps = {
    UnaryOp::Identity, UnaryOp::Clamp, UnaryOp::LeakyRelu, UnaryOp::HardSigmoid, UnaryOp::HardSwish,
    UnaryOp::Sigmoid,  UnaryOp::Swish, UnaryOp::Gelu,      UnaryOp::GeluTanh,    UnaryOp::Tanh};

}  // namespace

UnaryFunction function_of(const Activation& activation) {
  return {kActivationOps[static_cast<std::size_t>(activation.kind)], activation.alpha, activation.beta};
}

void expand(const float* x, const Shape& x_shape, const Shape& shape, float* y) {
  const StridedLoop loop(shape, {broadcast_strides(x_shape, shape)});
  loop.for_each_run(0, loop.count(),
                    [&](int64_t position, const StridedLoop::Offsets& offsets, int64_t length) {
                      if (loop.run_steps()[0] == 0) {
                        std::fill_n(y + position, length, x[offsets[0]]);
                      } else {
                        std::copy_n(x + offsets[0], length, y + position);
                      }
                    });
}

FusedOutput::FusedOutput(KernelContext& context, const Shape& product) {
  const EpilogueParams params = epilogue_params(context.attributes());
  activation_ = function_of(params.activation);
  residual_last_ = params.residual_last;
  if (!context.has_input(kResidualInput)) return;
  const Tensor& residual = context.input(kResidualInput);
  const Tensor& result = context.output();
  if (residual.element_count() == result.element_count() && product.element_count() == result.element_count())
    return;
  apart_ = context.reserve_scratch<float>(product.element_count());
  sum_loop_ = {
      result.shape(),
      {broadcast_strides(product, result.shape()), broadcast_strides(residual.shape(), result.shape())}};
}

float* FusedOutput::target(const KernelContext& context) const {
  return apart_ ? context.scratch<float>(*apart_) : context.output().data<float>();
}

Epilogue FusedOutput::epilogue(const KernelContext& context) const {
  if (apart_) return {.activation = residual_last_ ? activation_ : UnaryFunction{}};
  return {.residual = context.optional_data<float>(kResidualInput),
          .activation = activation_,
          .residual_last = residual_last_};
}

void FusedOutput::finish(const KernelContext& context, const Microkernels& simd) const {
  if (!apart_) return;
  const float* product = target(context);
  const auto* residual = context.input(kResidualInput).data<float>();
  auto* y = context.output().data<float>();
  const StridedLoop::Offsets& steps = sum_loop_.run_steps();
  context.threads().for_ranges(sum_loop_.count(), 1, [&](int64_t begin, int64_t end) {
    sum_loop_.for_each_run(begin, end,
                           [&](int64_t position, const StridedLoop::Offsets& offsets, int64_t length) {
                             simd.binary(BinaryOp::Add, product + offsets[0], steps[0], residual + offsets[1],
                                         steps[1], y + position, length);
                           });
    if (!residual_last_) simd.unary(activation_, y + begin, y + begin, end - begin);
  });
}

}  // namespace ferrule::detail::cpu
