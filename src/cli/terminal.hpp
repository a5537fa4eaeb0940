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

/// Prints ASCII only. Bytes that are not UTF-8 become U+FFFD.
void print_json(const Json& document);

/// Says what went wrong on standard error, and with `json` on standard output too.
void print_error(std::string_view code, std::string_view message, bool json);

}  // namespace ferrule::cli
