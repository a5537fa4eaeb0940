#include "ops/window.hpp"

#include <algorithm>

namespace ferrule::detail {
namespace {

// Far above any real window, and small enough that products of two such numbers cannot overflow.
constexpr std::int64_t kMaxWindowParameter = std::int64_t{1} << 30;

void check_range(std::string_view name, std::span<const std::int64_t> values, std::int64_t least) {
  if (std::ranges::any_of(values,
                          [&](std::int64_t value) { return value < least || value > kMaxWindowParameter; })) {
    fail(ErrorCode::InvalidModel, "{} is [{}], but each entry must be from {} to {}", name,
         fmt::join(values, ","), least, kMaxWindowParameter);
  }
}

/// A list attribute whose entries are at least `least`, which is also their default.
Ints window_list(const Attributes& attributes, std::string_view name, std::size_t count, std::int64_t least) {
  Ints values = attributes.get_ints(name);
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) {
    fail(ErrorCode::InvalidModel, "{} has {} entries, but needs {}", name, values.size(), count);
  }
  check_range(name, values, least);
  return values;
}

/// The output positions of a transposed window before the pads are taken away.
Dim uncropped_size(const Window& window, std::size_t axis, Dim input_size) {
  const WindowAxis& sizes = window.axes[axis];
  return (input_size - 1) * sizes.stride + (sizes.extent() + window.transposition->output_padding[axis]);
}

Dim transposed_size(const Window& window, std::size_t axis, Dim input_size) {
  const WindowAxis& sizes = window.axes[axis];
  if (!window.transposition->output_shape.empty()) return window.transposition->output_shape[axis];
  if (window.padding != Padding::Explicit) return input_size * sizes.stride;
  const Dim size = uncropped_size(window, axis, input_size) - (sizes.pad_begin + sizes.pad_end);
  if (size.is_constant() && size.value() < 0) {
    fail(ErrorCode::InvalidModel, "with these strides and pads, an axis of {} would give one of {}",
         input_size, size);
  }
  return size;
}

}  // namespace

Dim Window::output_size(std::size_t axis, Dim input_size) const {
  if (transposition) return transposed_size(*this, axis, input_size);
  const WindowAxis& window = axes[axis];
  if (padding != Padding::Explicit) return ceil_div(input_size, Dim(window.stride));
  const Dim slack = input_size + (window.pad_begin + window.pad_end - window.extent());
  if (slack.is_constant() && slack.value() < -window.stride) {
    fail(ErrorCode::InvalidModel, "a window of {} does not fit in {} positions with {} of padding",
         window.extent(), input_size, window.pad_begin + window.pad_end);
  }
  if (!ceil_mode) return floor_div(slack, window.stride) + 1;
  // A window that would start in the end's padding is left out.
  return min(ceil_div(slack, Dim(window.stride)) + 1,
             ceil_div(input_size + window.pad_begin, Dim(window.stride)));
}

WindowAxis Window::resolved(std::size_t axis, std::int64_t input_size) const {
  WindowAxis window = axes[axis];
  if (padding == Padding::Explicit) return window;
  const Dim output = output_size(axis, input_size);
  const Dim excess = transposition ? uncropped_size(*this, axis, input_size) - output
                                   : (output - 1) * window.stride + window.extent() - input_size;
  // Pads are never negative, so an output that is longer than the windows reach grows at its end.
  const std::int64_t total = std::max<std::int64_t>(excess.value(), 0);
  window.pad_begin = padding == Padding::SameUpper ? total / 2 : total - total / 2;
  window.pad_end = total - window.pad_begin;
  return window;
}

Window window_params(const Attributes& attributes, std::span<const std::int64_t> kernel) {
  const std::size_t rank = kernel.size();
  check_range("the kernel's shape", kernel, 1);
  const Ints strides = window_list(attributes, "strides", rank, 1);
  const Ints dilations = window_list(attributes, "dilations", rank, 1);
  Ints pads = window_list(attributes, "pads", 2 * rank, 0);

  Window window;
  const std::string_view auto_pad = attributes.get_string("auto_pad", "");
  if (auto_pad.empty() || auto_pad == "NOTSET") {
    window.ceil_mode = attributes.get_flag("ceil_mode");
  } else if (auto_pad == "VALID") {
    pads.assign(2 * rank, 0);
  } else if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
    window.padding = auto_pad == "SAME_UPPER" ? Padding::SameUpper : Padding::SameLower;
  } else {
    fail(ErrorCode::InvalidModel, "auto_pad is {}, but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER",
         quote(auto_pad));
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    window.axes.push_back({kernel[axis], strides[axis], dilations[axis], pads[axis], pads[rank + axis]});
  }
  return window;
}

Window transposed_window_params(const Attributes& attributes, std::span<const std::int64_t> kernel) {
  Window window = window_params(attributes, kernel);
  const std::size_t rank = kernel.size();
  Ints shape = attributes.get_ints("output_shape");
  if (!shape.empty()) {
    // Some exporters list the batch and the channels too.
    const std::size_t leading = shape.size() == rank + 2 ? 2 : 0;
    shape = window_list(attributes, "output_shape", leading + rank, 0);
    shape.erase(shape.begin(), shape.end() - std::ssize(kernel));
    if (window.padding == Padding::Explicit) window.padding = Padding::SameLower;
  }
  window.transposition = {window_list(attributes, "output_padding", rank, 0), std::move(shape)};
  return window;
}

ImageDims ImageDims::of(const Dims& dims, bool channels_last) {
  if (dims.size() < 3) {
    fail(ErrorCode::InvalidModel, "the input needs a batch, channels and at least one spatial dimension");
  }
  if (channels_last) return {dims[0], dims.back(), Dims(dims.begin() + 1, dims.end() - 1)};
  return {dims[0], dims[1], Dims(dims.begin() + 2, dims.end())};
}

Dims ImageDims::dims(bool channels_last) const {
  Dims result = spatial;
  result.insert(channels_last ? result.end() : result.begin(), channels);
  result.insert(result.begin(), batch);
  return result;
}

}  // namespace ferrule::detail
