#include "providers/webgpu/layer.hpp"

#include "providers/webgpu/functions.hpp"
#include "runtime/gpu/operands.hpp"

namespace ferrule::detail::webgpu {
namespace {

constexpr std::string_view kFinish = R"(
fn finish(sums: vec4f, batch: array<i32, 5>, row: i32, column: i32) {
  if (row >= p.row_count || column >= p.columns) { return; }
  let line = row_at(row);
  let count = p.columns - column;
  var x = p.alpha * sums;
  $statements
  store_result($result, count, x);
})";

}  // namespace

Layer::Layer(const Shape& sizes, std::size_t batch_rank, std::array<Strided, kRoles> tensors) {
  std::array<Ints, kRoles> strides;
  for (std::size_t k = 0; k < kRoles; ++k) {
    places[k] = tensors[k].place;
    strides[k] = std::move(tensors[k].strides);
    strides[k].resize(sizes.rank());
    columns.strides[k] = strides[k].back();
  }
  columns.size = sizes.back();
  const auto below = [](std::size_t axis) { return ~(std::bitset<kMaxRank>().set() << axis); };
  batch = chosen_axes(sizes, below(batch_rank), strides);
  rows = chosen_axes(sizes, below(sizes.rank() - 1) & ~below(batch_rank), strides);
}

Access Layer::across(Role role, const Axes& further) const {
  Axes outer = batch;
  outer.insert(outer.end(), rows.begin(), rows.end());
  outer.insert(outer.end(), further.begin(), further.end());
  return access_along(columns, outer, role, places[role]);
}

void Layer::define(Shader& shader) const {
  Ints origins;
  for (const Place& place : places) origins.push_back(place.offset / width_of(DataType::Float32));
  shader.walk("batch_at", batch, origins);
  shader.walk("row_at", rows, Ints(kRoles));
  shader.integer("row_count", count_of(rows));
  shader.integer("columns", columns.size);
  shader.real("alpha", alpha);
  const auto offset_in = [&](const std::string& name, Role role) {
    return fmt::format("batch[{0}] + line[{0}] + column * {1}", static_cast<int>(role),
                       shader.integer(name + "_step", columns.strides[role]));
  };
  const auto addition = [&](const std::string& name, Role role, float scale) -> std::string {
    if (!places[role]) return "";
    define_load(shader, name, across(role));
    return fmt::format("x += {} * load_{}({}, count);\n  ", shader.real(name + "_scale", scale), name,
                       offset_in(name, role));
  };
  const std::string bias = addition("bias", kBias, 1);
  const std::string residual = addition("residual", kResidual, beta);
  const std::string activation =
      fmt::format("x = {};\n  ", formula_of(shader, "activation", operation_of(epilogue.activation)));
  define_store(shader, "result", across(kResult));
  shader.define(kFinish, {{"statements",
                           bias + (epilogue.residual_last ? activation + residual : residual + activation)},
                          {"result", offset_in("result", kResult)}});
}

void with_epilogue(Plan& plan, const Shape& sums,
                   FunctionRef<void(const Strided&, const Strided&, const EpilogueParams&)> write) {
  const EpilogueParams params = epilogue_params(plan.node().attributes);
  Strided residual{plan.input(kResidualInput), Ints(sums.rank())};
  if (sums.element_count() == plan.result().element_count()) {
    if (residual.place) residual.strides = broadcast_strides(plan.shape(kResidualInput), sums.rank());
    return write({plan.output(), dense_strides(sums)}, residual, params);
  }
  const Operand narrow{plan.scratch(DataType::Float32, sums.element_count()), DataType::Float32, sums};
  residual.place = {};
  write({narrow.place, dense_strides(sums)}, residual, params.residual_last ? params : EpilogueParams{});
  plan.elementwise(
      std::array{narrow, plan.input_operand(kResidualInput)},
      {{ElementFunction::Add}, operation_of(params.residual_last ? Activation{} : params.activation)},
      plan.result_operand());
}

}  // namespace ferrule::detail::webgpu
