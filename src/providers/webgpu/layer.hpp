// What products, convolutions and pools share: results that are a batch of matrices, and an epilogue.
#pragma once

#include <optional>

#include "ops/epilogue.hpp"
#include "providers/webgpu/access.hpp"

namespace ferrule::detail::webgpu {

/// The positions of the tensors in an `Axis`.
enum Role : std::uint8_t { kX, kWeights, kResult, kBias, kResidual, kRoles };

/// result = epilogue(alpha * sums, bias, beta * residual). A tensor without a place is left out.
struct Layer {
  /// `sizes` are those of the sums: `batch_rank` axes of the batch, those of the rows, and the columns. Each
  /// tensor has a stride for each of them, or none for zeros.
  Layer(const Shape& sizes, std::size_t batch_rank, std::array<Strided, kRoles> tensors);

  Axes batch;
  Axes rows;
  Axis columns;
  std::array<Place, kRoles> places;
  float alpha = 1;
  float beta = 1;
  EpilogueParams epilogue{};

  /// The access to a tensor, for loads or stores along the columns.
  Access across(Role role, const Axes& further = {}) const;

  /// Defines `p.row_count`, `p.columns`, the walks `batch_at` and `row_at`, and
  /// `fn finish(sums: vec4f, batch: array<i32, 5>, row: i32, column: i32)`, which ignores what is outside.
  void define(Shader& shader) const;
};

/// Calls `write(result, residual, epilogue)` for a node with the inputs and attributes of `ops/epilogue.hpp`,
/// with strides for the axes of `sums`. If the residual broadcasts the sums to a larger result, `write` gets
/// scratch and less of the epilogue, and one more launch does the rest.
void with_epilogue(Plan& plan, const Shape& sums,
                   FunctionRef<void(const Strided&, const Strided&, const EpilogueParams&)> write);

}  // namespace ferrule::detail::webgpu
