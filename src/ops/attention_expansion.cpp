// Attention in standard operators. Every operand has five axes: batch, key heads, the query heads that share
// a key head, tokens and elements. Grouped queries are then broadcasting, and no key or value is repeated.
#include <limits>

#include "ops/transformer.hpp"
#include "ops/working_type.hpp"

namespace ferrule::detail {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output : std::uint8_t { kResult, kPresentKey, kPresentValue, kScores };
/// The values of `qk_matmul_output_mode`.
enum Stage : std::uint8_t { kProduct, kCapped, kBiased, kProbabilities };

constexpr double kHidden = -std::numeric_limits<double>::infinity();

class AttentionExpansion {
 public:
  explicit AttentionExpansion(Expansion& e)
      : e_(e),
        type_(working_float_type({e.input(kQuery), e.input(kKey), e.input(kValue)})),
        is_packed_(has_packed_heads()),
        one_(e.ints({1})),
        batch_(size_of(kQuery, 0)),
        queries_(size_of(kQuery, -2)),
        keys_(size_of(kKey, -2)),
        query_heads_(head_count("q_num_heads", kQuery)),
        key_heads_(head_count("kv_num_heads", kKey)),
        group_(query_heads_ / key_heads_) {
    check_inputs();
    if (e.input(kPastKey)) keys_ = keys_ + size_of(kPastKey, 2);
  }

  void run() {
    const Term depth = head_size(kQuery, query_heads_);
    const Term q = split_heads(kQuery, group_, depth).cast(type_);
    const Term k = with_past(kKey, kPastKey, kPresentKey);
    const Term v = with_past(kValue, kPastValue, kPresentValue);
    const auto* scale = e_.attributes().find<float>("scale");
    const Term scaled = scale != nullptr ? q * *scale : q / depth.cast(type_).op("Sqrt");

    Term scores = show(kProduct, scaled.op("MatMul", {k.transpose({0, 1, 2, 4, 3})}));
    if (const float cap = e_.attributes().get_float("softcap", 0); cap != 0)
      scores = (scores / cap).op("Tanh") * cap;
    show(kCapped, scores);
    const Term bias = make_bias();
    scores = show(kBiased, bias ? scores + bias : scores);
    const Term weights = scores.cast(softmax_type()).op("Softmax").cast(type_);

    // The softmax of a query that sees no key is NaN, and its result must be zero. Clearing the result and
    // not the weights leaves the pattern that is fused, and lets a NaN from the data through.
    const Term blind = bias ? blind_queries(bias) : Term();
    if (shows(kProbabilities)) show(kProbabilities, cleared(weights, blind));
    const auto arranged = [&](Term term) {
      return term && is_packed_ ? term.transpose({0, 3, 1, 2, 4}) : term;
    };
    const Term y = cleared(arranged(weights.op("MatMul", {v})), arranged(blind));
    const Term width = head_size(kValue, key_heads_);
    set_output(is_packed_ ? y.reshape_to({batch_, queries_, query_heads_ * width})
                          : y.reshape_to({batch_, query_heads_, queries_, width}),
               kResult);
  }

 private:
  /// Whether the inputs are [batch, tokens, heads * size] and not [batch, heads, tokens, size].
  bool has_packed_heads() const {
    std::optional<std::int64_t> rank;
    for (const Input input : {kQuery, kKey, kValue}) {
      if (!e_.input(input).type().dims) continue;
      e_.require(e_.input(input).rank() == rank.value_or(e_.input(input).rank()),
                 "Q, K and V differ in rank");
      rank = e_.input(input).rank();
    }
    if (!rank) return e_.attributes().has("q_num_heads");
    e_.require(*rank == 3 || *rank == 4, "Q, K and V must have 3 or 4 dimensions, not {}", *rank);
    return *rank == 3;
  }

  /// Unlike `Term::size`, it is known to be one element even if the rank is not known.
  Term size_of(Input input, std::int64_t axis) const {
    return e_.input(input).shape().op("Gather", {e_.ints({axis})});
  }

  Term head_count(std::string_view name, Input input) const {
    if (!is_packed_ && e_.attributes().get_int(name, 0) == 0) return size_of(input, 1);
    const std::int64_t count = e_.attributes().required<std::int64_t>(name);
    e_.require(count > 0, "'{}' must be positive, not {}", name, count);
    return e_.ints({count});
  }

  Term head_size(Input input, Term heads) const {
    return is_packed_ ? size_of(input, 2) / heads : size_of(input, 3);
  }

  /// The one element of a size, as far as it is known.
  static Dim known(Term size) {
    return size.type().contents ? size.type().contents->front() : Dim::unknown();
  }

  void check_inputs() const {
    const auto has = [&](Input input) { return static_cast<bool>(e_.input(input)); };
    e_.require(e_.input(kQuery).dtype() == e_.input(kKey).dtype(), "Q and K differ in their element types");
    e_.require(has(kPastKey) == has(kPastValue), "'past_key' and 'past_value' must come together");
    e_.require(!has(kPastKey) || !has(kKeyCounts), "'nonpad_kv_seqlen' cannot be used with 'past_key'");
    e_.require(may_equal(known(group_) * known(key_heads_), known(query_heads_)),
               "{} query heads cannot share {} key heads", known(query_heads_), known(key_heads_));
    const std::int64_t mode = e_.attributes().get_int("qk_matmul_output_mode", kProduct);
    e_.require(mode >= kProduct && mode <= kProbabilities, "'qk_matmul_output_mode' must be 0 to 3, not {}",
               mode);
  }

  Term split_heads(Input input, Term group, Term size) const {
    const Term x = e_.input(input);
    if (!is_packed_) return x.reshape_to({batch_, key_heads_, group, size_of(input, 2), size});
    return x.reshape_to({batch_, size_of(input, 1), key_heads_, group, size}).transpose({0, 2, 3, 1, 4});
  }

  /// The keys or the values, behind those of earlier calls.
  Term with_past(Input input, Input past, Output present) const {
    Term heads = split_heads(input, one_, head_size(input, key_heads_));
    if (e_.input(past)) {
      const Term all = e_.input(past).op("Concat", {heads.squeeze({2})}, {{"axis", std::int64_t{2}}});
      e_.set_output(all, present);
      heads = all.unsqueeze({2});
    } else if (e_.has_output(present)) {
      e_.set_output(heads.squeeze({2}), present);
    }
    return heads.cast(type_);
  }

  Term number(double value) const { return e_.constant(Tensor::from(std::vector{value}, {})).cast(type_); }

  /// What is added to the scores, if anything.
  Term make_bias() const {
    const Term mask = e_.input(kMask) ? additive_mask() : Term();
    const Term visible = visible_keys();
    return visible ? visible.op("Where", {mask ? mask : number(0), number(kHidden)}) : mask;
  }

  Term additive_mask() const {
    const Term given = e_.input(kMask);
    e_.require(!given.type().dims || given.rank() <= 4, "the mask has more than 4 dimensions");
    const Term sizes = e_.ints({1, 1, 1, 1}).op("Concat", {given.shape()}, {{"axis", std::int64_t{0}}});
    const auto size = [&](std::int64_t axis) { return sizes.op("Gather", {e_.ints({axis})}); };
    const Term is_shared = size(-3).op("Equal", {one_});
    const auto unless_shared = [&](Term count) {
      return known(size(-3)).is(1) ? one_ : is_shared.op("Where", {one_, count});
    };
    const Term bias =
        given.dtype() == DataType::Bool ? given.op("Where", {number(0), number(kHidden)}) : given.cast(type_);
    const Term mask =
        bias.reshape_to({size(-4), unless_shared(key_heads_), unless_shared(group_), size(-2), size(-1)});
    // From opset 24, a mask that is too short hides the keys past its end.
    if (e_.node().opset < 24 || given.type().has_rank(0) || same(known(size(-1)), known(keys_))) return mask;
    const Term missing = (keys_ - size(-1)).op("Max", {e_.ints({0})});
    const Term pads = e_.ints({0}).op("Concat", {missing}, {{"axis", std::int64_t{0}}});
    return mask.op("Pad", {pads, number(kHidden), e_.ints({4})});
  }

  std::int64_t window(std::string_view name) const {
    const std::int64_t size = e_.attributes().get_int(name, -1);
    e_.require(size >= -1, "'{}' must be at least -1, not {}", name, size);
    return size;
  }

  Term positions(Term count) const {
    return e_.op("Range", {e_.integer(0), count.squeeze({0}), e_.integer(1)});
  }

  /// Which keys each query may see by their positions; nothing if all.
  Term visible_keys() const {
    const std::int64_t left = window("left_window_size");
    std::int64_t right = window("right_window_size");
    if (e_.attributes().get_flag("is_causal")) right = 0;
    if (left < 0 && right < 0 && !e_.input(kKeyCounts)) return {};

    Term visible;
    const auto restrict_to = [&](Term condition) {
      visible = visible ? visible.op("And", {condition}) : condition;
    };
    const Term key = positions(keys_);
    Term offset = e_.input(kPastKey) ? size_of(kPastKey, 2) : e_.ints({0});
    if (e_.input(kKeyCounts)) {
      const Term counts = e_.input(kKeyCounts).reshape_to({batch_, e_.ints({1, 1, 1, 1})});
      restrict_to(key.op("Less", {counts}));
      offset = counts - queries_;
    }
    if (left < 0 && right < 0) return visible;
    const Term query = positions(queries_).unsqueeze({0, 1, 2, 4}) + offset;
    if (left >= 0) restrict_to((query - e_.integer(left)).op("LessOrEqual", {key}));
    if (right >= 0) restrict_to((key - e_.integer(right)).op("LessOrEqual", {query}));
    return visible;
  }

  /// Which queries see no key; nothing if there can be none, as when the bias is only causal.
  Term blind_queries(Term bias) const {
    if (!e_.input(kMask) && !e_.input(kKeyCounts) && window("left_window_size") < 0) return {};
    const Term largest = bias.reduce("ReduceMax", {4}).cast(softmax_type());
    return largest.op("Equal", {largest.scalar(kHidden)});
  }

  Term cleared(Term value, Term rows) const { return rows ? rows.op("Where", {number(0), value}) : value; }

  DataType softmax_type() const {
    const std::int64_t number =
        e_.attributes().get_int("softmax_precision", static_cast<std::int64_t>(type_));
    const DataType type = data_type_from_onnx(number).value_or(DataType::Undefined);
    e_.require(is_floating_point(type) && bit_width(type) >= 16,
               "'softmax_precision' is {}, which is not a floating-point type of 16 bits or more", number);
    return type;
  }

  bool shows(Stage stage) const {
    return e_.has_output(kScores) && e_.attributes().get_int("qk_matmul_output_mode", kProduct) == stage;
  }

  Term show(Stage stage, Term scores) const {
    if (shows(stage)) set_output(scores.reshape_to({batch_, query_heads_, queries_, keys_}), kScores);
    return scores;
  }

  void set_output(Term value, Output output) const {
    e_.set_output(value.cast(e_.input(kQuery).dtype()), output);
  }

  Expansion& e_;
  DataType type_;
  bool is_packed_;
  // Sizes, as int64 vectors of one element.
  Term one_;
  Term batch_;
  Term queries_;
  Term keys_;
  Term query_heads_;
  Term key_heads_;
  Term group_;
};

}  // namespace

void expand_attention(Expansion& e) { AttentionExpansion(e).run(); }

}  // namespace ferrule::detail
