// GatherBlockQuantized reads the packed table in place, and widens only the codes that it picks.
#include "ops/contrib/gather_block_quantized.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/cpu/cast_numbers.hpp"
#include "providers/cpu/indexing.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Two views of the table, with sizes in codes.
struct TablePlan {
  GatherBlockParams params;
  // For the indices it is [any, choices, slice].
  std::int64_t choices;
  std::int64_t slice;
  // For the scales it is [any, length, inner], and they are [any, blocks, inner].
  std::int64_t length;
  std::int64_t inner;
  std::int64_t blocks;
  /// `blocks` with the codes that fill up a row of packed zero points.
  std::int64_t zero_blocks;
};

void prepare_table(KernelContext& context) {
  const Tensor& data = context.input(0);
  Shape codes = data.shape();
  const std::size_t rank = codes.rank();
  const GatherBlockParams params = gather_block_params(context.node(), data.dtype(), rank);
  codes[rank - 1] *= params.codes_per_element;
  const std::int64_t blocks = context.input(2).shape()[params.quantize_axis];
  context.set_plan(
      TablePlan{.params = params,
                .choices = codes[params.gather_axis],
                .slice = codes.element_count(params.gather_axis + 1, rank),
                .length = codes[params.quantize_axis],
                .inner = codes.element_count(params.quantize_axis + 1, rank),
                .blocks = blocks,
                .zero_blocks = ceil_div(blocks, params.codes_per_element) * params.codes_per_element});
}

template <unsigned kBits>
class PackedTable {
 public:
  explicit PackedTable(const KernelContext& context)
      : plan_(context.plan<TablePlan>()),
        codes_(context.input(0).bytes()),
        zeros_(context.has_input(3) ? context.input(3).bytes() : nullptr),
        scales_(context.input(2)),
        load_scale_(converter(scales_.dtype(), DataType::Float32)),
        sign_bit_(context.input(0).dtype() == DataType::Int4 ? kMiddle : 0),
        absent_zero_(context.input(0).dtype() == DataType::UInt4 ? 0 : kMiddle) {}

  /// Writes the values of `count` consecutive codes.
  void widen(std::int64_t first, std::int64_t count, float* values) const {
    const std::int64_t block_size = plan_.params.block_size;
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t row = (first + done) / plan_.inner;
      const std::int64_t along = row % plan_.length;
      const auto place_among = [&](std::int64_t blocks) {
        return (row / plan_.length * blocks + along / block_size) * plan_.inner +
               (first + done) % plan_.inner;
      };
      float scale = 0;
      load_scale_(scales_.bytes() + place_among(plan_.blocks) * byte_width(scales_.dtype()), &scale, 1);
      const int zero = zeros_ != nullptr ? code(zeros_, place_among(plan_.zero_blocks)) : absent_zero_;
      const std::int64_t sharing =
          plan_.inner > 1 ? 1 : std::min(block_size - along % block_size, plan_.length - along);
      for (const std::int64_t end = done + std::min(sharing, count - done); done < end; ++done)
        values[done] = static_cast<float>(code(codes_, first + done) - zero) * scale;
    }
  }

 private:
  static constexpr int kMiddle = 1 << (kBits - 1);

  /// A signed code is given with its sign bit flipped. That adds `kMiddle` to values and zero points alike.
  int code(const std::byte* packed, std::int64_t index) const {
    const std::size_t bit = static_cast<std::size_t>(index) * kBits;
    return (std::to_integer<int>(packed[bit / 8] >> (bit % 8)) & (2 * kMiddle - 1)) ^ sign_bit_;
  }

  const TablePlan& plan_;
  const std::byte* codes_;
  const std::byte* zeros_;
  const Tensor& scales_;
  Converter load_scale_;
  int sign_bit_;
  int absent_zero_;
};

template <unsigned kBits>
void gather_codes(const KernelContext& context) {
  const auto& plan = context.plan<TablePlan>();
  const PackedTable<kBits> table(context);
  const Tensor& indices = context.input(1);
  const std::int64_t picks = indices.element_count();
  const auto index_at = [&](std::int64_t i) -> std::int64_t {
    return indices.dtype() == DataType::Int32 ? indices.data<std::int32_t>()[i]
                                              : indices.data<std::int64_t>()[i];
  };
  Tensor& output = context.output();
  const Converter store = converter(DataType::Float32, output.dtype());
  for_each_chunk(context.threads(), output.element_count(), [&](std::int64_t first, std::int64_t count) {
    Chunk<float> values;
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t slice = (first + done) / plan.slice;
      const std::int64_t within = (first + done) % plan.slice;
      const std::int64_t length = std::min(plan.slice - within, count - done);
      const std::int64_t source =
          slice / picks * plan.choices + checked_index(index_at(slice % picks), plan.choices);
      table.widen(source * plan.slice + within, length, values.data() + done);
      done += length;
    }
    store(values.data(), element_address(output, first), count);
  });
}

void run_gather_codes(const KernelContext& context) {
  switch (context.plan<TablePlan>().params.bits) {
    case 2: return gather_codes<2>(context);
    case 4: return gather_codes<4>(context);
    default: return gather_codes<8>(context);
  }
}

}  // namespace

void add_gather_block_quantized_kernel(KernelRegistry& registry) {
  registry.add("GatherBlockQuantized", kMicrosoftDomain, 1,
               {plain_kernel(run_gather_codes, prepare_table),
                input_types({DataType::Int4, DataType::UInt4, DataType::UInt8})});
}

}  // namespace ferrule::detail::cpu
