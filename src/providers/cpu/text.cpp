// StringConcat, RegexFullMatch and StringNormalizer.
#include "providers/cpu/text.hpp"

#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ops/attribute_lists.hpp"
#include "ops/text.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/strided_loop.hpp"

namespace ferrule::detail::cpu {
namespace {

void prepare_concat(KernelContext& context) {
  const Shape& shape = context.output().shape();
  context.set_plan(StridedLoop(shape, {broadcast_strides(context.input(0).shape(), shape),
                                       broadcast_strides(context.input(1).shape(), shape)}));
}

void run_concat(const KernelContext& context) {
  const auto& loop = context.plan<StridedLoop>();
  const auto* a = context.input(0).data<std::string>();
  const auto* b = context.input(1).data<std::string>();
  auto* y = context.output().data<std::string>();
  const StridedLoop::Offsets& steps = loop.run_steps();
  context.threads().for_ranges(loop.count(), kStringCost, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](int64_t position, const StridedLoop::Offsets& offsets, int64_t length) {
      for (int64_t i = 0; i < length; ++i)
        y[position + i].assign(a[offsets[0] + i * steps[0]]).append(b[offsets[1] + i * steps[1]]);
    });
  });
}

class MatchKernel final : public Kernel {
 public:
  explicit MatchKernel(const Attributes& attributes)
      : pattern_(compile_pattern(attributes.get_string("pattern", ""))) {}

  void run(const KernelContext& context) const override {
    const auto* x = context.input(0).data<std::string>();
    auto* y = context.output().data<bool>();
    context.threads().for_ranges(context.output().element_count(), kStringCost,
                                 [&](int64_t begin, int64_t end) {
                                   for (int64_t i = begin; i < end; ++i)
                                     y[i] = RE2::FullMatch(x[i], *pattern_);
                                 });
  }

 private:
  std::unique_ptr<const RE2> pattern_;
};

/// Unicode's mapping of one character to one, which needs no locale to be installed. Only Turkish and
/// Azerbaijani depart from it: they have an I with a dot and one without.
class CaseMapping {
 public:
  explicit CaseMapping(std::string_view locale) {
    const std::string_view language = locale.substr(0, locale.find_first_of("_-."));
    is_turkic_ = language == "tr" || language == "az";
  }

  std::string apply(CaseChange change, std::string_view text) const {
    if (change == CaseChange::None) return std::string(text);
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
      const std::int32_t given = take_character(text);
      const std::int32_t code = change == CaseChange::Lower ? lower(given) : upper(given);
      if (code < 0x80) {
        result.push_back(static_cast<char>(code));
      } else {
        std::array<utf8proc_uint8_t, 4> bytes{};
        result.append(bytes.data(), bytes.data() + utf8proc_encode_char(code, bytes.data()));
      }
    }
    return result;
  }

 private:
  std::int32_t lower(std::int32_t code) const {
    return is_turkic_ && code == 'I' ? std::int32_t{U'ı'} : utf8proc_tolower(code);
  }

  std::int32_t upper(std::int32_t code) const {
    if (is_turkic_ && code == 'i') return U'İ';
    // Unicode gives the sharp s no capital of one character, but utf8proc does.
    return code == std::int32_t{U'ß'} ? code : utf8proc_toupper(code);
  }

  bool is_turkic_ = false;
};

class NormalizerKernel final : public Kernel {
 public:
  explicit NormalizerKernel(const Attributes& attributes)
      : cases_(attributes.get_string("locale", "")),
        change_(case_change(attributes)),
        folding_(attributes.get_flag("is_case_sensitive") ? CaseChange::None : CaseChange::Lower) {
    for (const std::string& word : listed<std::string>(attributes, "stopwords"))
      stop_words_.insert(cases_.apply(folding_, word));
  }

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    std::vector<const std::string*> kept;
    for (const std::string& word : context.input(0).values<std::string>()) {
      if (stop_words_.empty() || !stop_words_.contains(cases_.apply(folding_, word))) kept.push_back(&word);
    }
    // If nothing is left, the result is one empty string.
    Shape shape = context.input(0).shape();
    shape[shape.rank() - 1] = std::max<int64_t>(std::ssize(kept), 1);
    auto* y = context.allocate_output(0, DataType::String, shape).data<std::string>();
    context.threads().for_ranges(std::ssize(kept), kStringCost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = cases_.apply(change_, *kept.begin()[i]);
    });
  }

 private:
  CaseMapping cases_;
  CaseChange change_;
  CaseChange folding_;
  std::unordered_set<std::string> stop_words_;
};

}  // namespace

std::int32_t take_character(std::string_view& text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  std::int32_t code = bytes[0];
  const utf8proc_ssize_t length = code < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text), &code);
  if (length <= 0)
    fail(ErrorCode::InvalidArgument, "a string is not UTF-8, from {} on", quote(text.substr(0, 16)));
  text.remove_prefix(static_cast<std::size_t>(length));
  return code;
}

std::unique_ptr<const RE2> compile_pattern(std::string_view pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  auto compiled = std::make_unique<const RE2>(std::string(pattern), options);
  if (!compiled->ok())
    fail(ErrorCode::InvalidModel, "the pattern {} is not valid RE2: {}", quote(pattern),
         printable(compiled->error()));
  return compiled;
}

void add_text_kernels(KernelRegistry& registry) {
  registry.add("RegexFullMatch", 20,
               [](KernelSetup& setup) { return std::make_unique<MatchKernel>(setup.attributes()); });
  registry.add("StringConcat", 20, plain_kernel(run_concat, prepare_concat));
  registry.add("StringNormalizer", 10,
               [](KernelSetup& setup) { return std::make_unique<NormalizerKernel>(setup.attributes()); });
  add_ngram_kernels(registry);
  add_token_kernels(registry);
}

}  // namespace ferrule::detail::cpu
