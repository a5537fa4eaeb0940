#include "providers/cpu/image.hpp"

namespace ferrule::detail::cpu {
namespace {

void transpose_images(const KernelContext& context, const Microkernels& simd, const float* x, float* y,
                      int64_t batch, int64_t rows, int64_t columns) {
  for (int64_t image = 0; image < batch; ++image, x += rows * columns, y += rows * columns) {
    context.threads().for_ranges(columns, rows, [&](int64_t begin, int64_t end) {
      simd.transpose(x + begin, columns, y + begin * rows, rows, rows, end - begin);
    });
  }
}

}  // namespace

ImageGeometry ImageGeometry::of(const KernelContext& context, const Window& window, int64_t output_channels) {
  const ImageDims image = ImageDims::of(to_dims(context.input(0).shape()), is_channels_last(context.node()));
  ImageGeometry geometry{image.batch.value(), image.channels.value(), output_channels};
  const std::size_t rank = image.spatial.size();
  for (std::size_t axis = 0; axis < rank; ++axis)
    geometry.axes[kImageAxes - rank + axis] = ImageAxis::of(window, axis, image.spatial[axis].value());
  return geometry;
}

template <typename T>
void ImageGeometry::find_input_rows(const T* x, int64_t output_row, const T** rows) const {
  const ImageAxis& depth = axes[0];
  const int64_t image = output_row / height().output / depth.output;
  const int64_t row_size = width().input * input_channels;
  for (int64_t z_tap = 0; z_tap < depth.kernel; ++z_tap) {
    const int64_t z = depth.source(output_row / height().output % depth.output, z_tap);
    for (int64_t y_tap = 0; y_tap < height().kernel; ++y_tap) {
      const int64_t y = height().source(output_row % height().output, y_tap);
      *rows++ = depth.contains(z) && height().contains(y)
                    ? x + ((image * depth.input + z) * height().input + y) * row_size
                    : nullptr;
    }
  }
}

template void ImageGeometry::find_input_rows(const float*, int64_t, const float**) const;
template void ImageGeometry::find_input_rows(const std::uint8_t*, int64_t, const std::uint8_t**) const;

Shape ImageGeometry::output_shape(std::size_t spatial_rank) const {
  Shape shape{batch};
  for (const ImageAxis& axis : std::span(axes).last(spatial_rank)) shape.push_back(axis.output);
  shape.push_back(output_channels);
  return shape;
}

ChannelsLastAdapter::ChannelsLastAdapter(KernelContext& context, const ImageGeometry& geometry)
    : geometry_(geometry) {
  if (is_channels_last(context.node())) return;
  input_ = context.reserve_scratch<float>(context.input(0).element_count());
  output_ = context.reserve_scratch<float>(context.output().element_count());
}

const float* ChannelsLastAdapter::input(const KernelContext& context, const Microkernels& simd) const {
  const auto* x = context.input(0).data<float>();
  if (!input_) return x;
  auto* transposed = context.scratch<float>(*input_);
  transpose_images(context, simd, x, transposed, geometry_.batch, geometry_.input_channels,
                   geometry_.input_pixels());
  return transposed;
}

float* ChannelsLastAdapter::output(const KernelContext& context, float* target) const {
  return output_ ? context.scratch<float>(*output_) : target;
}

void ChannelsLastAdapter::finish(const KernelContext& context, const Microkernels& simd) const {
  if (!output_) return;
  transpose_images(context, simd, context.scratch<float>(*output_), context.output().data<float>(),
                   geometry_.batch, geometry_.output_pixels(), geometry_.output_channels);
}

}  // namespace ferrule::detail::cpu
