#include "json_numbers.hpp"

#include <algorithm>

#include "terminal.hpp"

namespace ferrule::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kDelimiters = "[]{},:\" \t\r\n";

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

void append_word(std::string_view word, std::string& result) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (result.empty() && word.starts_with(kByteOrderMark)) word.remove_prefix(kByteOrderMark.size());
  std::string_view rest = word;
  const std::string_view sign = word.starts_with('-') ? "-" : "";
  if (word.starts_with('-') || word.starts_with('+')) rest.remove_prefix(1);
  if (is_same_name(rest, "nan")) {
    result += "\"NaN\"";
  } else if (is_same_name(rest, "inf") || is_same_name(rest, "infinity")) {
    result.append("\"").append(sign).append("Infinity\"");
  } else {
    std::string_view whole = take_digits(rest);
    if (rest.starts_with('.')) rest.remove_prefix(1);
    const std::string_view fraction = take_digits(rest);
    const bool ends_well = rest.empty() || rest.starts_with('e') || rest.starts_with('E');
    if (!ends_well || (whole.empty() && fraction.empty())) return void(result += word);
    // [1,000] and [1,050.25] are likelier one number than two, so zeros after a comma stay, and are refused.
    if (!result.ends_with(',') || whole == "0")
      whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
    result.append(sign).append(whole.empty() ? "0" : whole);
    // Without a fraction of zeros, an integer past 2^53 keeps all its digits.
    const bool is_zero = whole.empty() && !sign.empty() && !fraction.empty();
    if (is_zero || fraction.find_first_not_of('0') != std::string_view::npos)
      result.append(".").append(fraction);
    result += rest;
  }
}

}  // namespace

std::string with_standard_numbers(std::string_view json) {
  std::string result;
  result.reserve(json.size());
  while (!json.empty()) {
    std::size_t length = std::min(json.find_first_of(kDelimiters), json.size());
    if (length > 0) {
      append_word(json.substr(0, length), result);
    } else {
      for (length = 1; json[0] == '"' && length < json.size() && json[length] != '"';)
        length += json[length] == '\\' ? 2 : 1;
      length = std::min(length + (json[0] == '"' ? 1 : 0), json.size());
      result += json.substr(0, length);
    }
    json.remove_prefix(length);
  }
  return result;
}

}  // namespace ferrule::cli
