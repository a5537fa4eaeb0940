#include "ops/contrib/omissions.hpp"

#include <array>

#include "base/fail.hpp"
#include "ops/contrib/group_query_attention.hpp"
#include "ops/contrib/layers.hpp"
#include "ops/contrib/operators.hpp"

namespace ferrule::detail {
namespace {

struct Omission {
  std::string_view op_type;
  std::string_view feature;
  bool (*is_used)(const Node&);
};

template <std::size_t kInput>
bool has_input(const Node& node) {
  return node.input(kInput) != nullptr;
}

template <std::size_t kInput>
bool has_four_axes(const Node& node) {
  return has_input<kInput>(node) && node.input(kInput)->type.has_rank(4);
}

bool rotates(const Node& node) { return node.attributes.get_flag("do_rotary"); }
bool shares_buffer(const Node& node) { return node.attributes.get_flag("past_present_share_buffer"); }

bool quantizes(const Node& node, std::string_view attribute) {
  return node.attributes.get_string(attribute, "NONE") != "NONE";
}

constexpr auto kOmissions = std::to_array<Omission>({
    {"Attention", "'do_rotary'", rotates},
    {"Attention", "'past_present_share_buffer'", shares_buffer},
    {"Attention", "'past_sequence_length'", has_input<6>},
    {"Attention", "a 'mask_index' of 4 dimensions", has_four_axes<3>},
    {"GroupQueryAttention", "'k_scale'", has_input<GroupQueryParams::kKeyScale>},
    {"GroupQueryAttention", "'v_scale'", has_input<GroupQueryParams::kValueScale>},
    {"GroupQueryAttention", "'k_quant_type'", [](const Node& n) { return quantizes(n, "k_quant_type"); }},
    {"GroupQueryAttention", "'v_quant_type'", [](const Node& n) { return quantizes(n, "v_quant_type"); }},
    {"GroupQueryAttention", "'kv_cache_bit_width'",
     [](const Node& n) { return n.attributes.get_int("kv_cache_bit_width", 0) != 0; }},
    {"GroupQueryAttention", "'q_norm_weight'", has_input<GroupQueryParams::kQueryNorm>},
    {"GroupQueryAttention", "'k_norm_weight'", has_input<GroupQueryParams::kKeyNorm>},
    {"GroupQueryAttention", "'sliding_window_cache'",
     [](const Node& n) { return n.attributes.get_flag("sliding_window_cache"); }},
    {"GroupQueryAttention", "'qk_output'", [](const Node& n) { return n.attributes.get_flag("qk_output"); }},
    {"GroupQueryAttention", "'output_qk'",
     [](const Node& n) { return n.output(GroupQueryParams::kScores) != nullptr; }},
    {"MultiHeadAttention", "'cache_indirection'", has_input<9>},
    {"MultiHeadAttention", "'past_sequence_length'", has_input<8>},
    {"MultiHeadAttention", "'past_key' and a 'key' of 4 dimensions",
     [](const Node& n) { return has_four_axes<1>(n) && has_input<6>(n); }},
    {"QAttention", "'do_rotary'", rotates},
    {"QAttention", "'past_present_share_buffer'", shares_buffer},
    {"QAttention", "a 'mask_index' of 4 dimensions", has_four_axes<5>},
    {"RotaryEmbedding", "a 'scale' other than 1",
     [](const Node& n) { return n.attributes.get_float("scale", 1) != 1; }},
});

}  // namespace

std::optional<std::string> omitted_feature(const Node& node) {
  if (node.domain != kMicrosoftDomain || node.custom) return std::nullopt;
  for (const Omission& omission : kOmissions) {
    if (node.op_type == omission.op_type && omission.is_used(node)) return std::string(omission.feature);
  }
  if (node.op_type == "FusedConv" || node.op_type == "FusedGemm") {
    const std::string_view type = node.attributes.get_string("activation", "");
    if (!type.empty() && !is_fused_activation(type)) return fmt::format("the activation {}", quote(type));
  }
  return std::nullopt;
}

}  // namespace ferrule::detail
