// StringSplit and Tokenizer, which cut each string into a row of pieces.
#include <re2/re2.h>

#include <algorithm>
#include <optional>

#include "base/slices.hpp"
#include "ops/attribute_lists.hpp"
#include "providers/cpu/text.hpp"

namespace ferrule::detail::cpu {
namespace {

using Pieces = std::vector<std::string_view>;

std::vector<Pieces> cut_each(const KernelContext& context, FunctionRef<Pieces(std::string_view)> cut) {
  const auto texts = context.input(0).values<std::string>();
  std::vector<Pieces> rows(texts.size());
  context.threads().for_ranges(std::ssize(texts), kStringCost, [&](std::int64_t begin, std::int64_t end) {
    std::transform(texts.begin() + begin, texts.begin() + end, rows.begin() + begin, cut);
  });
  return rows;
}

/// Makes the rows the first output, padded to the longest.
void write_rows(const KernelContext& context, const std::vector<Pieces>& rows, std::string_view padding) {
  std::int64_t width = 0;
  for (const Pieces& row : rows) width = std::max(width, std::ssize(row));
  const Shape& shape = context.input(0).shape();
  auto* y =
      context.allocate_output(0, DataType::String, with_axis(shape, shape.rank(), width)).data<std::string>();
  context.threads().for_ranges(std::ssize(rows), kStringCost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      std::fill(std::ranges::copy(rows.begin()[i], y + i * width).out, y + (i + 1) * width, padding);
  });
}

/// A negative `cuts` is no limit.
Pieces split_at(std::string_view text, std::string_view delimiter, std::int64_t cuts) {
  Pieces pieces;
  while (std::ssize(pieces) != cuts) {
    const std::size_t found = text.find(delimiter);
    if (found == std::string_view::npos) break;
    pieces.push_back(text.substr(0, found));
    text.remove_prefix(found + delimiter.size());
  }
  pieces.push_back(text);
  return pieces;
}

Pieces split_words(std::string_view text, std::int64_t cuts) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  Pieces pieces;
  while (!text.empty()) {
    text.remove_prefix(text.find_first_not_of(kSpace));
    pieces.push_back(std::ssize(pieces) == cuts ? text : text.substr(0, text.find_first_of(kSpace)));
    text.remove_prefix(pieces.back().size());
  }
  return pieces;
}

void run_split(const KernelContext& context) {
  const std::string_view delimiter = context.attributes().get_string("delimiter", "");
  const std::int64_t cuts = context.attributes().get_int("maxsplit", -1);
  const std::vector<Pieces> rows = cut_each(context, [&](std::string_view text) {
    return delimiter.empty() ? split_words(text, cuts) : split_at(text, delimiter, cuts);
  });
  write_rows(context, rows, "");
  Tensor& counts = context.allocate_output(1, DataType::Int64, context.input(0).shape());
  std::ranges::transform(rows, counts.data<std::int64_t>(),
                         [](const Pieces& row) { return std::ssize(row); });
}

std::int64_t count_characters(std::string_view text) {
  std::int64_t count = 0;
  for (; !text.empty(); ++count) take_character(text);
  return count;
}

/// Where the character after the one at `offset` starts. At the end of the text, it is past the end.
std::size_t after_character(std::string_view text, std::size_t offset) {
  if (offset == text.size()) return offset + 1;
  std::string_view rest = text.substr(offset);
  take_character(rest);
  return text.size() - rest.size();
}

struct Match {
  std::size_t begin;
  std::size_t end;
};

std::optional<Match> find_match(const RE2& pattern, std::string_view text, std::size_t from) {
  re2::StringPiece found;
  if (from >= text.size() ||
      !pattern.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &found, 1))
    return std::nullopt;
  const auto begin = static_cast<std::size_t>(found.data() - text.data());
  return Match{begin, begin + found.size()};
}

class TokenizerKernel final : public Kernel {
 public:
  explicit TokenizerKernel(const Attributes& attributes)
      : marks_(attributes.required<std::int64_t>("mark") != 0),
        min_length_(attributes.required<std::int64_t>("mincharnum")),
        padding_(attributes.required<std::string>("pad_value")) {
    const auto separators = listed<std::string>(attributes, "separators");
    const std::string_view token = attributes.get_string("tokenexp", "");
    if (separators.empty() == token.empty())
      fail(ErrorCode::InvalidModel, "it needs either 'separators' or 'tokenexp'");
    const bool by_character = token == "." || (separators.size() == 1 && separators[0].empty());
    if (min_length_ < 1 || (by_character && min_length_ > 1))
      fail(ErrorCode::InvalidModel, "'mincharnum' must be positive, and 1 for single characters");
    if (by_character) return;
    if (!token.empty()) token_ = compile_pattern(token);
    for (const std::string& separator : separators) separators_.push_back(compile_pattern(separator));
  }

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    std::vector<Pieces> rows = cut_each(context, [&](std::string_view text) {
      count_characters(text);  // Refuses malformed text.
      return token_ ? find_tokens(text) : separators_.empty() ? characters(text) : separate(text);
    });
    // If no string has a token, there are no marks either.
    if (marks_ && !std::ranges::all_of(rows, &Pieces::empty)) {
      for (Pieces& row : rows) {
        row.insert(row.begin(), "\x02");
        row.emplace_back("\x03");
      }
    }
    write_rows(context, rows, padding_);
  }

 private:
  bool keep(std::string_view token, Pieces& tokens) const {
    if (count_characters(token) < min_length_) return false;
    tokens.push_back(token);
    return true;
  }

  static Pieces characters(std::string_view text) {
    Pieces tokens;
    for (std::size_t at = 0; at < text.size(); at += tokens.back().size())
      tokens.push_back(text.substr(at, after_character(text, at) - at));
    return tokens;
  }

  Pieces find_tokens(std::string_view text) const {
    Pieces tokens;
    std::size_t from = 0;
    while (const auto match = find_match(*token_, text, from)) {
      const bool is_kept = keep(text.substr(match->begin, match->end - match->begin), tokens);
      from = is_kept ? match->end : after_character(text, match->begin);
    }
    return tokens;
  }

  /// Each separator cuts the tokens that those before it left.
  Pieces separate(std::string_view whole) const {
    Pieces tokens{whole};
    for (const auto& separator : separators_) {
      for (const std::string_view text : std::exchange(tokens, {})) {
        std::size_t start = 0;
        std::size_t from = 0;
        while (const auto match = find_match(*separator, text, from)) {
          keep(text.substr(start, match->begin - start), tokens);
          start = match->end;
          from = match->begin == match->end ? after_character(text, start) : start;
        }
        keep(text.substr(start), tokens);
      }
    }
    return tokens;
  }

  bool marks_;
  std::int64_t min_length_;
  std::string padding_;
  std::unique_ptr<const RE2> token_;
  std::vector<std::unique_ptr<const RE2>> separators_;
};

}  // namespace

void add_token_kernels(KernelRegistry& registry) {
  registry.add("StringSplit", 20, dynamic_kernel(run_split));
  registry.add("Tokenizer", kMicrosoftDomain, 1,
               {[](KernelSetup& setup) { return std::make_unique<TokenizerKernel>(setup.attributes()); }});
}

}  // namespace ferrule::detail::cpu
