// MatMulNBits and LinearNBits in float32. Narrower floats are widened around them.
#include "providers/cpu/matmul_nbits.hpp"

#include "ops/contrib/matmul_nbits.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/gemm.hpp"
#include "providers/cpu/nbits_matrix.hpp"

namespace ferrule::detail::cpu {
namespace {

using Format = BlockValues::Format;

enum class Method : std::uint8_t { Bytes, Floats, Dequantized };

/// In the other cases ONNX Runtime stays in float32 at any accuracy level, and we would be less accurate.
bool should_round(const Node& node, const MatMulNBitsParams& params) {
  const Edge* zero_points = node.input(params.zero_points);
  return params.allows_bytes && (zero_points == nullptr || zero_points->type.dtype == DataType::UInt8) &&
         (params.bits > 2 || (params.block_size >= 32 && params.block_size <= 128));
}

class MatMulNBitsKernel final : public Kernel {
 public:
  MatMulNBitsKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd),
        params_(matmul_nbits_params(setup.node())),
        layout_{params_.depth, params_.columns, params_.bits, params_.block_size},
        uses_bytes_(should_round(setup.node(), params_) && simd.nbits->multiply_bytes != nullptr),
        suffix_(params_.has_epilogue                          ? epilogue_suffix(setup.node())
                : setup.node().input(params_.bias) != nullptr ? "+bias"
                                                              : "") {
    const auto size_of = [&](std::size_t input) {
      return setup.is_constant(input) ? setup.node().inputs[input]->weight->shape.element_count() : 0;
    };
    parts_[kWords].input = 1;
    parts_[kScales].input = params_.scales;
    parts_[kZeroPoints].input = params_.zero_points;
    for (Part& part : parts_) {
      if (setup.node().input(part.input) == nullptr) continue;
      part.format = setup.dtype(part.input) == DataType::UInt8 ? Format::Byte : Format::Float;
      // The rule may not have seen the sizes yet, but will refuse a wrong one before a run.
      if (size_of(part.input) == source_size(part)) pack_constant(setup, part);
    }
  }

  std::string name() const override {
    return fmt::format("gemm.q{}.{}{}", params_.bits, uses_bytes_ ? "int8" : "f32", suffix_);
  }

  void prepare(KernelContext& context) const override {
    Shape product = context.input(0).shape();
    product[product.rank() - 1] = params_.columns;
    Plan plan{.b = layout_, .rows = product.element_count() / params_.columns};
    if (params_.has_epilogue) plan.output = FusedOutput(context, product);
    if (context.input(1).element_count() == 0) plan.b.depth = 0;
    plan.method = method_for(plan.b, plan.rows);
    // A strip is handed out like a panel, unless several make one.
    if (plan.method == Method::Dequantized) plan.panel_strips = simd_.panel_width / simd_.nbits->strip_width;
    const int64_t panels = ceil_div(strip_count(simd_, plan.b), plan.panel_strips);
    plan.tiling = {simd_, 1, plan.rows, plan.b.depth, panels * simd_.panel_width, context.threads()};

    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (plan.b.depth > 0 && !parts_[i].packed && context.has_input(parts_[i].input))
        plan.parts[i] = context.reserve_scratch<std::byte>(packed_bytes(parts_[i]));
    }
    if (plan.method == Method::Bytes) {
      const ByteRows rounded = ByteRows::for_matrix(plan.b);
      plan.bytes = context.reserve_scratch<std::int8_t>(plan.rows * rounded.group_count * rounded.group_size);
      plan.groups = context.reserve_scratch<ByteGroup>(plan.rows * rounded.group_count);
    } else if (plan.method == Method::Dequantized) {
      plan.panels = context.reserve_scratch<float>(dequantizing_size(simd_) *
                                                   static_cast<int64_t>(context.threads().count()));
    }
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const NBitsMatrix b = right_operand(context, plan);
    const auto* a = context.input(0).data<float>();
    const ByteRows rounded = plan.method == Method::Bytes ? round_rows(context, plan) : ByteRows{};
    Epilogue epilogue = params_.has_epilogue ? plan.output.epilogue(context) : Epilogue{};
    epilogue.bias = context.optional_data<float>(params_.bias);
    float* c = plan.output.target(context);

    context.threads().for_each(plan.tiling.task_count(), [&](int64_t index, std::size_t thread) {
      const GemmTiling::Task task = plan.tiling.task(index);
      const int64_t offset = task.first_row * b.columns;
      const NBitsProduct product{
          .a = a + task.first_row * b.depth,
          .rounded_a = rounded.from_row(task.first_row),
          .rows = task.rows,
          .b = b,
          .first_strip = task.first_panel * plan.panel_strips,
          .last_strip = std::min(task.last_panel * plan.panel_strips, strip_count(simd_, b)),
          .c = c + offset,
          .epilogue = shifted(epilogue, offset, 0)};
      if (plan.method == Method::Bytes) return simd_.nbits->multiply_bytes(product);
      if (plan.method == Method::Floats) return simd_.nbits->multiply_floats(product);
      float* panel =
          context.scratch<float>(plan.panels) + static_cast<int64_t>(thread) * dequantizing_size(simd_);
      multiply_dequantized(simd_, product, panel);
    });
    plan.output.finish(context, simd_);
  }

 private:
  /// One of the three inputs that make the matrix. Those that are not constants are packed in each run.
  struct Part {
    std::size_t input = 0;
    /// Of scales and zero points.
    Format format = Format::Float;
    std::shared_ptr<const std::byte> packed;
  };
  enum PartIndex : std::uint8_t { kWords, kScales, kZeroPoints, kPartCount };

  struct Plan {
    /// Without its data, and with no depth if B is empty.
    NBitsMatrix b;
    int64_t rows;
    Method method = Method::Bytes;
    int64_t panel_strips = 1;
    GemmTiling tiling{};
    FusedOutput output{};
    // Places in the scratch.
    std::array<std::optional<std::size_t>, kPartCount> parts{};
    std::size_t bytes = 0;
    std::size_t groups = 0;
    std::size_t panels = 0;
  };

  Method method_for(const NBitsMatrix& b, int64_t rows) const {
    if (uses_bytes_ && b.depth > 0) return Method::Bytes;
    return rows <= kMaxDirectRows && b.depth % b.word_depth() == 0 ? Method::Floats : Method::Dequantized;
  }

  bool holds_words(const Part& part) const { return &part == &parts_[kWords]; }

  /// The elements of the input.
  int64_t source_size(const Part& part) const {
    return checked_mul(layout_.columns, holds_words(part)             ? layout_.column_words() * 4
                                        : part.format == Format::Byte ? layout_.packed_zero_point_bytes()
                                                                      : layout_.blocks());
  }

  int64_t packed_bytes(const Part& part) const {
    return size_in_strips(
        simd_, layout_,
        holds_words(part) ? layout_.column_words() * 4 : layout_.blocks() * format_size(part.format));
  }

  void pack_part(const Part& part, const void* source, std::byte* packed, const Threads& threads) const {
    const int64_t strips = strip_count(simd_, layout_);
    threads.for_ranges(strips, packed_bytes(part) / 4 / strips, [&](int64_t begin, int64_t end) {
      for (int64_t strip = begin; strip < end; ++strip) {
        if (holds_words(part)) {
          pack_words(simd_, layout_, source, strip, packed);
        } else {
          pack_block_values(simd_, layout_, source, strip, part.format, packed);
        }
      }
    });
  }

  void pack_constant(KernelSetup& setup, Part& part) const {
    const int64_t count = setup.take_shape(part.input).element_count();
    // With one row, a product's time is that of reading these bytes.
    if (part.format == Format::Float &&
        setup.find_out([&] { return fit_in_halves(setup.load(part.input).data<float>(), count); }))
      part.format = Format::Half;
    part.packed = setup.pack<std::byte>(packed_bytes(part), [&](std::byte* packed) {
      pack_part(part, setup.load(part.input).bytes(), packed, setup.threads());
    });
  }

  NBitsMatrix right_operand(const KernelContext& context, const Plan& plan) const {
    const auto packed = [&](PartIndex index) -> BlockValues {
      const Part& part = parts_[index];
      if (!plan.parts[index]) return {part.packed.get(), part.format};
      auto* scratch = context.scratch<std::byte>(*plan.parts[index]);
      pack_part(part, context.input(part.input).bytes(), scratch, context.threads());
      return {scratch, part.format};
    };
    NBitsMatrix b = plan.b;
    b.words = packed(kWords).data;
    b.scales = packed(kScales);
    b.zero_points = packed(kZeroPoints);
    return b;
  }

  ByteRows round_rows(const KernelContext& context, const Plan& plan) const {
    const auto* a = context.input(0).data<float>();
    ByteRows rounded = ByteRows::for_matrix(plan.b);
    rounded.bytes = context.scratch<std::int8_t>(plan.bytes);
    rounded.groups = context.scratch<ByteGroup>(plan.groups);
    context.threads().for_ranges(
        ceil_div(plan.rows, kTileRows), kTileRows * plan.b.depth, [&](int64_t begin, int64_t end) {
          const int64_t first = begin * kTileRows;
          simd_.nbits->round_rows(a + first * plan.b.depth, std::min(end * kTileRows, plan.rows) - first,
                                  plan.b, rounded.from_row(first));
        });
    return rounded;
  }

  const Microkernels& simd_;
  MatMulNBitsParams params_;
  NBitsMatrix layout_;
  bool uses_bytes_;
  std::string suffix_;
  std::array<Part, kPartCount> parts_;
};

std::optional<std::string> check_matmul_nbits(const Node& node) {
  const int64_t bits = matmul_nbits_params(node).bits;
  if (bits != 2 && bits != 4 && bits != 8)
    return fmt::format("MatMulNBits is implemented for 2, 4 and 8 bits, not for {}", bits);
  if (node.input(kGroupIndexInput) != nullptr)
    return "MatMulNBits is not implemented with the deprecated input 'g_idx'; quantize without reordering";
  if (node.attributes.get_flag("weight_prepacked"))
    return "MatMulNBits is not implemented with 'weight_prepacked', whose layouts are for CUDA";
  return input_types({DataType::Float32})(node);
}

}  // namespace

void add_matmul_nbits_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto create = [&simd](KernelSetup& setup) {
    return std::make_unique<MatMulNBitsKernel>(setup, simd);
  };
  registry.add("MatMulNBits", kMicrosoftDomain, 1, {create, check_matmul_nbits});
  registry.add("LinearNBits", kFerruleDomain, 1, {create, input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
