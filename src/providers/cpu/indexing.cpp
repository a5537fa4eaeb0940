#include "providers/cpu/indexing.hpp"

#include <algorithm>
#include <type_traits>

#include "ops/indexing.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

void run_trilu(const KernelContext& context) {
  const Tensor& input = context.input(0);
  const std::int64_t rows = input.shape()[input.shape().rank() - 2];
  const std::int64_t columns = input.shape().back();
  const bool upper = context.attributes().get_flag("upper", true);
  const std::int64_t k = context.has_input(1) ? *context.input(1).data<std::int64_t>() : 0;
  // The first column on the right side of the cut, in the first row.
  const std::int64_t first_cut = std::clamp(k, -rows, columns) + (upper ? 0 : 1);

  context.threads().for_ranges(
      input.element_count() / columns, columns, [&](std::int64_t begin, std::int64_t end) {
        dispatch_movable(input.dtype(), [&]<typename T>(const T& zero) {
          for (std::int64_t row = begin; row < end; ++row) {
            const T* x = elements_as<T>(input) + row * columns;
            T* y = elements_as<T>(context.output()) + row * columns;
            const std::int64_t cut = std::clamp<std::int64_t>(first_cut + row % rows, 0, columns);
            if (upper) {
              std::copy(x + cut, x + columns, std::fill_n(y, cut, zero));
            } else {
              std::fill(std::copy_n(x, cut, y), y + columns, zero);
            }
          }
        });
      });
}

/// `coordinates` has one row of `count` for each axis, and there is at least one axis and one hit.
template <typename T, typename Predicate>
void write_coordinates(const T* x, const Shape& shape, const Predicate& is_hit, std::int64_t* coordinates,
                       std::int64_t count) {
  const std::size_t last = shape.rank() - 1;
  const std::int64_t columns = shape[last];
  std::array<std::int64_t, kMaxRank> index{};
  for (std::int64_t found = 0; found < count; x += columns) {
    // Every column is written and only a hit is kept, since a branch on the data would be mispredicted.
    const std::int64_t first = found;
    std::int64_t* hit_columns = coordinates + last * count;
    for (std::int64_t column = 0; column < columns && found < count; ++column) {
      hit_columns[found] = column;
      found += is_hit(x[column]) ? 1 : 0;
    }
    for (std::size_t axis = 0; axis < last; ++axis) {
      std::fill_n(coordinates + axis * count + first, found - first, index[axis]);
    }
    for (std::size_t axis = last; axis-- > 0; index[axis] = 0) {
      if (++index[axis] < shape[axis]) break;
    }
  }
}

void run_non_zero(const KernelContext& context) {
  const Tensor& input = context.input(0);
  const auto rank = static_cast<std::int64_t>(input.shape().rank());
  const bool has_negative_zero = is_floating_point(input.dtype());
  dispatch_movable(input.dtype(), [&]<typename T>(const T& zero) {
    const auto is_hit = [&](const T& element) {
      if constexpr (std::is_integral_v<T>) {
        // Shifting drops a float's sign bit.
        return static_cast<T>(element << has_negative_zero) != 0;
      } else {
        return element != zero;
      }
    };
    const T* x = elements_as<T>(input);
    const std::int64_t count = std::count_if(x, x + input.element_count(), is_hit);
    Tensor& output = context.allocate_output(0, DataType::Int64, {rank, count});
    if (output.element_count() > 0)
      write_coordinates(x, input.shape(), is_hit, output.data<std::int64_t>(), count);
  });
}

void run_one_hot(const KernelContext& context) {
  const auto* indices = context.input(0).data<std::int64_t>();
  Tensor& output = context.output();
  const Shape& shape = output.shape();
  const std::size_t axis = one_hot_axis(context.node(), shape.rank());
  const std::int64_t depth = shape[axis];
  const std::int64_t inner = shape.element_count(axis + 1, shape.rank());
  // From opset 11 on, a negative index counts from the back.
  const std::int64_t lowest = context.node().opset < 11 ? 0 : -depth;

  const auto fill_blocks = [&](std::int64_t begin, std::int64_t end) {
    dispatch_movable(output.dtype(), [&]<typename T>(const T&) {
      const T* values = elements_as<T>(context.input(2));
      for (std::int64_t block = begin; block < end; ++block) {
        T* y = elements_as<T>(output) + block * depth * inner;
        std::fill_n(y, depth * inner, values[0]);
        for (std::int64_t i = 0; i < inner; ++i) {
          const std::int64_t index = indices[block * inner + i];
          if (index >= lowest && index < depth)
            y[(index < 0 ? index + depth : index) * inner + i] = values[1];
        }
      }
    });
  };
  context.threads().for_ranges(shape.element_count(0, axis), depth * inner, fill_blocks);
}

std::optional<std::string> check_one_hot(const Node& node) {
  if (node.input(0)->type.dtype == DataType::Int64 && node.input(1)->type.dtype == DataType::Int64)
    return std::nullopt;
  return "OneHot has a kernel only for int64 indices and depth";
}

void run_reverse_sequence(const KernelContext& context) {
  const Tensor& input = context.input(0);
  const Shape& shape = input.shape();
  const std::size_t time_axis = sequence_time_axis(context.node());
  const std::span<const std::int64_t> lengths = context.input(1).values<std::int64_t>();
  for (const std::int64_t length : lengths) {
    if (length >= 0 && length <= shape[time_axis]) continue;
    fail(ErrorCode::InvalidArgument, "a sequence has the length {}, but must have 0 to {}", length,
         shape[time_axis]);
  }
  const std::int64_t inner = shape.element_count(2, shape.rank());
  const std::int64_t time_stride = time_axis == 0 ? shape[1] * inner : inner;

  context.threads().for_ranges(shape[0], shape[1] * inner, [&](std::int64_t begin, std::int64_t end) {
    dispatch_movable(input.dtype(), [&]<typename T>(const T&) {
      for (std::array<std::int64_t, 2> at{begin, 0}; at[0] < end; ++at[0]) {
        for (at[1] = 0; at[1] < shape[1]; ++at[1]) {
          const std::int64_t time = at[time_axis];
          const std::int64_t length = lengths[at[1 - time_axis]];
          const std::int64_t place = (at[0] * shape[1] + at[1]) * inner;
          const std::int64_t shift = time < length ? (length - 1 - 2 * time) * time_stride : 0;
          std::copy_n(elements_as<T>(input) + place + shift, inner, elements_as<T>(context.output()) + place);
        }
      }
    });
  });
}

}  // namespace

void throw_index_out_of_range(std::int64_t index, std::int64_t size) {
  if (size == 0) fail(ErrorCode::InvalidArgument, "index {} is out of range for an axis of size 0", index);
  fail(ErrorCode::InvalidArgument, "index {} is out of range for an axis of size {}, which takes {} to {}",
       index, size, -size, size - 1);
}

IndexedAxes::IndexedAxes(const Shape& data, std::size_t first, std::size_t count)
    : sizes(std::span(data.begin() + first, count)) {
  std::copy_n(dense_strides(data).begin() + first, count, strides.begin());
}

void add_indexing_kernels(KernelRegistry& registry) {
  std::vector<DataType> comparable = data_types(kNumbers + kHalfFloats + kBool);
  comparable.insert(comparable.end(), {DataType::String, DataType::Complex64, DataType::Complex128});
  registry.add("NonZero", 9, dynamic_kernel(run_non_zero), input_types(std::move(comparable)));
  registry.add("Trilu", 14, plain_kernel(run_trilu), check_movable);
  registry.add("OneHot", 9, plain_kernel(run_one_hot), check_one_hot);
  registry.add("ReverseSequence", 10, plain_kernel(run_reverse_sequence), check_movable);
  add_gather_kernels(registry);
  add_gather_block_quantized_kernel(registry);
  add_scatter_kernels(registry);
}

}  // namespace ferrule::detail::cpu
