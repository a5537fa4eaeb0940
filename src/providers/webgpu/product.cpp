#include "providers/webgpu/product.hpp"

#include "base/arithmetic.hpp"

namespace ferrule::detail::webgpu {
namespace {

/// A workgroup has `kThreadRows` x `thread_columns` threads, and each sums `rows` x 4 results in registers.
struct Tiling {
  std::int64_t thread_columns;
  std::int64_t rows;
};

constexpr std::int64_t kThreadRows = 8;
constexpr std::int64_t kDepthStep = 16;
// Tiles of 64 x 64 and 32 x 32. In both, a thread loads two vectors of each operand in a step.
constexpr Tiling kLarge = {16, 8};
constexpr Tiling kSmall = {8, 4};
// Fewer large tiles than this would leave most of a GPU's compute units idle.
constexpr std::int64_t kEnoughTiles = 64;
// With no more rows than this, a tile would be mostly padding, and the weights' bytes are what counts.
constexpr std::int64_t kFewRows = 4;

constexpr std::string_view kPlainLeft = R"(
fn row_start(origin: i32, row: i32) -> vec4i { return vec4i(origin + row_at(row)[0]); }
fn left(start: vec4i, k: i32) -> vec4f {
  if (k >= p.depth) { return vec4f(); }
  return load_inputs(start.x + k * p.input_step, p.depth - k);
})";

constexpr std::string_view kRight = R"(
fn right(origin: i32, k: i32, column: i32) -> vec4f {
  if (k >= p.depth || column >= p.columns) { return vec4f(); }
  return load_weights(origin + k * p.weight_pitch + column * p.weight_step, p.columns - column);
})";

// Groups past the end repeat nothing: all their threads leave together, before any barrier.
constexpr std::string_view kTileOrigin = R"(
  if (group >= p.tiles) { return; }
  var rest = group;
  let first_column = split(&rest, p.column_tiles) * $tilecolumns;
  let first_row = split(&rest, p.row_tiles) * $tilerows;
  let batch = batch_at(rest);
)";

constexpr std::string_view kTiled = R"(
  let across = thread % $width;
  let down = thread / $width;
  let column = first_column + across * 4;
  let start0 = row_start(batch[0], min(first_row + thread / 4, p.row_count - 1));
  let start1 = row_start(batch[0], min(first_row + thread / 4 + $threads / 4, p.row_count - 1));
  $sums
  for (var k = 0; k < p.depth; k += 16) {
    left_tile[thread] = left(start0, k + thread % 4 * 4);
    left_tile[thread + $threads] = left(start1, k + thread % 4 * 4);
    right_tile[thread] = right(batch[1], k + down, column);
    right_tile[thread + $threads] = right(batch[1], k + down + 8, column);
    workgroupBarrier();
    $steps
    workgroupBarrier();
  }
  $finishes)";

// Four rows of the right tile, for each of a thread's rows of the left one.
constexpr std::string_view kQuarterStep = R"({
      let at = # * 4 * $width + across;
      let block = mat4x4f(right_tile[at], right_tile[at + $width], right_tile[at + 2 * $width], right_tile[at + 3 * $width]);
      let quarter = #;
      $rows
    })";

// A group takes one row and 32 columns, and its threads share the depth sixteen ways.
constexpr std::string_view kThin = R"(
  let column = first_column + thread % 8 * 4;
  let start = row_start(batch[0], first_row);
  var sum = vec4f();
  for (var k = thread / 8 * 4; k < p.depth; k += 64) {
    sum += mat4x4f($block) * left(start, k);
  }
  partial[thread] = sum;
  workgroupBarrier();
  if (thread < 8) { finish(vec4f()$partials, batch, first_row, column); })";

std::int64_t count_tiles(const Layer& layer, std::int64_t rows, std::int64_t columns) {
  return count_of(layer.batch) * ceil_div(count_of(layer.rows), rows) * ceil_div(layer.columns.size, columns);
}

void launch_tiles(Shader& shader, const Layer& layer, std::int64_t rows, std::int64_t columns,
                  std::int64_t threads, const std::string& body) {
  shader.integer("tiles", count_tiles(layer, rows, columns));
  shader.integer("row_tiles", ceil_div(count_of(layer.rows), rows));
  shader.integer("column_tiles", ceil_div(layer.columns.size, columns));
  shader.launch_groups(count_tiles(layer, rows, columns), threads, std::string(kTileOrigin) + body,
                       {{"tilerows", std::to_string(rows)}, {"tilecolumns", std::to_string(columns)}});
}

void launch_thin(Shader& shader, const Layer& layer) {
  shader.define("var<workgroup> partial: array<vec4f, 128>;");
  launch_tiles(shader, layer, 1, 32, 128,
               substituted(kThin, {{"block", repeated("right(batch[1], k + #, column), ", 4)},
                                   {"partials", repeated(" + partial[thread + # * 8]", 16)}}));
}

// A thread's rows are eight apart, so that the threads of a warp read different banks.
void launch_tiled(Shader& shader, const Layer& layer, Tiling tiling) {
  const std::int64_t threads = kThreadRows * tiling.thread_columns;
  const std::string width = std::to_string(tiling.thread_columns);
  shader.define(fmt::format(
      "var<workgroup> left_tile: array<vec4f, {0}>;\nvar<workgroup> right_tile: array<vec4f, {0}>;",
      2 * threads));
  const std::string rows = repeated("sum# += block * left_tile[(down + # * 8) * 4 + quarter]; ", tiling.rows);
  launch_tiles(
      shader, layer, kThreadRows * tiling.rows, 4 * tiling.thread_columns, threads,
      substituted(kTiled,
                  {{"width", width},
                   {"threads", std::to_string(threads)},
                   {"sums", repeated("var sum# = vec4f(); ", tiling.rows)},
                   {"steps", substituted(repeated(kQuarterStep, 4), {{"width", width}, {"rows", rows}})},
                   {"finishes",
                    repeated("finish(sum#, batch, first_row + down + # * 8, column);\n  ", tiling.rows)}}));
}

}  // namespace

void plan_product(Plan& plan, const Layer& layer, const Axis& depth) {
  Axes outer = layer.batch;
  outer.insert(outer.end(), layer.rows.begin(), layer.rows.end());
  Shader shader(plan);
  define_load(shader, "inputs", access_along(depth, outer, kX, layer.places[kX]));
  shader.integer("input_step", depth.strides[kX]);
  shader.define(kPlainLeft);
  launch_product(shader, layer, depth);
}

void launch_product(Shader& shader, const Layer& layer, const Axis& depth) {
  shader.require_iterations(ceil_div(depth.size, kDepthStep));
  layer.define(shader);
  define_load(shader, "weights", layer.across(kWeights, {depth}));
  shader.integer("depth", depth.size);
  shader.integer("weight_pitch", depth.strides[kWeights]);
  shader.integer("weight_step", layer.columns.strides[kWeights]);
  shader.define(kRight);
  if (count_of(layer.rows) <= kFewRows) return launch_thin(shader, layer);
  const bool fills_large =
      std::min(count_of(layer.rows), layer.columns.size) > 32 && count_tiles(layer, 64, 64) >= kEnoughTiles;
  launch_tiled(shader, layer, fills_large ? kLarge : kSmall);
}

}  // namespace ferrule::detail::webgpu
