// Pad writes each output row once. A row spans the innermost padded axis and all the axes inside it.
#include <algorithm>
#include <array>
#include <bit>

#include "ops/movement.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/movement.hpp"

namespace ferrule::detail::cpu {
namespace {

/// An axis of the output: `border` added positions, then `kept` from the input, then added ones up to `size`.
struct PaddedAxis {
  std::int64_t size = 1;
  std::int64_t border = 0;
  std::int64_t kept = 1;
  /// In the input.
  std::int64_t stride = 1;

  bool is_kept(std::int64_t position) const { return position >= border && position < border + kept; }

  /// Which of the kept positions an added one repeats.
  std::int64_t source(std::int64_t position, PadMode mode) const {
    const std::int64_t index = position - border;
    if (mode == PadMode::Edge || kept == 1) return std::clamp<std::int64_t>(index, 0, kept - 1);
    const std::int64_t period = mode == PadMode::Wrap ? kept : 2 * (kept - 1);
    const std::int64_t phase = (index % period + period) % period;
    return phase < kept ? phase : period - phase;
  }
};

struct PadPlan {
  PadMode mode = PadMode::Constant;
  /// The axes outside a row, outermost first.
  std::array<PaddedAxis, kMaxRank> outer{};
  std::size_t outer_rank = 0;
  /// Its stride is also the length of the contiguous block at each position.
  PaddedAxis row{};
  /// Of the first kept element in the input.
  std::int64_t offset = 0;
  /// The constant of a node that does not take it as an input.
  Tensor value{};

  std::int64_t row_length() const { return row.size * row.stride; }
};

Tensor attribute_constant(DataType type, float value) {
  Tensor scalar = Tensor::zeros(type, {});
  if (std::bit_cast<std::uint32_t>(value) == 0) return scalar;
  dispatch(kFloats + kHalfFloats, type, [&]<typename T>(T) {
    if constexpr (HalfFloat<T>) {
      *elements_as<T>(scalar) = T::from(value);
    } else {
      *elements_as<T>(scalar) = value;
    }
  });
  return scalar;
}

void prepare_pad(KernelContext& context) {
  const Shape& input = context.input(0).shape();
  const Shape& output = context.output().shape();
  const PadParams params =
      pad_params(context.node(), input.rank(), optional_input(context, 1), optional_input(context, 3));
  const Strides strides = dense_strides(input);
  PadPlan plan{.mode = params.mode};
  if (!context.has_input(2)) plan.value = attribute_constant(context.input(0).dtype(), params.value);

  std::size_t rank = input.rank();
  while (rank > 1 && params.before[rank - 1] == 0 && params.after[rank - 1] == 0) --rank;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t removed = -std::clamp<std::int64_t>(params.before[axis], -input[axis], 0);
    PaddedAxis padded{.size = output[axis], .stride = strides[axis]};
    padded.border = std::clamp<std::int64_t>(params.before[axis], 0, padded.size);
    padded.kept = std::min(input[axis] - removed, padded.size - padded.border);
    plan.offset += removed * strides[axis];
    (axis + 1 == rank ? plan.row : plan.outer[plan.outer_rank++]) = padded;
  }
  plan.row.stride = output.element_count(rank, output.rank());
  context.set_plan(std::move(plan));
}

/// Walks the output's rows in order, and knows where each comes from.
class RowCursor {
 public:
  RowCursor(const PadPlan& plan, std::int64_t row) : plan_(plan) {
    for (std::size_t axis = plan.outer_rank; axis-- > 0; row /= plan.outer[axis].size) {
      index_[axis] = row % plan.outer[axis].size;
    }
  }

  /// The offset in the input; nothing if the whole row is the constant.
  std::optional<std::int64_t> source() const {
    std::int64_t offset = plan_.offset;
    for (std::size_t i = 0; i < plan_.outer_rank; ++i) {
      const PaddedAxis& axis = plan_.outer[i];
      if (axis.is_kept(index_[i])) {
        offset += (index_[i] - axis.border) * axis.stride;
      } else if (plan_.mode != PadMode::Constant) {
        offset += axis.source(index_[i], plan_.mode) * axis.stride;
      } else {
        return std::nullopt;
      }
    }
    return offset;
  }

  void advance() {
    for (std::size_t axis = plan_.outer_rank; axis-- > 0; index_[axis] = 0) {
      if (++index_[axis] < plan_.outer[axis].size) break;
    }
  }

 private:
  const PadPlan& plan_;
  std::array<std::int64_t, kMaxRank> index_{};
};

template <typename T>
void pad_row(const PaddedAxis row, PadMode mode, const T& value, const T* x, T* y) {
  const std::int64_t block = row.stride;
  const auto add = [&](std::int64_t begin, std::int64_t end) {
    if (mode == PadMode::Constant) return std::fill(y + begin * block, y + end * block, value);
    for (std::int64_t i = begin; i < end; ++i)
      std::copy_n(x + row.source(i, mode) * block, block, y + i * block);
  };
  add(0, row.border);
  std::copy_n(x, row.kept * block, y + row.border * block);
  add(row.border + row.kept, row.size);
}

template <typename T>
void pad_rows(const PadPlan& plan, const T& value, const T* x, T* y, std::int64_t begin, std::int64_t end) {
  const std::int64_t length = plan.row_length();
  RowCursor cursor(plan, begin);
  for (std::int64_t row = begin; row < end; ++row, cursor.advance()) {
    const std::optional<std::int64_t> source = cursor.source();
    if (source && plan.row.kept > 0) {
      pad_row(plan.row, plan.mode, value, x + *source, y + row * length);
    } else {
      std::fill_n(y + row * length, length, value);
    }
  }
}

void run_pad(const KernelContext& context) {
  const auto& plan = context.plan<PadPlan>();
  Tensor& output = context.output();
  dispatch_movable(output.dtype(), [&]<typename T>(T value) {
    if (plan.mode == PadMode::Constant)
      value = *elements_as<T>(context.has_input(2) ? context.input(2) : plan.value);
    const auto run_rows = [&](std::int64_t begin, std::int64_t end) {
      pad_rows(plan, value, elements_as<T>(context.input(0)), elements_as<T>(output), begin, end);
    };
    context.threads().for_ranges(output.element_count() / plan.row_length(), plan.row_length(), run_rows);
  });
}

}  // namespace

void add_pad_kernels(KernelRegistry& registry) {
  // Before opset 11 the constant is a float attribute.
  registry.add("Pad", 2, plain_kernel(run_pad, prepare_pad), input_types(data_types(kFloats + kHalfFloats)));
  registry.add("Pad", 11, plain_kernel(run_pad, prepare_pad), check_movable);
}

}  // namespace ferrule::detail::cpu
