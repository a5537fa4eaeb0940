#include "terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <utility>

#include "ferrule/error.hpp"
#include "ferrule/text.hpp"

namespace ferrule::cli {
namespace {

// One long name should push its own row aside, and not every row.
constexpr std::size_t kWidestColumn = 48;

std::size_t code_points(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

std::string with_unit(double amount, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; amount >= 999.5 && unit + 1 != units.end(); ++unit) amount /= step;
  return amount >= 999.5 ? fmt::format("{:.0f}{}", amount, *unit) : fmt::format("{:.3g}{}", amount, *unit);
}

std::string to_text(const Json& document) {
  return document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  cells.resize(alignment_.size());
  rows_.push_back(std::move(cells));
}

void Table::add_with_lines(std::vector<std::string> cells, std::string_view message) {
  cells.resize(alignment_.size());
  for (std::size_t start = 0; start <= message.size();) {
    const std::size_t end = std::min(message.find('\n', start), message.size());
    cells.back() = message.substr(start, end - start);
    add(std::exchange(cells, std::vector<std::string>(alignment_.size())));
    start = end + 1;
  }
}

void Table::print() const {
  if (rows_.empty()) return;
  std::vector<std::size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(code_points(row[column]), kWidestColumn));
    }
  }
  fmt::print("{}\n", printable(title_));
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += alignment_[column] == '>' ? fmt::format("  {:>{}}", row[column], widths[column])
                                        : fmt::format("  {:<{}}", row[column], widths[column]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string format_seconds(double seconds) {
  return with_unit(seconds * 1e9, 1000, {" ns", " us", " ms", " s"});
}

std::string format_bytes(std::uint64_t bytes) {
  return with_unit(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB", " TiB"});
}

std::string format_count(double count) { return with_unit(count, 1000, {"", " k", " M", " G", " T", " P"}); }

std::string format_plural(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_same_name(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

std::string shortened(const std::string& text, std::size_t length) {
  if (text.size() <= length) return text;
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;  // Not inside a UTF-8 sequence.
  return text.substr(0, length) + "...";
}

void print_json(const Json& document) { fmt::print("{}", to_text(document)); }

void flush_output() {
  if (std::fflush(stdout) != 0) throw Error(ErrorCode::Io, "cannot write to standard output");
}

void print_note(std::string_view text) {
  std::fputs(fmt::format("note: {}\n", printable(text)).c_str(), stderr);
}

void print_error(std::string_view code, std::string_view message, bool json) {
  std::string text = "error: ";
  for (const char c : message) text += c == '\n' ? std::string_view("\n       ") : std::string_view(&c, 1);
  // Unlike fmt::print, fputs does not throw if the stream is what failed.
  std::fputs((text + '\n').c_str(), stderr);
  if (json) std::fputs(to_text({{"error", {{"code", code}, {"message", message}}}}).c_str(), stdout);
}

}  // namespace ferrule::cli
