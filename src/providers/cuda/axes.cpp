#include "providers/cuda/axes.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/arithmetic.hpp"

namespace ferrule::detail::cuda {

std::optional<Element> element_of(DataType type) {
  switch (type) {
    case DataType::Float32: return Element::Float32;
    case DataType::Float16: return Element::Float16;
    case DataType::BFloat16: return Element::BFloat16;
    case DataType::Int64: return Element::Int64;
    case DataType::Int32: return Element::Int32;
    case DataType::Int8: return Element::Int8;
    case DataType::UInt8: return Element::UInt8;
    case DataType::Bool: return Element::Bool;
    default: return std::nullopt;
  }
}

Index to_index(std::int64_t value) {
  // Leaves room for a loop's last step past the end.
  constexpr std::int64_t kLimit = std::numeric_limits<Index>::max() - (1 << 16);
  if (value > kLimit || value < -kLimit)
    fail(ErrorCode::Unsupported, "a size of {} is past the CUDA provider's limit of {}", value, kLimit);
  return static_cast<Index>(value);
}

void require_few_axes(std::size_t count) {
  if (count > kMaxAxes)
    fail(ErrorCode::Unsupported, "{} axes are past the CUDA provider's limit of {}", count, kMaxAxes);
}

Grid team_grid(std::int64_t items, std::int64_t steps, Index neighbours) {
  constexpr Index kWarp = 32;
  // With this many threads the GPU is full, and smaller blocks spend less on their reductions.
  constexpr std::int64_t kBusyThreads = 1 << 18;
  const auto teams = static_cast<Index>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(items, neighbours))));
  const Index lanes_in_warp = kWarp / teams;
  const Index largest_block = items * steps > kBusyThreads && items >= kWarp * 32 ? 256 : 512;
  const std::int64_t lanes = std::clamp<std::int64_t>(steps, 1, largest_block / teams);
  return {to_index(items), static_cast<Index>(ceil_div(lanes, std::int64_t{lanes_in_warp}) * lanes_in_warp),
          teams};
}

void set_slides(std::span<Slide, kSpatialAxes> slides, const Window& window,
                std::span<const std::int64_t> input) {
  for (std::size_t a = 0; a < input.size(); ++a) {
    const WindowAxis axis = window.resolved(a, input[a]);
    to_index(input[a] + axis.pad_begin + axis.pad_end + axis.extent() + axis.stride);
    slides[kSpatialAxes - input.size() + a] = {
        to_index(input[a]),      to_index(window.output_size(a, input[a]).value()),
        to_index(axis.kernel),   to_index(axis.stride),
        to_index(axis.dilation), to_index(axis.pad_begin),
        to_index(axis.pad_end)};
  }
}

Sliding sliding_over(DataType type, std::int64_t batch, std::int64_t channels,
                     std::span<const Slide, kSpatialAxes> slides) {
  Sliding args{.type = element_of(type).value(),
               .is_vectorized = channels % kVector == 0,
               .channels = to_index(channels)};
  args.vectors = divisor_of(args.is_vectorized ? channels / kVector : channels);
  std::int64_t items = batch * args.vectors.value;
  for (std::size_t a = 0; a < kSpatialAxes; ++a) {
    args.axes[a] = slides[a];
    args.outputs[a] = divisor_of(slides[a].output);
    items *= slides[a].output;
  }
  args.grid.items = to_index(items);
  return args;
}

}  // namespace ferrule::detail::cuda
