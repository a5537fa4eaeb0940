// Pads, fills and gathers, which move words and never look at them.
#include "runtime/gpu/movement.hpp"

#include <cstring>

#include "base/arithmetic.hpp"
#include "base/tensor_access.hpp"
#include "providers/webgpu/kernels.hpp"
#include "providers/webgpu/shader.hpp"

namespace ferrule::detail::webgpu {
namespace {

constexpr std::string_view kGather = R"(
  var outer = item;
  let within = split(&outer, p.inner);
  let given = $index;
  let index = select(given.x, given.x + p.size, given.x < 0);
  if (given.y == given.x >> 31 && index >= 0 && index < p.size) {
    result[item] = source[(outer * p.size + index) * p.inner + within];
  } else {
    fault[0] = 1;
  })";

constexpr std::string_view kPadAxis = R"(
  {
    var i = split(&rest, p.size#) - p.before#;
    let size = p.source_size#;
    if (i < 0 || i >= size) { $border }
    at += i * p.stride#;
  })";

// In the order of `PadMode`. Not every driver gets the remainder of a negative number right.
constexpr auto kBorders = std::to_array<std::string_view>({
    "is_inside = false;",
    "let period = max(2 * size - 2, 1); i = abs(i) % period; i = min(i, period - i);",
    "i = clamp(i, 0, size - 1);",
    "i = select(i % size, size - 1 - (-1 - i) % size, i < 0);",
});

/// Adds `p.low` and `p.high`: eight bytes that repeat the element.
void add_constant(Shader& shader, const Tensor& element) {
  std::array<std::int32_t, 2> words{};
  for (std::size_t at = 0; at < sizeof(words); at += element.byte_size())
    std::memcpy(reinterpret_cast<std::byte*>(words.data()) + at, element.bytes(), element.byte_size());
  shader.integer("low", words[0]);
  shader.integer("high", words[1]);
}

/// The numbers depend only on values that the host has, so it computes them.
void write_range(Plan& plan) {
  Tensor table = Tensor::empty(plan.dtype(), plan.result().shape());
  const auto count_up = [&]<typename T, typename Wide>(T /*type*/, Wide /*computed_in*/) {
    const auto start = static_cast<Wide>(*plan.value(0)->data<T>());
    const auto delta = static_cast<Wide>(*plan.value(2)->data<T>());
    for (std::int64_t i = 0; T& value : table.values<T>())
      value = static_cast<T>(start + static_cast<Wide>(i++) * delta);
  };
  if (plan.dtype() == DataType::Float32) count_up(float{}, double{});
  if (plan.dtype() == DataType::Int32) count_up(std::int32_t{}, std::uint64_t{});
  if (plan.dtype() == DataType::Int64) count_up(std::int64_t{}, std::uint64_t{});
  plan.copy_dense(plan.dtype(), table.shape(), {plan.upload(table), {1}}, plan.output());
}

std::optional<std::string> check_movement(const Node& node) {
  if (node.is("Pad") && node.attributes.has("value")) return floats()(node);
  // Two invocations cannot write parts of one word.
  const bool writes_parts = node.is("Concat") || node.is("Pad") || node.is("Tile") || node.is("Gather");
  if (writes_parts && node.inputs[0]->type.dtype == DataType::Bool) return not_implemented(node, "for bool");
  return node.is("Gather") ? input_types({DataType::Int32, DataType::Int64}, 1)(node) : std::nullopt;
}

}  // namespace

void Plan::pad(const PaddedCopy& padding) {
  const Shape& sizes = padding.to.shape;
  const bool is_wide = width_of(padding.to.type) == 8;
  const std::string element = is_wide ? "vec2i" : "i32";
  Shader shader(*this);
  shader.input("source", padding.from.place, element);
  shader.output("result", padding.to.place, element);
  if (padding.fill) shader.input("given", padding.fill, element);
  add_constant(shader, padding.constant.value_or(Tensor::zeros(padding.to.type, {})));
  shader.integer("origin", padding.from.place.offset / width_of(padding.to.type));
  for (std::size_t back = 0; back < sizes.rank(); ++back) {
    const std::size_t axis = sizes.rank() - 1 - back;
    shader.integer(fmt::format("size{}", back), sizes[axis]);
    shader.integer(fmt::format("before{}", back), padding.before[axis]);
    shader.integer(fmt::format("source_size{}", back), padding.sizes[axis]);
    shader.integer(fmt::format("stride{}", back), padding.from.strides[axis]);
  }
  shader.launch_items(
      sizes.element_count(),
      "var rest = item;\n  var at = p.origin;\n  var is_inside = true;" +
          repeated(kPadAxis, static_cast<std::int64_t>(sizes.rank())) +
          "\n  if (is_inside) { result[item] = source[at]; } else { result[item] = $constant; }",
      {{"border", std::string(kBorders[static_cast<std::size_t>(padding.mode)])},
       {"constant", padding.fill ? "given[0]"
                    : is_wide    ? "vec2i(p.low, p.high)"
                                 : "p.low"}});
}

void Plan::fill(const Tensor& element, std::int64_t count, Place to) {
  Shader shader(*this);
  shader.output("result", to, "vec4i");
  add_constant(shader, element);
  shader.launch_items(ceil_div(count * width_of(element.dtype()), kVectorBytes),
                      "result[item] = vec4i(p.low, p.high, p.low, p.high);");
}

void Plan::gather(const Operand& from, std::size_t axis, const Operand& indices, Place to) {
  const std::int64_t slice = from.shape.element_count(axis + 1, from.shape.rank()) * width_of(from.type);
  const bool has_vectors = slice % static_cast<std::int64_t>(kVectorBytes) == 0;
  const std::int64_t inner = slice / (has_vectors ? 16 : 4);
  const bool is_wide = indices.type == DataType::Int64;
  Shader shader(*this);
  shader.input("source", from.place, has_vectors ? "vec4u" : "u32");
  shader.output("result", to, has_vectors ? "vec4u" : "u32");
  shader.input("indices", indices.place, is_wide ? "vec2i" : "i32");
  shader.output("fault", Place::of(queue().fault()), "u32");
  shader.integer("inner", inner);
  shader.integer("size", from.shape[axis]);
  shader.integer("index_count", indices.shape.element_count());
  shader.launch_items(from.shape.element_count(0, axis) * indices.shape.element_count() * inner, kGather,
                      {{"index", is_wide ? "indices[split(&outer, p.index_count)]"
                                         : "vec2i(indices[split(&outer, p.index_count)]) >> vec2u(0, 31)"}});
  add([&own = queue()](const Addresses& /*at*/) { own.watch_fault(); });
}

void add_movement_kernels(Kernels& kernels) {
  for (const auto& [type, write] : movement_kernels()) kernels.add(type, write, check_movement);
  kernels.add("Range", write_range, {});
}

}  // namespace ferrule::detail::webgpu
