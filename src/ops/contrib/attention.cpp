// Everything stays in the node's own element type: a GPU then runs float16 as it is, and the CPU widens the
// whole chain. Heads are split by constant targets, and sizes are read before that, so that no Shape node
// keeps a transpose alive which the fused kernel would read in place.
#include "ops/contrib/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/contrib/input_checks.hpp"
#include "ops/layer_checks.hpp"

namespace ferrule::detail {
namespace {

constexpr float kDefaultMaskFilter = -10000;
constexpr float kLowestFloat16 = -65504;

/// Q, K and V as [batch, heads, tokens, size], and their sizes as int64 vectors of one element.
struct Operands {
  Term q;
  /// With those of earlier calls.
  Term k;
  Term v;
  Term batch;
  Term queries;
  Term new_keys;
  Term past_keys;
};

Attributes along(std::int64_t axis) { return {{"axis", axis}}; }

std::int64_t heads_of(const Expansion& e) { return head_count(e.node(), "num_heads"); }

/// An entry of a Reshape's target.
std::int64_t or_remainder(Dim size) { return size.is_constant() && size.value() > 0 ? size.value() : -1; }

std::vector<Term> split(Expansion& e, Term whole, std::int64_t axis, Term sizes, std::size_t count) {
  Attributes attributes = along(axis);
  if (!sizes) attributes.set("num_outputs", static_cast<std::int64_t>(count));
  return e.add({"Split", {whole.edge(), sizes.edge()}, std::move(attributes)}, count);
}

/// From [batch, tokens, heads * size].
Term split_heads(const Expansion& e, Term rows) {
  const std::int64_t heads = heads_of(e);
  const Dim size = head_size(known_size(rows, 2), heads);
  return rows.reshape({0, 0, heads, or_remainder(size)}).transpose({0, 2, 1, 3});
}

Term join_heads(Term heads) {
  return heads.transpose({0, 2, 1, 3}).reshape({0, 0, or_remainder(heads.dims()[1] * heads.dims()[3])});
}

/// What is added to the scores for a mask and for the order of the tokens.
class Masking {
 public:
  Masking(Expansion& e, const Operands& x) : e_(e), x_(x) {}

  /// Nothing if every query sees every key.
  Term bias(std::string_view name, Term mask) const {
    Term bias;
    if (mask) {
      const float filter = e_.attributes().get_float("mask_filter_value", kDefaultMaskFilter);
      bias = unmasked(name, mask).op("Where", {number(0), number(filter)});
    }
    if (!e_.attributes().get_flag("unidirectional")) return bias;
    return not_ahead().op("Where", {bias ? bias : number(0), number(std::numeric_limits<float>::lowest())});
  }

 private:
  /// It stays finite in float16, or a query that sees only padding would give NaN.
  Term number(float value) const {
    return x_.q.scalar(x_.q.dtype() == DataType::Float16 ? std::max(value, kLowestFloat16) : value);
  }

  Term positions(Term count) const {
    return e_.op("Range", {e_.integer(0), count.squeeze({0}), e_.integer(1)});
  }
  Term key_positions() const { return positions(x_.past_keys ? x_.past_keys + x_.new_keys : x_.new_keys); }

  Term unmasked(std::string_view name, Term mask) const {
    e_.require(mask.dtype() == DataType::Int32, "'{}' must be int32, not {}", name, mask.dtype());
    if (mask.rank() == 1) return within_bounds(name, mask);
    const Dims& q = x_.q.dims();
    const Dim keys = known_size(x_.k, 2);
    check_broadcasts(name, mask, mask.rank() == 2 ? Dims{q[0], keys} : Dims{q[0], q[2], keys});
    const Term shown = mask.op("Greater", {mask.scalar(0)});
    if (mask.rank() == 3) return shown.unsqueeze({1});
    // ONNX Runtime takes one value for all of a sequence's keys to hide none.
    return shown.op("Or", {mask.size(1).op("Equal", {e_.ints({1})})}).unsqueeze({1, 2});
  }

  /// The vector holds where each sequence's keys end. If it is twice as long as the batch, their starts
  /// follow. If it has 3 * batch + 2 elements, offsets follow that only repeat the lengths.
  Term within_bounds(std::string_view name, Term mask) const {
    const Dim batch = x_.q.dims()[0];
    const Dim length = mask.dims()[0];
    e_.require(may_equal(length, batch) || may_equal(length, batch * 2) || may_equal(length, batch * 3 + 2),
               "for a batch of {}, a vector '{}' must have {}, {} or {} elements, not {}", batch, name, batch,
               batch * 2, batch * 3 + 2, length);
    const Term key = key_positions();
    const Term bounds = mask.cast(DataType::Int64);
    if (same(length, batch)) return key.op("Less", {bounds.unsqueeze({1, 2, 3})});

    // The Reshape refuses any other length that only a run tells.
    const Term given = mask.size(0);
    const Term has_starts = given.op("Equal", {x_.batch * 2});
    const Term is_long = has_starts.op("Or", {given.op("Equal", {x_.batch * 3 + 2})});
    const Term checked = bounds.reshape_to({is_long.op("Where", {given, x_.batch})});
    const auto column = [&](Term first) {
      return checked.op("Slice", {first, first + x_.batch}).reshape_to({x_.batch, e_.ints({1, 1, 1})});
    };
    const Term factor = has_starts.cast(DataType::Int64);
    const Term starts = column(x_.batch * factor) * factor;
    return key.op("Less", {column(e_.ints({0}))}).op("And", {starts.op("LessOrEqual", {key})});
  }

  /// As [queries, keys].
  Term not_ahead() const {
    const Term query = positions(x_.queries).unsqueeze({1});
    const Term visible = key_positions().op("LessOrEqual", {x_.past_keys ? query + x_.past_keys : query});
    if (x_.queries.edge() == x_.new_keys.edge()) return visible;
    // The last query sees all keys even if they outnumber the queries, as when K is a whole cache.
    return visible.op("Or", {query.op("Equal", {x_.queries - 1})});
  }

  Expansion& e_;
  const Operands& x_;
};

Term scaled_queries(const Expansion& e, Term q) {
  if (const float scale = e.attributes().get_float("scale", 0); scale != 0) return q * scale;
  const Dim depth = q.dims()[3];
  if (depth.is_constant()) return q * (1 / std::sqrt(static_cast<double>(depth.value())));
  return q / q.size(3).cast(q.dtype()).op("Sqrt");
}

/// Sets the first output, and returns what goes into the softmax.
Term attend(Expansion& e, const Operands& x, std::string_view mask_name, Term mask, Term attention_bias) {
  const Dims& q = x.q.dims();
  check_broadcasts("attention_bias", attention_bias, {q[0], q[1], q[2], known_size(x.k, 2)});
  Term bias = Masking(e, x).bias(mask_name, mask);
  if (attention_bias) bias = bias ? attention_bias + bias : attention_bias;
  const Term product = scaled_queries(e, x.q).op("MatMul", {x.k.transpose({0, 1, 3, 2})});
  const Term scores = bias ? product + bias : product;
  e.set_output(join_heads(scores.op("Softmax").op("MatMul", {x.v})));
  return scores;
}

/// The widths of Q, K and V in the projection; nothing if they are its thirds and only a run tells them.
Term projected_widths(Expansion& e, Term qkv) {
  const Dim width = known_size(qkv, 2);
  const Ints stated = e.attributes().get_ints("qkv_hidden_sizes");
  if (!stated.empty()) {
    e.require(stated.size() == 3 && stated[0] == stated[1],
              "'qkv_hidden_sizes' must be three sizes, of which the first two are equal, not {}",
              to_dims(stated));
    return e.ints(stated);
  }
  if (!width.is_constant()) return {};
  e.require(width.value() % 3 == 0, "a projection of {} does not divide into Q, K and V", width);
  return e.ints(Ints(3, width.value() / 3));
}

/// MultiHeadAttention's Q, K and V as [batch, tokens, width], apart from a K and a V that come in heads.
std::vector<Term> unpacked_inputs(Expansion& e) {
  const Term query = e.input(0);
  const Term key = e.input(1);
  const Term value = e.input(2);
  const auto unpack = [&](std::string_view name, Term packed, std::int64_t count) {
    const Dim any = Dim::unknown();
    check_shape(name, packed, {any, any, heads_of(e), count, any});
    std::vector<Term> parts = split(e, packed, 3, {}, static_cast<std::size_t>(count));
    for (Term& part : parts) part = part.reshape({0, 0, -1});
    return parts;
  };
  e.require(key || !value, "'value' cannot come without 'key'");
  if (!key) return unpack("query", query, 3);
  check_rank("query", query, 3);
  if (!value) {
    const std::vector<Term> parts = unpack("key", key, 2);
    return {query, parts[0], parts[1]};
  }
  const Dim batch = known_size(query, 0);
  const Dim width = known_size(query, 2);
  if (key.rank() == 4) {
    check_shape("key", key, {batch, heads_of(e), key.dims()[2], floor_div(width, heads_of(e))});
    check_shape("value", value, {batch, heads_of(e), key.dims()[2], known_size(value, 3)});
  } else {
    check_shape("key", key, {batch, known_size(key, 1), width});
    check_shape("value", value, {batch, known_size(key, 1), known_size(value, 2)});
  }
  return {query, key, value};
}

/// A K and a V that come in heads were an earlier call's results, so they have their biases already.
void add_biases(Expansion& e, std::vector<Term>& qkv, Term bias, bool has_heads) {
  const Term width = qkv[0].size(2);
  const Term value_width = has_heads ? qkv[2].size(1) * qkv[2].size(3) : qkv[2].size(2);
  check_rank("bias", bias, 1);
  const std::vector<Term> parts = split(e, bias, 0, e.op("Concat", {width, width, value_width}, along(0)), 3);
  for (std::size_t i = 0; i < (has_heads ? 1 : 3); ++i) qkv[i] = qkv[i] + parts[i];
}

}  // namespace

void attend_projected(Expansion& e, Term qkv, Term mask_index, Term past, Term attention_bias) {
  check_rank("input", qkv, 3);
  const std::vector<Term> parts = split(e, qkv, 2, projected_widths(e, qkv), 3);
  const Term tokens = qkv.size(1);
  Operands x{.q = split_heads(e, parts[0]),
             .k = split_heads(e, parts[1]),
             .v = split_heads(e, parts[2]),
             .batch = qkv.size(0),
             .queries = tokens,
             .new_keys = tokens,
             .past_keys = past ? past.size(3) : Term()};
  if (past || e.has_output(1)) {
    const Dims k = x.k.dims();
    e.require(may_equal(k[3], x.v.dims()[3]), "'past' and 'present' need keys and values of one size");
    check_shape("past", past, {2, k[0], k[1], Dim::unknown(), k[3]});
    Term present = x.k.unsqueeze({0}).op("Concat", {x.v.unsqueeze({0})}, along(0));
    if (past) {
      present = past.op("Concat", {present}, along(3));
      const std::vector<Term> halves = split(e, present, 0, {}, 2);
      x.k = halves[0].squeeze({0});
      x.v = halves[1].squeeze({0});
    }
    e.set_output(present, 1);
  }
  attend(e, x, "mask_index", mask_index, attention_bias);
}

void expand_projecting_attention(Expansion& e) {
  enum Input : std::uint8_t { kInput, kWeights, kBias, kMask, kPast, kAttentionBias };
  check_rank("weights", e.input(kWeights), 2);
  check_shape("bias", e.input(kBias), {known_size(e.input(kWeights), 1)});
  const Term product = e.input(kInput).op("MatMul", {e.input(kWeights)});
  attend_projected(e, e.input(kBias) ? product + e.input(kBias) : product, e.input(kMask), e.input(kPast),
                   e.input(kAttentionBias));
}

void expand_multi_head_attention(Expansion& e) {
  enum Input : std::uint8_t { kBias = 3, kMask, kAttentionBias, kPastKey, kPastValue };
  const Term past_key = e.input(kPastKey);
  e.require(!past_key == !e.input(kPastValue), "'past_key' and 'past_value' must come together");

  std::vector<Term> qkv = unpacked_inputs(e);
  const bool has_heads = qkv[1].rank() == 4;
  if (e.input(kBias)) add_biases(e, qkv, e.input(kBias), has_heads);
  const auto with_past = [&](Term given, std::string_view name, Input past, std::size_t present) {
    Term heads = has_heads ? given : split_heads(e, given);
    if (e.input(past)) {
      check_shape(name, e.input(past), {heads.dims()[0], heads.dims()[1], Dim::unknown(), heads.dims()[3]});
      heads = e.input(past).op("Concat", {heads}, along(2));
    }
    if (e.has_output(present)) e.set_output(has_heads ? heads.op("Identity") : heads, present);
    return heads;
  };
  const Operands x{.q = split_heads(e, qkv[0]),
                   .k = with_past(qkv[1], "past_key", kPastKey, 1),
                   .v = with_past(qkv[2], "past_value", kPastValue, 2),
                   .batch = qkv[0].size(0),
                   .queries = qkv[0].size(1),
                   .new_keys = qkv[1].size(has_heads ? 2 : 1),
                   .past_keys = past_key ? past_key.size(2) : Term()};
  e.set_output(attend(e, x, "key_padding_mask", e.input(kMask), e.input(kAttentionBias)), 3);
}

}  // namespace ferrule::detail
