// The untyped half of an elementwise kernel: broadcasting, conversion and threads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/thread_pool.hpp"
#include "ferrule/tensor.hpp"
#include "providers/cpu/cast.hpp"
#include "providers/cpu/inner_loop.hpp"
#include "providers/cpu/strided_loop.hpp"

namespace ferrule::detail::cpu {

/// The type and shape of a dense array.
struct ArrayType {
  DataType dtype = DataType::Undefined;
  Shape shape;

  static ArrayType of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }
};

/// Applies an `InnerLoop` to arrays of any shapes that broadcast to the output's, and of any convertible
/// types.
///
/// The output is cut into tiles. An input that is not a dense array of the loop's type over a tile is
/// *staged*: converted and repeated into a buffer that stays in the L1 cache. So one dense loop serves every
/// way to broadcast, and a tile can span many short rows.
class BroadcastLoop {
 public:
  using Inputs = std::array<const void*, kMaxLoopInputs>;

  BroadcastLoop() = default;
  BroadcastLoop(const InnerLoop& inner, std::span<const ArrayType> inputs, const ArrayType& output);

  /// `output` may be an input of its own shape and element width.
  void run(const Threads& threads, const Inputs& inputs, void* output) const {
    run(threads, inputs, output, inner_.coefficients);
  }
  void run(const Threads& threads, const Inputs& inputs, void* output, Coefficients coefficients) const;

 private:
  /// How an input lies under a tile.
  enum class Pattern : std::uint8_t { Dense, OneElement, OneRow, OneColumn };

  struct Input {
    Pattern pattern = Pattern::Dense;
    bool is_staged = false;
    std::int64_t stored_width = 0;
    std::int64_t computed_width = 0;
    Converter convert = nullptr;
  };
  struct Stage;

  void plan_rows(const Shape& shape, const std::array<Strides, kMaxLoopInputs>& strides);
  void run_rows(const InnerLoop& inner, const Inputs& inputs, std::byte* output, std::int64_t begin,
                std::int64_t end) const;
  const void* staged(const Input& input, const std::byte* source, std::int64_t rows, Stage& stage) const;

  InnerLoop inner_;
  std::size_t input_count_ = 0;
  std::array<Input, kMaxLoopInputs> inputs_{};
  std::int64_t output_width_ = 0;
  /// Null if the loop writes the output's own type.
  Converter convert_output_ = nullptr;

  /// Visits rows of `row_length_` elements. A row is a whole run if runs are short, and otherwise one
  /// element.
  StridedLoop rows_;
  std::int64_t row_length_ = 1;
  std::int64_t rows_per_tile_ = 0;
};

}  // namespace ferrule::detail::cpu
