#include "ops/signal.hpp"

#include "base/tensor_access.hpp"
#include "ops/arguments.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

/// An input that is one integer, of at least `least`.
Dim integer_input(const ShapeContext& context, std::string_view name, std::size_t index, std::int64_t least) {
  require_index_type(context, name, index);
  require_one_element(context, name, index);
  if (!context.input(index).dims) return Dim::unknown();
  const Dim value = context.contents(index)[0];
  context.require(!value.is_constant() || value.value() >= least, "'{}' must be at least {}, not {}", name,
                  least, value);
  return value;
}

void require_real_or_complex(const ShapeContext& context, Dim parts) {
  context.require(may_equal(parts, 1) || may_equal(parts, 2),
                  "the last dimension must be 1 for real numbers or 2 for complex ones, not {}", parts);
}

Dim onesided_bins(Dim length) { return floor_div(length, 2) + 1; }

void dft_rule(ShapeContext& context) {
  const DftParams params = dft_params(context.node());
  const bool gives_reals = params.onesided && params.inverse;
  const bool takes_reals = params.onesided && !params.inverse;
  Dims dims = context.dims(0);
  context.require(dims.size() >= 2, "the input needs an axis of samples and one of their parts");
  require_real_or_complex(context, dims.back());
  context.require(!params.onesided || may_equal(dims.back(), gives_reals ? 2 : 1),
                  "with 'onesided', the input must be {}", gives_reals ? "complex" : "real");
  dims.back() = gives_reals ? 1 : 2;

  // This much is known whatever the axis is.
  Dims open(dims.size(), Dim::unknown());
  open.back() = dims.back();
  context.set_dims(params.onesided || context.has_input(kDftLengthInput) ? open : dims);
  require_type(context, "axis", kDftAxisInput, DataType::Int64);
  require_one_element(context, "axis", kDftAxisInput);
  const Tensor* axis = context.has_input(kDftAxisInput) ? &context.value(kDftAxisInput) : nullptr;

  Dim& size = dims[dft_axis(context.node(), axis, dims.size())];
  if (context.has_input(kDftLengthInput)) {
    size = integer_input(context, "dft_length", kDftLengthInput, 1);
  } else {
    context.require(!params.onesided || !size.is(0), "with 'onesided', an empty axis needs 'dft_length'");
    if (gives_reals) size = (size - 1) * 2;
  }
  if (takes_reals) size = onesided_bins(size);
  context.set_dims(std::move(dims));
}

Dim frame_length(const ShapeContext& context, Dim signal_length) {
  std::optional<Dim> length;
  if (context.has_input(kFrameLengthInput))
    length = integer_input(context, "frame_length", kFrameLengthInput, 1);
  if (!context.has_input(kFrameWindowInput)) return length.value_or(signal_length);
  const Dims& window = context.dims(kFrameWindowInput);
  context.require(window.size() == 1, "'window' must be a vector, but has the shape {}", window);
  if (!length) return window[0];
  context.require(may_equal(*length, window[0]), "'frame_length' is {}, but the window has {} elements",
                  *length, window[0]);
  return merge(*length, window[0]);
}

void stft_rule(ShapeContext& context) {
  context.set_dims({Dim::unknown(), Dim::unknown(), Dim::unknown(), 2});
  require_type(context, "window", kFrameWindowInput, context.dtype(0));
  const Dims& signal = context.dims(0);
  // PyTorch exports a real signal without its last dimension.
  context.require(signal.size() == 2 || signal.size() == 3,
                  "the signal must be [batch, length, 1 or 2], not {}", signal);
  if (signal.size() == 3) require_real_or_complex(context, signal[2]);
  const Dim step = integer_input(context, "frame_step", kFrameStepInput, 1);
  const Dim length = frame_length(context, signal[1]);
  context.require(!length.is(0), "a frame cannot be empty");
  const Dim frames = floor_div(signal[1] - length, step) + 1;
  context.require(!frames.is_constant() || frames.value() >= 0,
                  "a frame of {} samples is longer than the signal, of {}", length, signal[1]);
  context.set_dims(
      {signal[0], frames, dft_params(context.node()).onesided ? onesided_bins(length) : length, 2});
}

void set_generated_type(ShapeContext& context, std::size_t rank) {
  const std::int64_t number = context.attributes().get_int("output_datatype", 1);
  const DataType type = data_type_from_onnx(number).value_or(DataType::Undefined);
  context.require(
      (is_floating_point(type) && bit_width(type) >= 16) || (is_integer(type) && bit_width(type) >= 8),
      "'output_datatype' is {}, and not a float of 16 bits or more or an integer of 8 or more", number);
  context.output() = {.dtype = type, .dims = Dims(rank, Dim::unknown())};
}

void window_rule(ShapeContext& context) {
  set_generated_type(context, 1);
  context.set_dims({integer_input(context, "size", 0, 0)});
}

void mel_weight_matrix_rule(ShapeContext& context) {
  set_generated_type(context, 2);
  context.require_same_dtype(3, 5);
  require_one_element(context, "lower_edge_hertz", 3);
  require_one_element(context, "upper_edge_hertz", 4);
  integer_input(context, "sample_rate", 2, 1);
  context.set_dims({onesided_bins(integer_input(context, "dft_length", 1, 0)),
                    integer_input(context, "num_mel_bins", 0, 0)});
}

}  // namespace

DftParams dft_params(const Node& node) {
  return {node.attributes.get_flag("inverse"), node.attributes.get_flag("onesided", node.is("STFT"))};
}

std::size_t dft_axis(const Node& node, const Tensor* input, std::size_t rank) {
  const std::int64_t given =
      input != nullptr ? to_int64s(*input)[0] : node.attributes.get_int("axis", node.opset < 20 ? 1 : -2);
  const std::size_t axis = ShapeContext::axis(given, rank);
  if (axis + 1 == rank)
    fail(ErrorCode::InvalidModel, "axis {} holds the real and imaginary parts, not samples", given);
  return axis;
}

CosineWindow cosine_window(const Node& node) {
  const Attributes& attributes = node.attributes;
  const bool is_periodic = attributes.get_flag("periodic", true);
  if (node.is("HannWindow")) return {{0.5, 0.5, 0}, is_periodic};
  if (node.is("BlackmanWindow")) return {{0.42, 0.5, 0.08}, is_periodic};
  if (node.opset < 29) return {{25.0 / 46, 21.0 / 46, 0}, is_periodic};
  return {{attributes.get_float("alpha", 0.54F), attributes.get_float("beta", 0.46F), 0}, is_periodic};
}

void add_signal_operators(OperatorTable& table) {
  table.add({.type = "DFT",
             .since = 17,
             .rule = dft_rule,
             .inputs = {1, 2},
             .attributes = "axis inverse onesided",
             .reads_values = inputs_at(kDftLengthInput)});
  table.add({.type = "DFT",
             .since = 20,
             .rule = dft_rule,
             .inputs = {1, 3},
             .attributes = "inverse onesided",
             .reads_values = inputs_at(kDftLengthInput, kDftAxisInput)});
  table.add({.type = "STFT",
             .since = 17,
             .rule = stft_rule,
             .inputs = {2, 4},
             .attributes = "onesided",
             .reads_values = inputs_at(kFrameStepInput, kFrameLengthInput)});
  table.add({.type = "MelWeightMatrix",
             .since = 17,
             .rule = mel_weight_matrix_rule,
             .inputs = {5},
             .attributes = "output_datatype",
             .reads_values = inputs_at(0, 1, 2)});

  const auto add_window = [&](std::string_view type, std::int64_t since, std::string_view attributes) {
    table.add({.type = type,
               .since = since,
               .rule = window_rule,
               .attributes = attributes,
               .reads_values = inputs_at(0)});
  };
  for (const std::string_view type : {"BlackmanWindow", "HammingWindow", "HannWindow"})
    add_window(type, 17, "output_datatype periodic");
  add_window("HammingWindow", 29, "alpha beta output_datatype periodic");
}

}  // namespace ferrule::detail
