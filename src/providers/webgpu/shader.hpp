// Writes one dispatch: its WGSL, parameters and bindings.
//
// The text holds only what decides the code's structure. Sizes and strides are parameters, so that a new
// shape seldom means a new pipeline.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "providers/webgpu/plan.hpp"

namespace ferrule::detail::webgpu {

/// Each `$name` in a piece of WGSL stands for its text here.
using Substitutions = std::initializer_list<std::pair<std::string_view, std::string>>;
std::string substituted(std::string_view text, Substitutions substitutions);
/// The text `count` times, with each `#` as the number of the copy. Loops that should stay in registers are
/// written out, since wgpu guards every loop in a way that keeps drivers from unrolling it.
std::string repeated(std::string_view text, std::int64_t count);

class Shader {
 public:
  explicit Shader(Plan& plan);

  // Parameters, which the text reads as `p.NAME`. These return that.
  std::string integer(const std::string& name, std::int64_t value);
  std::string real(const std::string& name, float value);
  std::string triple(const std::string& name, const std::array<std::int64_t, 3>& values);

  /// Binds the whole tensor, whatever the place's offset, as `NAME: array<ELEMENT>`.
  void input(const std::string& name, const Place& place, std::string_view element);
  void output(const std::string& name, const Place& place, std::string_view element);

  void define(std::string_view text, Substitutions substitutions = {});
  /// Defines `fn NAME(item: i32) -> array<i32, N>`: where an item of these axes is in each of N tensors,
  /// which start at `origins`.
  void walk(const std::string& name, const Axes& axes, std::span<const std::int64_t> origins);

  /// It is an error if the adapter cannot go round loops this often in one invocation.
  void require_iterations(std::int64_t count) const;

  /// Runs `body` in each workgroup, with `group` and `thread` as numbers from 0. Groups may go on past
  /// `count`.
  void launch_groups(std::int64_t count, std::int64_t threads, std::string_view body,
                     Substitutions substitutions = {});
  /// Runs `body` for each `item` below `count`.
  void launch_items(std::int64_t count, std::string_view body, Substitutions substitutions = {});

 private:
  void bind(const std::string& name, Place place, std::string_view element, bool is_read_only);

  /// Vectors come first, where they are aligned.
  struct Parameters {
    std::string fields;
    std::vector<std::uint32_t> words;
  };

  Plan& plan_;
  Parameters vectors_;
  Parameters scalars_;
  std::string text_;
  std::vector<Place> places_;
  std::vector<bool> is_read_only_;
};

}  // namespace ferrule::detail::webgpu
