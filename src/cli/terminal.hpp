// What the commands print: tables, quantities, JSON and errors.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::cli {

using Json = nlohmann::ordered_json;

/// Rows of cells in aligned columns, indented under a title. Cells may hold any bytes.
class Table {
 public:
  /// `alignment` has '<' or '>' for each column.
  Table(std::string title, std::string alignment)
      : title_(std::move(title)), alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  /// The last cell is a message, whose further lines get rows of their own.
  void add_with_lines(std::vector<std::string> cells, std::string_view message);
  /// Prints nothing if there are no rows.
  void print() const;

 private:
  std::string title_;
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

/// Three significant digits and a unit, such as "1.25 ms", "97.5 MiB" or "8.18 G".
std::string format_seconds(double seconds);
std::string format_bytes(std::uint64_t bytes);
std::string format_count(double count);
/// Such as "1 node" or "3 nodes".
std::string format_plural(std::size_t count, std::string_view noun);

/// Whether they differ at most in the case of ASCII letters.
bool is_same_name(std::string_view a, std::string_view b);
/// At most `length` bytes of `text`, with "..." in place of the rest.
std::string shortened(const std::string& text, std::size_t length);

/// Prints ASCII only. Bytes that are not UTF-8 become U+FFFD.
void print_json(const Json& document);

/// Throws if standard output cannot take what was printed.
void flush_output();

/// A remark on standard error. It is no failure if that is closed.
void print_note(std::string_view text);

/// Says what went wrong on standard error, and with `json` on standard output too.
void print_error(std::string_view code, std::string_view message, bool json);

}  // namespace ferrule::cli
