// MatMul, Gemm and Linear in float32. The weights of Linear may be float16.
#include "ops/matmul.hpp"

#include <cstring>

#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/gemm.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/matmul.hpp"
#include "providers/cpu/simd/tiles.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(KernelSetup& setup, const Microkernels& simd, Precision precision)
      : simd_(simd),
        params_(gemm_params(setup.node())),
        is_gemm_(setup.node().is("Gemm")),
        suffix_(epilogue_suffix(setup.node())) {
    if (!setup.is_constant(1)) return;
    const Shape& shape = setup.take_shape(1);
    StridedMatrix matrix = right_operand(shape);
    const int64_t count = batch_of(shape).element_count();
    if (precision == Precision::BFloat16) {
      operands_ = simd.tiles != nullptr && matrix.depth >= 2 * kTileSide ? Operands::TilePairs
                  : simd.prefers_pairs                                   ? Operands::Pairs
                                                                         : Operands::RightPairs;
    }
    if (setup.dtype(1) == DataType::Float16) operands_ = Operands::RightHalves;
    packed_ =
        setup.pack<float>(checked_mul(count, stored_size(matrix.depth, matrix.columns)), [&](float* packed) {
          if (shape.element_count() == 0) return;
          const std::shared_ptr<const void> b = setup.bytes(1);
          matrix.data = static_cast<const float*>(b.get());
          operands_ == Operands::RightHalves ? pack_halves(matrix, packed, setup.threads())
                                             : pack_all(matrix, count, packed, setup.threads());
        });
  }

  std::string name() const override {
    if (operands_ == Operands::RightHalves) return "gemm.f16" + suffix_;
    return (operands_ != Operands::Floats ? "gemm.bf16" : packed_ ? "gemm.packed" : "gemm") + suffix_;
  }

  void prepare(KernelContext& context) const override {
    const Shape& a = context.input(0).shape();
    const Shape& b = context.input(1).shape();
    const Dims product = is_gemm_ || b.rank() != 2
                             ? to_dims(context.output().shape())
                             : matmul_dims(to_dims(a), params_.transpose_b ? Dims{b[1], b[0]} : to_dims(b));
    const Shape product_shape = to_constants(product).value();
    Plan plan{.b = right_operand(b),
              .b_count = batch_of(b).element_count(),
              .output = FusedOutput(context, product_shape)};
    // With one matrix on the right, all the rows on the left form one product.
    plan.rows = plan.b_count == 1 ? product_shape.element_count() / plan.b.columns
                : a.rank() == 1   ? 1
                                  : a[a.rank() - 2];
    if (plan.b_count > 1) plan.batch = matrix_pairs(a, b);
    plan.tiling = {simd_,
                   plan.batch.count(),
                   plan.rows,
                   plan.b.depth,
                   plan.b.columns,
                   context.threads(),
                   operands_ == Operands::TilePairs
                       ? GemmTiling::RowBlocks::for_tiles(pair_depth(plan.b.depth))
                       : GemmTiling::RowBlocks::for_vectors(plan.b.depth)};
    if (!packed_)
      plan.packed_b = context.reserve_scratch<float>(
          checked_mul(plan.b_count, packed_size(simd_, plan.b.depth, plan.b.columns)));
    if (params_.transpose_a) plan.transposed_a = context.reserve_scratch<float>(a.element_count());
    if (rounds_left() && plan.b.depth > 0)
      plan.converted = context.reserve_scratch<float>(
          checked_mul(a.element_count() / plan.b.depth + kTileSide, left_stride(plan.b.depth)));
    if (is_widened(operands_))
      plan.converted = context.reserve_scratch<float>(widening_size(simd_) *
                                                      static_cast<int64_t>(context.threads().count()));
    if (is_gemm_ && context.has_input(2) && !is_bias(context.input(2).shape(), plan.b.columns)) {
      plan.expanded_c = context.reserve_scratch<float>(product_shape.element_count());
    }
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const int64_t depth = rounds_left() ? pair_depth(plan.b.depth) : plan.b.depth;
    const int64_t stride = left_stride(plan.b.depth);
    const int64_t columns = plan.b.columns;
    const float* a = left_operand(context, plan);
    if (rounds_left() && depth > 0) a = round_to_pairs(context, plan, a);
    const float* b = packed_ ? packed_.get() : context.scratch<float>(plan.packed_b);
    if (!packed_ && depth > 0) {
      StridedMatrix first = plan.b;
      first.data = context.input(1).data<float>();
      pack_all(first, plan.b_count, context.scratch<float>(plan.packed_b), context.threads());
    }
    const Epilogue epilogue = make_epilogue(context, plan);
    float* c = plan.output.target(context);

    context.threads().for_each(plan.tiling.task_count(), [&](int64_t index, std::size_t thread) {
      float* widened = is_widened(operands_) ? context.scratch<float>(plan.converted) +
                                                   static_cast<int64_t>(thread) * widening_size(simd_)
                                             : nullptr;
      const GemmTiling::Task task = plan.tiling.task(index);
      const StridedLoop::Offsets operands = plan.batch.offsets_at(task.item);
      const int64_t offset = (task.item * plan.rows + task.first_row) * columns;
      multiply_panels(
          simd_,
          {.a = {.data = a + (operands[0] * plan.rows + task.first_row) * stride, .stride = stride},
           .rows = task.rows,
           .b = {b + operands[1] * stored_size(plan.b.depth, columns), depth, columns},
           .c = c + offset,
           .c_stride = columns,
           .epilogue = shifted(epilogue, offset, 0),
           .operands = operands_,
           .widened = widened},
          task.first_panel, task.last_panel);
    });
    plan.output.finish(context, simd_);
  }

 private:
  struct Plan {
    StridedMatrix b;
    int64_t b_count;
    FusedOutput output;
    int64_t rows = 0;
    /// For each product, the index of its left and right matrix.
    StridedLoop batch{};
    GemmTiling tiling{};
    // Places in the scratch.
    std::size_t packed_b = 0;
    std::size_t transposed_a = 0;
    /// The left operand in pairs, or for each thread a widened block of the right one.
    std::size_t converted = 0;
    std::optional<std::size_t> expanded_c{};
  };

  /// The layout of each matrix in B; a vector is one column.
  StridedMatrix right_operand(const Shape& b) const {
    if (b.rank() < 2) return {nullptr, b.element_count(), 1, 1, 1};
    const int64_t height = b[b.rank() - 2];
    const int64_t width = b.back();
    return params_.transpose_b ? StridedMatrix{nullptr, width, height, 1, width}
                               : StridedMatrix{nullptr, height, width, width, 1};
  }

  /// Packs `count` matrices, of which `layout` is the first.
  void pack_all(const StridedMatrix& layout, int64_t count, float* packed, const Threads& threads) const {
    const int64_t panels = ceil_div(layout.columns, simd_.panel_width);
    const int64_t panel_size = layout.depth * simd_.panel_width;
    const bool is_paired = operands_ != Operands::Floats;
    threads.for_ranges(count * panels, panel_size, [&](int64_t begin, int64_t end) {
      std::vector<float> unrounded(is_paired ? static_cast<std::size_t>(panel_size) : 0);
      for (int64_t index = begin; index < end; ++index) {
        const int64_t column = index % panels * simd_.panel_width;
        StridedMatrix part = layout;
        part.data += index / panels * layout.depth * layout.columns + column * layout.column_stride;
        part.columns = std::min(simd_.panel_width, layout.columns - column);
        float* stored = packed + index * stored_size(layout.depth, 1);
        float* panel = is_paired ? unrounded.data() : stored;
        pack(simd_, part, panel);
        scale(params_.alpha, panel, panel_size);
        if (!is_paired) continue;
        pair_rows(simd_, panel, layout.depth, stored);
        std::fill(stored + ceil_div(layout.depth, 2) * simd_.panel_width,
                  stored + stored_size(layout.depth, 1), 0.0F);
      }
    });
  }

  /// The elements of `matrix` are float16.
  void pack_halves(const StridedMatrix& matrix, float* packed, const Threads& threads) const {
    const int64_t width = simd_.panel_width;
    const auto* halves = reinterpret_cast<const std::byte*>(matrix.data);
    threads.for_ranges(
        ceil_div(matrix.columns, width), matrix.depth * width, [&](int64_t begin, int64_t end) {
          auto* row = reinterpret_cast<std::uint16_t*>(packed) + begin * matrix.depth * width;
          for (int64_t first = begin * width; first < end * width; first += width) {
            const int64_t columns = std::min(width, matrix.columns - first);
            for (int64_t k = 0; k < matrix.depth; ++k, row += width) {
              const std::byte* from = halves + 2 * (k * matrix.depth_stride + first * matrix.column_stride);
              for (int64_t n = 0; n < columns; ++n)
                std::memcpy(row + n, from + 2 * n * matrix.column_stride, 2);
              std::fill(row + columns, row + width, 0);
            }
          }
        });
  }

  int64_t stored_size(int64_t depth, int64_t columns) const {
    if (operands_ == Operands::RightHalves) return packed_size(simd_, depth, columns) / 2;
    return packed_size(simd_, operands_ == Operands::Floats ? depth : pair_depth(depth), columns);
  }

  bool rounds_left() const { return operands_ == Operands::Pairs || operands_ == Operands::TilePairs; }

  int64_t pair_depth(int64_t depth) const {
    return round_up(ceil_div(depth, 2), operands_ == Operands::TilePairs ? kTileSide : 1);
  }

  int64_t left_stride(int64_t depth) const {
    if (operands_ == Operands::TilePairs) return tile_stride(pair_depth(depth));
    return rounds_left() ? pair_depth(depth) : depth;
  }

  const float* round_to_pairs(const KernelContext& context, const Plan& plan, const float* a) const {
    const int64_t depth = plan.b.depth;
    auto* pairs = context.scratch<float>(plan.converted);
    const int64_t stride = left_stride(depth);
    context.threads().for_ranges(
        context.input(0).element_count() / depth, depth, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            simd_.round_to_pairs(a + row * depth, depth, pairs + row * stride);
            std::fill(pairs + row * stride + ceil_div(depth, 2), pairs + (row + 1) * stride, 0.0F);
          }
        });
    return pairs;
  }

  const float* left_operand(const KernelContext& context, const Plan& plan) const {
    const auto* a = context.input(0).data<float>();
    const Shape& shape = context.input(0).shape();
    if (!params_.transpose_a || shape.rank() == 1) return a;
    auto* transposed = context.scratch<float>(plan.transposed_a);
    const int64_t rows = shape.back();
    const int64_t depth = plan.b.depth;
    const int64_t size = rows * depth;
    context.threads().for_ranges(plan.rows / rows, size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        simd_.transpose(a + i * size, rows, transposed + i * size, depth, depth, rows);
    });
    return transposed;
  }

  bool is_bias(const Shape& c, int64_t columns) const {
    return params_.beta == 1 && c.rank() > 0 && c.back() == columns && c.element_count() == columns;
  }

  Epilogue make_epilogue(const KernelContext& context, const Plan& plan) const {
    Epilogue epilogue = plan.output.epilogue(context);
    if (!plan.expanded_c) {
      epilogue.bias = context.optional_data<float>(kBiasInput);
    } else if (params_.beta != 0) {
      auto* c = context.scratch<float>(*plan.expanded_c);
      expand(context.input(2).data<float>(), context.input(2).shape(), context.output().shape(), c);
      scale(params_.beta, c, context.output().element_count());
      epilogue.residual = c;
    }
    return epilogue;
  }

  void scale(float factor, float* values, int64_t count) const {
    if (factor != 1) simd_.binary(BinaryOp::Mul, values, 1, &factor, 0, values, count);
  }

  const Microkernels& simd_;
  GemmParams params_;
  bool is_gemm_;
  std::string suffix_;
  std::shared_ptr<const float> packed_;
  Operands operands_ = Operands::Floats;
};

}  // namespace

Shape batch_of(const Shape& shape) {
  return std::span(shape).first(std::max<std::size_t>(shape.rank(), 2) - 2);
}

StridedLoop matrix_pairs(const Shape& a, const Shape& b) {
  const Shape batch = to_constants(broadcast_dims(to_dims(batch_of(a)), to_dims(batch_of(b)))).value();
  return {batch, {broadcast_strides(batch_of(a), batch), broadcast_strides(batch_of(b), batch)}};
}

void add_matmul_kernels(KernelRegistry& registry, const Microkernels& simd, Precision precision) {
  const auto create = [&simd, precision](KernelSetup& setup) -> std::unique_ptr<Kernel> {
    if (setup.dtype(0) != DataType::Float32) return make_plain_matmul(setup);
    return std::make_unique<MatMulKernel>(setup, simd, precision);
  };
  registry.add("MatMul", 1, create, input_types(data_types(kWideNumbers)));
  registry.add("Gemm", 1, create, input_types(data_types(kWideNumbers)));
  registry.add("Linear", kFerruleDomain, 1, {create, input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
