// Operators on strings, and the tokenizer that scikit-learn's exporter borrows from ONNX Runtime.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/attributes.hpp"

namespace ferrule::detail {

enum class CaseChange : std::uint8_t { None, Lower, Upper };
CaseChange case_change(const Attributes& attributes);

/// TfIdfVectorizer's. The lists view the node's attributes.
struct NgramParams {
  enum class Mode : std::uint8_t { Tf, Idf, TfIdf };

  Mode mode = Mode::Tf;
  std::int64_t min_length = 1;
  std::int64_t max_length = 1;
  std::int64_t max_skip = 0;
  /// The int64s or strings of all n-grams, and the bounds of those of length 1, 2 and so on.
  Tensor pool{};
  Ints bounds{};
  /// One for each n-gram. Without weights, each is 1.
  std::span<const std::int64_t> columns{};
  std::span<const float> weights{};
  std::int64_t width = 0;
};
NgramParams ngram_params(const Attributes& attributes);

}  // namespace ferrule::detail
