// Each row is a form that OpenVINO 2026.5 gets wrong by more than rounding.
#include "providers/openvino/deviations.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace ferrule::detail::openvino {
namespace {

struct Deviation {
  std::string_view op_type;
  /// Follows the operator's name in the reason.
  std::string_view form;
  bool (*applies)(const Node&);
};

bool is_computed(const Node& node, std::size_t input) {
  return node.input(input) != nullptr && !node.input(input)->is_constant();
}

bool has_window(const Node& node) {
  return node.attributes.get_int("left_window_size", -1) >= 0 ||
         node.attributes.get_int("right_window_size", -1) >= 0;
}

bool may_crop(const Node& node) {
  const std::optional<Dims> pads =
      node.input(1) != nullptr ? node.input(1)->type.contents : to_dims(node.attributes.get_ints("pads"));
  return !pads || !std::ranges::all_of(*pads, &Dim::is_non_negative);
}

/// They go through float32, which is exact only for the small numbers that shapes hold.
bool has_integer_data(const Node& node) {
  const TypeInfo& result = node.outputs[0]->type;
  return !is_floating_point(result.dtype) && !result.contents;
}

/// It saturates where the standard wraps.
bool has_bytes(const Node& node) { return bit_width(node.outputs[0]->type.dtype) == 8; }

/// It takes a count of -1 for no limit.
bool may_count_backwards(const Node& node) {
  const Edge* count = node.input(0);
  return count != nullptr &&
         !(count->type.contents && std::ranges::all_of(*count->type.contents, &Dim::is_non_negative));
}

constexpr auto kDeviations = std::to_array<Deviation>({
    {"Add", "on 8-bit integers", has_bytes},
    {"Sub", "on 8-bit integers", has_bytes},
    {"Mul", "on 8-bit integers", has_bytes},
    {"Div", "on large integers", has_integer_data},
    {"Mod", "on large integers", has_integer_data},
    {"MatMul", "on large integers", has_integer_data},
    {"Loop", "with a count that may be negative", may_count_backwards},
    {"Attention", "with a window", has_window},
    {"Attention", "with is_causal and a past",
     [](const Node& n) { return n.attributes.get_flag("is_causal") && n.input(4) != nullptr; }},
    {"AveragePool", "with ceil_mode and count_include_pad",
     [](const Node& n) {
       return n.attributes.get_flag("ceil_mode") && n.attributes.get_flag("count_include_pad");
     }},
    {"BitShift", "at the limits of its type", [](const Node& /*node*/) { return true; }},
    {"DFT", "with an axis that is not constant", [](const Node& n) { return is_computed(n, 2); }},
    {"HammingWindow", "with the standard's coefficients", [](const Node& /*node*/) { return true; }},
    {"LSTM", "with peepholes", [](const Node& n) { return n.input(7) != nullptr; }},
    {"Pad", "with pads that may be negative", may_crop},
    {"Resize", "with antialias", [](const Node& n) { return n.attributes.get_flag("antialias"); }},
    {"Resize", "with exclude_outside",
     [](const Node& n) { return n.attributes.get_flag("exclude_outside"); }},
    {"Resize", "with keep_aspect_ratio_policy",
     [](const Node& n) {
       return n.attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch";
     }},
    {"RoiAlign", "in the mode max",
     [](const Node& n) { return n.attributes.get_string("mode", "avg") == "max"; }},
    {"SpaceToDepth", "in the mode CRD",
     [](const Node& n) { return n.attributes.get_string("mode", "DCR") == "CRD"; }},
    {"Tile", "with repeats that are not constant", [](const Node& n) { return is_computed(n, 1); }},
    {"Unique", "without sorting", [](const Node& n) { return !n.attributes.get_flag("sorted", true); }},
});

}  // namespace

std::optional<std::string> known_deviation(const Node& node) {
  for (const Deviation& deviation : kDeviations) {
    if (node.is(deviation.op_type) && deviation.applies(node))
      return fmt::format("it miscomputes {} {}", deviation.op_type, deviation.form);
  }
  return std::nullopt;
}

}  // namespace ferrule::detail::openvino
