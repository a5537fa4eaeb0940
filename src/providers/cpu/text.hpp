// What the kernels for text share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "runtime/kernel_registry.hpp"

namespace re2 {
class RE2;
}

namespace ferrule::detail::cpu {

/// What a typical string costs, for `Threads::for_ranges`.
inline constexpr std::int64_t kStringCost = 128;

/// Removes the first character of a text that has one, and gives its code point. Malformed UTF-8 is an
/// `InvalidArgument` error.
std::int32_t take_character(std::string_view& text);

/// A malformed pattern is an `InvalidModel` error. Of several alternatives, the longest match is found.
std::unique_ptr<const re2::RE2> compile_pattern(std::string_view pattern);

void add_ngram_kernels(KernelRegistry& registry);
void add_token_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
