// Pack and Unpack.
#include "ops/quantize_packing.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/cpu/quantize.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr TypeList<std::uint8_t, std::uint32_t> kWords;
/// Threads share a long row in spans of this many groups, which fill whole words of either size.
constexpr std::int64_t kSpanGroups = 1024;
/// A group moves in pieces of at most this many bits, so that a piece and a partial word fit in 64.
constexpr int kPieceBits = 32;

constexpr std::uint64_t low_bits(std::uint64_t value, int count) {
  return value & ((std::uint64_t{1} << count) - 1);
}

/// A part of a row, whose codes and words both lie `stride` apart.
struct Span {
  std::int64_t first_code;
  std::int64_t first_word;
  std::int64_t codes;
  std::int64_t stride;
};

template <typename Word>
class BitWriter {
 public:
  BitWriter(Word* words, const Span& span) : words_(words), next_(span.first_word), stride_(span.stride) {}

  void write(std::uint64_t number, int bits) {
    for (; bits > 0; bits -= kPieceBits, number >>= kPieceBits) {
      pending_ |= low_bits(number, kPieceBits) << pending_bits_;
      pending_bits_ += std::min(bits, kPieceBits);
      while (pending_bits_ >= kWordBits) write_word();
    }
  }

  void finish() {
    if (pending_bits_ > 0) write_word();
  }

 private:
  static constexpr int kWordBits = 8 * sizeof(Word);

  void write_word() {
    words_[next_] = static_cast<Word>(pending_);
    next_ += stride_;
    pending_ >>= kWordBits;
    pending_bits_ -= kWordBits;
  }

  Word* words_;
  std::int64_t next_;
  std::int64_t stride_;
  std::uint64_t pending_ = 0;
  int pending_bits_ = 0;
};

template <typename Word>
class BitReader {
 public:
  BitReader(const Word* words, const Span& span)
      : words_(words), next_(span.first_word), stride_(span.stride) {}

  std::uint64_t read(int bits) {
    std::uint64_t number = 0;
    for (int done = 0; done < bits; done += kPieceBits) {
      const int piece = std::min(bits - done, kPieceBits);
      for (; pending_bits_ < piece; pending_bits_ += kWordBits, next_ += stride_)
        pending_ |= std::uint64_t{words_[next_]} << pending_bits_;
      number |= low_bits(pending_, piece) << done;
      pending_ >>= piece;
      pending_bits_ -= piece;
    }
    return number;
  }

 private:
  static constexpr int kWordBits = 8 * sizeof(Word);

  const Word* words_;
  std::int64_t next_;
  std::int64_t stride_;
  std::uint64_t pending_ = 0;
  int pending_bits_ = 0;
};

template <typename Word>
void pack_span(const PackParams params, const Span span, const std::uint8_t* codes, Word* words) {
  const auto radix = static_cast<std::uint64_t>(params.radix);
  BitWriter<Word> writer(words, span);
  for (std::int64_t first = 0; first < span.codes; first += params.group_size) {
    std::uint64_t number = 0;
    for (std::int64_t i = std::min(first + params.group_size, span.codes) - 1; i >= first; --i) {
      const std::uint64_t code = codes[span.first_code + i * span.stride];
      if (code >= radix) fail(ErrorCode::InvalidArgument, "the code {} is not below {}", code, params.radix);
      number = number * radix + code;
    }
    writer.write(number, params.group_bits);
  }
  writer.finish();
}

template <typename Word>
void unpack_span(const PackParams params, const Span span, const Word* words, std::uint8_t* codes) {
  const auto radix = static_cast<std::uint64_t>(params.radix);
  BitReader<Word> reader(words, span);
  for (std::int64_t first = 0; first < span.codes; first += params.group_size) {
    std::uint64_t number = reader.read(params.group_bits);
    const std::int64_t last = first + params.group_size - 1;
    for (std::int64_t i = first; i < last; ++i, number /= radix) {
      if (i < span.codes)
        codes[span.first_code + i * span.stride] = static_cast<std::uint8_t>(number % radix);
    }
    if (number >= radix) {
      fail(ErrorCode::InvalidArgument, "a group holds more than {} digits of radix {} can", params.group_size,
           params.radix);
    }
    if (last < span.codes) codes[span.first_code + last * span.stride] = static_cast<std::uint8_t>(number);
  }
}

void for_each_span(const KernelContext& context, const Tensor& codes, const Tensor& words,
                   FunctionRef<void(const PackParams&, const Span&)> body) {
  const auto& params = context.plan<PackParams>();
  const std::int64_t row_codes = codes.shape()[params.axis];
  const std::int64_t row_words = words.shape()[params.axis];
  const std::int64_t stride = elements_after(codes.shape(), params.axis);
  const std::int64_t span_codes = kSpanGroups * params.group_size;
  const std::int64_t span_words = kSpanGroups * params.group_bits / (8 * byte_width(words.dtype()));
  const std::int64_t row_spans = ceil_div(row_codes, span_codes);
  const std::int64_t spans = codes.element_count() / row_codes * row_spans;
  context.threads().for_ranges(
      spans, 2 * std::min(row_codes, span_codes), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t index = begin; index < end; ++index) {
          const std::int64_t column = index % stride;
          const std::int64_t span = index / stride % row_spans;
          const std::int64_t outer = index / stride / row_spans;
          body(params, {.first_code = (outer * row_codes + span * span_codes) * stride + column,
                        .first_word = (outer * row_words + span * span_words) * stride + column,
                        .codes = std::min(span_codes, row_codes - span * span_codes),
                        .stride = stride});
        }
      });
}

void prepare_packing(KernelContext& context) {
  context.set_plan(pack_params(context.node(), context.input(0).shape().rank()));
}

void run_pack(const KernelContext& context) {
  const Tensor& codes = context.input(0);
  Tensor& words = context.output();
  dispatch(kWords, words.dtype(), [&]<typename Word>(Word) {
    for_each_span(context, codes, words, [&](const PackParams& params, const Span& span) {
      pack_span(params, span, codes.data<std::uint8_t>(), words.data<Word>());
    });
  });
}

void run_unpack(const KernelContext& context) {
  const Tensor& words = context.input(0);
  Tensor& codes = context.output();
  dispatch(kWords, words.dtype(), [&]<typename Word>(Word) {
    for_each_span(context, codes, words, [&](const PackParams& params, const Span& span) {
      unpack_span(params, span, words.data<Word>(), codes.data<std::uint8_t>());
    });
  });
}

}  // namespace

void add_packing_kernels(KernelRegistry& registry) {
  registry.add("Pack", 29, plain_kernel(run_pack, prepare_packing));
  registry.add("Unpack", 29, plain_kernel(run_unpack, prepare_packing));
}

}  // namespace ferrule::detail::cpu
