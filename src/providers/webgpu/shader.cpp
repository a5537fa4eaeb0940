#include "providers/webgpu/shader.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>

#include "base/arithmetic.hpp"
#include "providers/webgpu/functions.hpp"

namespace ferrule::detail::webgpu {
namespace {

// A whole wavefront on AMD's GPUs, and small enough to spread one image over many compute units.
constexpr std::int64_t kItemsInGroup = 64;

constexpr std::string_view kMain = R"(
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
  let group = i32(id.x) + i32(id.y) * p.group_columns;
  let thread = i32(local);
  $body
}
)";

std::uint32_t to_word(std::int64_t value) {
  if (!std::in_range<std::int32_t>(value))
    fail(ErrorCode::ProviderFailure, "a size of {} does not fit the 32-bit integers of WGSL", value);
  return static_cast<std::uint32_t>(value);
}

/// A dispatch whose bind group is kept for as long as its tensors stay where they are.
class Launcher {
 public:
  Launcher(Queue& queue, Launch launch, std::vector<Place> places)
      : queue_(queue), launch_(std::make_shared<Launch>(std::move(launch))), places_(std::move(places)) {}

  void enqueue(const Addresses& at) {
    if (!std::ranges::equal(places_, addresses_, {}, at)) rebind(at);
    queue_.enqueue(dispatch_);
  }

 private:
  void rebind(const Addresses& at) {
    std::vector<void*> addresses;
    std::vector<Binding> bindings;
    for (const Place& place : places_) {
      const auto* address = static_cast<std::byte*>(addresses.emplace_back(at(place)));
      bindings.push_back({queue_.gpu().locate(address, place.size), place.size});
    }
    dispatch_ = queue_.gpu().bind(launch_, std::move(bindings));
    addresses_ = std::move(addresses);
  }

  Queue& queue_;
  std::shared_ptr<const Launch> launch_;
  std::vector<Place> places_;
  std::vector<void*> addresses_;
  std::shared_ptr<Dispatch> dispatch_;
};

}  // namespace

std::string substituted(std::string_view text, Substitutions substitutions) {
  std::string result;
  for (std::size_t mark = 0; (mark = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, mark);
    text.remove_prefix(mark + 1);
    const std::string_view name(text.begin(),
                                std::ranges::find_if_not(text, [](char c) { return std::isalpha(c) != 0; }));
    const auto* found = std::ranges::find(substitutions, name, &Substitutions::value_type::first);
    if (found == substitutions.end()) fail(ErrorCode::Internal, "a shader has no text for ${}", name);
    result += found->second;
    text.remove_prefix(name.size());
  }
  return result += text;
}

std::string repeated(std::string_view text, std::int64_t count) {
  std::string result;
  for (std::int64_t copy = 0; copy < count; ++copy) {
    for (const char c : text) c == '#' ? result += std::to_string(copy) : result += c;
  }
  return result;
}

// WGSL has no constants for these two.
Shader::Shader(Plan& plan) : plan_(plan) {
  real("infinity", INFINITY);
  real("nan", NAN);
}

std::string Shader::integer(const std::string& name, std::int64_t value) {
  scalars_.fields += name + ": i32, ";
  scalars_.words.push_back(to_word(value));
  return "p." + name;
}

std::string Shader::real(const std::string& name, float value) {
  scalars_.fields += name + ": f32, ";
  scalars_.words.push_back(std::bit_cast<std::uint32_t>(value));
  return "p." + name;
}

std::string Shader::triple(const std::string& name, const std::array<std::int64_t, 3>& values) {
  vectors_.fields += "@size(16) " + name + ": vec3i, ";
  vectors_.words.insert(vectors_.words.end(),
                        {to_word(values[0]), to_word(values[1]), to_word(values[2]), 0});
  return "p." + name;
}

// One dispatch may not bind a buffer both ways, and an input may share the arena with the output. A step
// that works in place binds one range twice, which the specification forbids and wgpu allows. No invocation
// uses an element that another writes.
void Shader::input(const std::string& name, const Place& place, std::string_view element) {
  bind(name, place, element, place.kind == Place::Kind::Fixed && place.size > 0);
}

void Shader::output(const std::string& name, const Place& place, std::string_view element) {
  bind(name, place, element, false);
}

void Shader::bind(const std::string& name, Place place, std::string_view element, bool is_read_only) {
  const std::uint64_t limit = plan_.queue().gpu().adapter().tensor_bytes;
  if (place.size > limit)
    fail(ErrorCode::ProviderFailure, "a tensor of {} bytes is past the adapter's limit of {}", place.size,
         limit);
  places_.push_back(place.size > 0 ? place.plus(-place.offset) : Place::of(plan_.queue().fault()));
  is_read_only_.push_back(is_read_only);
  text_ += fmt::format("@group(0) @binding({}) var<storage, {}> {}: array<{}>;\n", places_.size(),
                       is_read_only ? "read" : "read_write", name, element);
}

void Shader::define(std::string_view text, Substitutions substitutions) {
  text_ += substituted(text, substitutions) + "\n";
}

void Shader::walk(const std::string& name, const Axes& axes, std::span<const std::int64_t> origins) {
  std::string steps;
  std::vector<std::string> sums;
  for (std::size_t k = 0; k < origins.size(); ++k)
    sums.push_back(integer(fmt::format("{}_origin{}", name, k), origins[k]));
  for (std::size_t a = axes.size(); a-- > 0;) {
    if (a == 0) {
      steps += "  let i0 = rest;\n";
    } else {
      steps += fmt::format("  let i{} = split(&rest, {});\n", a,
                           integer(fmt::format("{}_size{}", name, a), axes[a].size));
    }
    for (std::size_t k = 0; k < origins.size(); ++k)
      sums[k] += fmt::format(" + i{} * {}", a,
                             integer(fmt::format("{}_stride{}_{}", name, a, k), axes[a].strides[k]));
  }
  text_ +=
      fmt::format("fn {}(item: i32) -> array<i32, {}> {{\n  var rest = item;\n{}  return array({});\n}}\n",
                  name, origins.size(), steps, fmt::join(sums, ", "));
}

void Shader::require_iterations(std::int64_t count) const {
  const std::int64_t limit = plan_.queue().gpu().adapter().loop_iterations;
  if (count >= limit)
    fail(ErrorCode::ProviderFailure, "a loop of {} iterations is past the adapter's limit of {}", count,
         limit);
}

void Shader::launch_groups(std::int64_t count, std::int64_t threads, std::string_view body,
                           Substitutions substitutions) {
  if (count == 0) return;
  const std::int64_t rows = ceil_div(count, kMaxGroupsOnAxis);
  const std::int64_t columns = ceil_div(count, rows);
  integer("group_columns", columns);
  const std::string source = fmt::format(
      "struct Parameters {{ {}{}}}\n@group(0) @binding(0) var<uniform> p: Parameters;\n{}{}{}",
      vectors_.fields, scalars_.fields, kLibrary, text_,
      substituted(kMain, {{"threads", std::to_string(threads)}, {"body", substituted(body, substitutions)}}));
  Launch launch{&plan_.queue().gpu().compile(source, is_read_only_),
                std::move(vectors_.words),
                {to_word(columns), to_word(rows)}};
  launch.parameters.insert(launch.parameters.end(), scalars_.words.begin(), scalars_.words.end());
  plan_.add([launcher = std::make_shared<Launcher>(plan_.queue(), std::move(launch), std::move(places_))](
                const Addresses& at) { launcher->enqueue(at); });
}

void Shader::launch_items(std::int64_t count, std::string_view body, Substitutions substitutions) {
  launch_groups(ceil_div(count, kItemsInGroup), kItemsInGroup,
                fmt::format("let item = group * {} + thread;\n  if (item >= {}) {{ return; }}\n{}",
                            kItemsInGroup, integer("items", count), body),
                substitutions);
}

}  // namespace ferrule::detail::webgpu
