// GroupedMatMul. The selections are sorted by group, so that each matrix of weights is read once, and only if
// it is selected. The rows are read in place, through a table of pointers.
#include <algorithm>
#include <numeric>

#include "providers/cpu/gemm.hpp"
#include "providers/cpu/transformer.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

// A task is one group's product with about this many columns, in blocks of rows that stay in the cache.
constexpr int64_t kTaskColumns = 128;
constexpr int64_t kBlockRows = 16 * kTileRows;

/// The layout of one matrix of the weights.
StridedMatrix weight_layout(const Node& node, const Shape& weights) {
  if (node.attributes.get_flag("transB")) return {nullptr, weights[2], weights[1], 1, weights[2]};
  return {nullptr, weights[1], weights[2], weights[2], 1};
}

int64_t group_of(const KernelContext& context, int64_t selection) {
  const Tensor& indices = context.input(2);
  const int64_t group = indices.dtype() == DataType::Int32 ? indices.data<std::int32_t>()[selection]
                                                           : indices.data<int64_t>()[selection];
  const int64_t groups = context.input(1).shape()[0];
  if (group < 0 || group >= groups)
    fail(ErrorCode::InvalidArgument, "group {} is out of range for {} groups", group, groups);
  return group;
}

class GroupedMatMulKernel final : public Kernel {
 public:
  GroupedMatMulKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd), task_columns_(round_up(kTaskColumns, simd.panel_width)) {
    if (!setup.is_constant(1) || !setup.node().inputs[1]->type.has_rank(3)) return;
    const Shape& shape = setup.take_shape(1);
    StridedMatrix matrix = weight_layout(setup.node(), shape);
    const int64_t size = packed_size(simd, matrix.depth, matrix.columns);
    is_packed_ = true;
    packed_ = setup.pack<float>(checked_mul(shape[0], size), [&](float* packed) {
      const Tensor weights = setup.load(1);
      for (int64_t group = 0; group < shape[0] && size > 0; ++group) {
        matrix.data = weights.data<float>() + group * matrix.depth * matrix.columns;
        pack(simd, matrix, packed + group * size);
      }
    });
  }

  std::string name() const override { return is_packed_ ? "grouped_gemm.packed" : "grouped_gemm"; }

  void prepare(KernelContext& context) const override {
    const Shape& weights = context.input(1).shape();
    const int64_t selections = context.input(2).element_count();
    const StridedMatrix layout = weight_layout(context.node(), weights);
    const int64_t thread_size =
        checked_mul(checked_add(kBlockRows, is_packed_ ? 0 : layout.depth), task_columns_);
    const auto threads = static_cast<int64_t>(context.threads().count());
    context.set_plan(
        Plan{.layout = layout,
             .thread_size = thread_size,
             .starts = context.reserve_scratch<int64_t>(checked_add(weights[0], 1)),
             .selections = context.reserve_scratch<int64_t>(selections),
             .rows = context.reserve_scratch<const float*>(selections),
             .thread_memory = context.reserve_scratch<float>(checked_mul(thread_size, threads))});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    sort_by_group(context, plan);
    const int64_t blocks = ceil_div(plan.layout.columns, task_columns_);
    const int64_t tasks = checked_mul(context.input(1).shape()[0], blocks);
    context.threads().for_each(tasks, [&](int64_t task, std::size_t thread) {
      multiply_group(
          context, plan, task / blocks, task % blocks * task_columns_,
          context.scratch<float>(plan.thread_memory) + static_cast<int64_t>(thread) * plan.thread_size);
    });
  }

 private:
  struct Plan {
    StridedMatrix layout;
    /// A thread's floats: a block of results, and then the weights that it packs.
    int64_t thread_size;
    // Places in the scratch. A group's selections, and their rows, go from its start to that of the next.
    std::size_t starts;
    std::size_t selections;
    std::size_t rows;
    std::size_t thread_memory;
  };

  static void sort_by_group(const KernelContext& context, const Plan& plan) {
    const Tensor& indices = context.input(2);
    const int64_t groups = context.input(1).shape()[0];
    auto* starts = context.scratch<int64_t>(plan.starts);
    std::fill_n(starts, groups + 1, 0);
    for (int64_t selection = 0; selection < indices.element_count(); ++selection)
      ++starts[group_of(context, selection)];
    std::partial_sum(starts, starts + groups + 1, starts);
    for (int64_t selection = indices.element_count() - 1; selection >= 0; --selection) {
      const int64_t place = --starts[group_of(context, selection)];
      context.scratch<int64_t>(plan.selections)[place] = selection;
      context.scratch<const float*>(plan.rows)[place] =
          context.input(0).data<float>() + selection / indices.shape()[1] * plan.layout.depth;
    }
  }

  PackedMatrix weights_from(const KernelContext& context, StridedMatrix matrix, int64_t group, int64_t column,
                            float* room) const {
    const int64_t columns = std::min(task_columns_, matrix.columns - column);
    if (matrix.depth == 0) return {room, 0, columns};
    if (is_packed_) {
      return {
          packed_.get() + group * packed_size(simd_, matrix.depth, matrix.columns) + column * matrix.depth,
          matrix.depth, columns};
    }
    matrix.data = context.input(1).data<float>() + group * matrix.depth * matrix.columns +
                  column * matrix.column_stride;
    matrix.columns = columns;
    return pack(simd_, matrix, room);
  }

  void multiply_group(const KernelContext& context, const Plan& plan, int64_t group, int64_t column,
                      float* results) const {
    const int64_t* starts = context.scratch<int64_t>(plan.starts);
    const int64_t end = starts[group + 1];
    if (starts[group] == end) return;
    const int64_t width = plan.layout.columns;
    const PackedMatrix b =
        weights_from(context, plan.layout, group, column, results + kBlockRows * task_columns_);
    const Epilogue epilogue = shifted({.bias = context.optional_data<float>(3)}, 0, group * width + column);
    float* y = context.output().data<float>() + column;
    for (int64_t first = starts[group]; first < end; first += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, end - first);
      multiply(simd_, {.a = {.table = context.scratch<const float*>(plan.rows) + first},
                       .rows = rows,
                       .b = b,
                       .c = results,
                       .c_stride = task_columns_,
                       .epilogue = epilogue});
      const int64_t* selections = context.scratch<int64_t>(plan.selections) + first;
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(results + row * task_columns_, b.columns, y + selections[row] * width);
    }
  }

  const Microkernels& simd_;
  int64_t task_columns_;
  bool is_packed_ = false;
  std::shared_ptr<const float> packed_;
};

/// In float64, each selection is a product of a vector and a matrix.
void run_grouped_matmul_float64(const KernelContext& context) {
  const StridedMatrix layout = weight_layout(context.node(), context.input(1).shape());
  const int64_t depth = layout.depth;
  const int64_t columns = layout.columns;
  const auto* bias = context.optional_data<double>(3);
  const Tensor& indices = context.input(2);
  context.threads().for_ranges(indices.element_count(), depth * columns, [&](int64_t begin, int64_t end) {
    for (int64_t selection = begin; selection < end; ++selection) {
      const int64_t group = group_of(context, selection);
      const double* x = context.input(0).data<double>() + selection / indices.shape()[1] * depth;
      const double* weights = context.input(1).data<double>() + group * depth * columns;
      double* y = context.output().data<double>() + selection * columns;
      for (int64_t n = 0; n < columns; ++n) y[n] = bias != nullptr ? bias[group * columns + n] : 0;
      if (layout.depth_stride == 1) {
        for (int64_t n = 0; n < columns; ++n)
          y[n] = std::inner_product(x, x + depth, weights + n * depth, y[n]);
        continue;
      }
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t n = 0; n < columns; ++n) y[n] += x[k] * weights[k * columns + n];
      }
    }
  });
}

}  // namespace

void add_grouped_matmul_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto create = [&simd](KernelSetup& setup) -> std::unique_ptr<Kernel> {
    if (setup.dtype(0) == DataType::Float64) return plain_kernel(run_grouped_matmul_float64)(setup);
    return std::make_unique<GroupedMatMulKernel>(setup, simd);
  };
  registry.add("GroupedMatMul", 29, create, input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
