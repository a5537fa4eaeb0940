#include "doubles/cuda/plain.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace ferrule::detail::cuda {
namespace {

using std::int64_t;

void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

bool is_aligned(const void* address, int64_t bytes) {
  return reinterpret_cast<std::intptr_t>(address) % bytes == 0;
}

struct Elements {
  Element type;
  bool is_tf32 = false;

  int64_t width() const { return type == Element::Float32 ? 4 : 2; }
  float get(const void* base, int64_t offset) const {
    return load_any<float>(base, type, static_cast<Index>(offset));
  }
  /// As a tensor core reads it.
  float factor(const void* base, int64_t offset) const {
    const float value = get(base, offset);
    if (!is_tf32 || !std::isfinite(value)) return value;
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1FFFU);
  }
  void put(double value, void* base, int64_t offset) const {
    store_any(static_cast<float>(value), base, type, static_cast<Index>(offset));
  }

  void finish(double sum, const Epilogue& epilogue, const Operands& operands, int64_t offset,
              int64_t column) const {
    if (epilogue.has_residual) sum += get(operands.residual, offset);
    if (epilogue.has_bias) sum += get(operands.bias, column);
    put(epilogue.has_relu && sum < 0 ? 0 : sum, operands.result, offset);
  }
};

/// One matrix of a batch, with its `inner` axis contiguous.
std::vector<float> gathered(const Elements& elements, const void* base, int64_t offset, int64_t outer,
                            int64_t inner, int64_t pitch, bool is_inner_contiguous) {
  require(pitch >= (is_inner_contiguous ? inner : outer), "a matrix's pitch is less than its extent");
  std::vector<float> values;
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t i = 0; i < inner; ++i)
      values.push_back(elements.factor(base, offset + (is_inner_contiguous ? o * pitch + i : i * pitch + o)));
  }
  return values;
}

/// The input pixel that a tap of an output pixel reads, or -1 in the padding.
int64_t pixel_read(const Convolution& p, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int a = kSpatialAxes - 1; a >= 0; --a) {
    const Slide& axis = p.axes[a];
    const int64_t position =
        pixel % axis.output * axis.stride - axis.pad_begin + tap % axis.kernel * axis.dilation;
    if (position < 0 || position >= axis.input) return -1;
    source += position * std::exchange(stride, stride * axis.input);
    pixel /= axis.output;
    tap /= axis.kernel;
  }
  return source + pixel * stride;
}

}  // namespace

void compute_plainly(const Product& p, const Operands& operands) {
  require(std::min({p.batches, p.rows, p.columns, p.depth}) > 0, "a product has an empty axis");
  require(!p.result.is_transposed && p.result.pitch >= p.columns, "a product's result is not in rows");
  for (const void* address :
       {operands.x, operands.weights, operands.residual, static_cast<const void*>(operands.result)})
    require(is_aligned(address, p.alignment), "a matrix is less aligned than was promised");
  const Elements elements{p.type, p.allows_tf32};
  for (int64_t b = 0; b < p.batches; ++b) {
    const auto x =
        gathered(elements, operands.x, b * p.x.batch_stride, p.rows, p.depth, p.x.pitch, !p.x.is_transposed);
    const auto w = gathered(elements, operands.weights, b * p.weights.batch_stride, p.columns, p.depth,
                            p.weights.pitch, p.weights.is_transposed);
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t column = 0; column < p.columns; ++column) {
        const float* first = x.data() + row * p.depth;
        const double sum = std::inner_product(first, first + p.depth, w.data() + column * p.depth, 0.0);
        elements.finish(p.alpha * sum, p.epilogue, operands,
                        b * p.result.batch_stride + row * p.result.pitch + column, column);
      }
    }
  }
}

void compute_plainly(const Convolution& p, const Operands& operands) {
  int64_t pixels = p.batch;
  int64_t taps = 1;
  for (const Slide& axis : p.axes) {
    const int64_t room = axis.input + 2 * axis.pad_begin - (axis.kernel - 1) * axis.dilation - 1;
    require(axis.pad_begin == axis.pad_end && axis.output == room / axis.stride + 1,
            "a convolution's sizes do not agree");
    pixels *= axis.output;
    taps *= axis.kernel;
  }
  const Elements elements{p.type, p.allows_tf32};
  const int64_t depth = p.input_channels / p.groups;
  for (int64_t item = 0; item < pixels * p.output_channels; ++item) {
    const int64_t channel = item % p.output_channels;
    const int64_t first = channel / (p.output_channels / p.groups) * depth;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source = pixel_read(p, item / p.output_channels, tap);
      for (int64_t c = 0; c < depth && source >= 0; ++c) {
        sum += elements.factor(operands.x, source * p.input_channels + first + c) *
               elements.factor(operands.weights, (channel * taps + tap) * depth + c);
      }
    }
    elements.finish(sum, p.epilogue, operands, item, channel);
  }
}

void compute_plainly(const Attention& args) {
  require(args.keys > 0 && (args.depth == 32 || args.depth == 64 || args.depth == 128),
          "attention has no such kernel");
  const Elements elements{args.type, true};
  std::vector<double> weights(static_cast<std::size_t>(args.keys));
  for (Index item = 0; item < args.batches * args.queries; ++item) {
    Index offsets[Attention::Count];
    args.batch.find(item / args.queries, offsets);
    const Index query = item % args.queries;
    const auto row = [&](Attention::Operand operand, Index index) {
      const void* base = operand == Attention::Result ? args.result : args.operands[operand];
      auto* start = static_cast<const std::byte*>(base) +
                    (offsets[operand] + index * args.row_strides[operand]) * elements.width();
      require(operand == Attention::Mask || is_aligned(start, 16), "a row of attention is not aligned");
      return const_cast<std::byte*>(start);
    };
    for (Index key = 0; key < args.keys; ++key) {
      double sum = 0;
      for (Index d = 0; d < args.depth; ++d)
        sum += elements.factor(row(Attention::Q, query), d) * elements.factor(row(Attention::K, key), d);
      const bool has_mask = args.operands[Attention::Mask] != nullptr;
      weights[key] = sum * args.scale +
                     (has_mask ? elements.get(row(Attention::Mask, query), key * args.mask_key_stride) : 0);
    }
    const double top = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - top);
    const double total = std::reduce(weights.begin(), weights.end());
    for (Index d = 0; d < args.depth; ++d) {
      double sum = 0;
      for (Index key = 0; key < args.keys; ++key)
        sum += weights[key] * elements.factor(row(Attention::V, key), d);
      elements.put(args.zeroes_nan_rows && std::isnan(total) ? 0 : sum / total, row(Attention::Result, query),
                   d);
    }
  }
}

}  // namespace ferrule::detail::cuda
