#include "npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/text.hpp"
#include "refuse.hpp"

namespace ferrule::cli {
namespace {

struct Code {
  DataType type;
  std::string_view text;
};

constexpr Code kCodes[] = {
    {DataType::Bool, "b1"},      {DataType::Int8, "i1"},        {DataType::Int16, "i2"},
    {DataType::Int32, "i4"},     {DataType::Int64, "i8"},       {DataType::UInt8, "u1"},
    {DataType::UInt16, "u2"},    {DataType::UInt32, "u4"},      {DataType::UInt64, "u8"},
    {DataType::Float16, "f2"},   {DataType::Float32, "f4"},     {DataType::Float64, "f8"},
    {DataType::Complex64, "c8"}, {DataType::Complex128, "c16"},
};

// The elements start at a multiple of this.
constexpr std::size_t kHeaderAlignment = 64;

struct Header {
  /// Such as "f4" or "U12".
  std::string_view code;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape{};
};

[[noreturn]] void refuse_header() { refuse("its header is damaged. Save the array again with numpy.save."); }

std::string_view take(std::string_view& text, std::size_t size) {
  if (text.size() < size) refuse("it is cut short. Save or copy it again.");
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(size);
  return taken;
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view value_of(std::string_view key, std::string_view header) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) refuse_header();
  return skip(header.substr(colon + 1), " ");
}

template <typename Number>
Number take_number(std::string_view& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) refuse_header();
  text.remove_prefix(end - text.data());
  return number;
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) refuse_header();
  Shape shape;
  // Python 2 wrote long integers as 3L.
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    shape.push_back(take_number<std::int64_t>(text));
  }
  return shape;
}

Header take_header(std::string_view& file) {
  if (file.starts_with("PK"))
    refuse("it is an archive, such as a .npz file. Save one array with numpy.save.");
  if (!file.starts_with(kNpyMagic)) refuse("it is not a .npy file. Save the array with numpy.save.");
  const int version = static_cast<unsigned char>(take(file, kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > 3) refuse("it has .npy version {}; Ferrule reads versions 1 to 3.", version);
  std::uint32_t size = 0;
  const std::string_view size_bytes = take(file, version == 1 ? 2 : 4);
  std::memcpy(&size, size_bytes.data(), size_bytes.size());
  const std::string_view text = take(file, size);

  std::string_view descr = value_of("descr", text);
  if (descr.starts_with('[')) refuse("it holds a structured array. Save each field on its own.");
  descr = skip(descr, "'\"");
  descr = descr.substr(0, descr.find_first_of("'\""));
  return {.code = skip(descr, "<>|="),
          .big_endian = descr.starts_with('>'),
          .fortran_order = value_of("fortran_order", text).starts_with("True"),
          .shape = parse_shape(value_of("shape", text))};
}

DataType data_type(std::string_view code, DataType declared) {
  const auto* known = std::ranges::find(kCodes, code, &Code::text);
  if (known != std::end(kCodes)) return known->type;
  if (code.starts_with('U') || code.starts_with('S')) return DataType::String;
  if (code.starts_with('O')) refuse("it holds pickled objects. Save an array of numbers or of dtype str.");
  if (code == "f1") return DataType::Float8E5M2;
  const bool is_nameless = declared > DataType::Complex128 && bit_width(declared) >= 8;
  if (is_nameless && code == fmt::format("V{}", bit_width(declared) / 8)) return declared;
  refuse("Ferrule cannot read its dtype, '{}'. Cast it to the model's type, or use a .pb or .json file.",
         printable(code));
}

std::size_t item_size(std::string_view code) {
  const std::size_t unit = take(code, 1) == "U" ? sizeof(char32_t) : 1;
  return unit * take_number<std::uint32_t>(code);
}

void swap_bytes(std::string& data, std::string_view code) {
  if (code.starts_with('S')) return;
  std::size_t unit = code.starts_with('U') ? sizeof(char32_t) : item_size(code);
  if (code.starts_with('c')) unit /= 2;
  for (std::size_t at = 0; at < data.size(); at += unit) std::reverse(&data[at], &data[at] + unit);
}

std::string to_row_major(std::string_view data, const Shape& shape, std::size_t item) {
  std::string result(data.size(), '\0');
  for (std::size_t from = 0; from < data.size(); from += item) {
    std::size_t to = 0;
    for (std::size_t rest = from / item; const std::size_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    data.copy(&result[to * item], item, from);
  }
  return result;
}

// An element is padded with zeros to the width of the longest.
std::string to_text(std::string_view item, bool is_utf32) {
  if (!is_utf32) return std::string(item.substr(0, item.find_last_not_of('\0') + 1));
  std::u32string wide(item.size() / sizeof(char32_t), U'\0');
  std::memcpy(wide.data(), item.data(), item.size());
  wide.erase(wide.find_last_not_of(U'\0') + 1);
  try {
    const std::u8string text = std::filesystem::path(wide).u8string();  // The standard library's transcoder.
    return {text.begin(), text.end()};
  } catch (const std::system_error&) {
    refuse("it holds a string that is not Unicode.");
  }
}

}  // namespace

Tensor parse_npy(std::string_view file, DataType declared) {
  const Header header = take_header(file);
  const DataType type = data_type(header.code, declared);
  const std::size_t item = item_size(header.code);
  const auto count = static_cast<std::size_t>(header.shape.element_count());
  if (count > file.size() / std::max<std::size_t>(item, 1)) {
    refuse("it is cut short: {} bytes are too few for {}{}. Save or copy it again.", file.size(),
           to_string(type), to_string(header.shape));
  }

  // Several arrays may be saved into one file, of which NumPy too reads the first.
  if (const std::string_view rest = file.substr(count * item);
      !rest.empty() && !rest.starts_with(kNpyMagic)) {
    refuse("it is {} bytes too long for {}{}, as after a change of line ends. Copy it again, as binary.",
           rest.size(), to_string(type), to_string(header.shape));
  }

  const std::string_view stored = file.substr(0, count * item);
  std::string data = header.fortran_order ? to_row_major(stored, header.shape, item) : std::string(stored);
  if (header.big_endian) swap_bytes(data, header.code);
  Tensor tensor = Tensor::empty(type, header.shape);
  if (type == DataType::String) {
    for (std::string_view rest = data; std::string& text : tensor.values<std::string>()) {
      text = to_text(take(rest, item), header.code.starts_with('U'));
    }
  } else {
    data.copy(reinterpret_cast<char*>(tensor.bytes()), tensor.byte_size());
  }
  return tensor;
}

bool npy_can_hold(DataType type) { return std::ranges::find(kCodes, type, &Code::type) != std::end(kCodes); }

void write_npy(const Tensor& tensor, std::ostream& out) {
  const Shape& shape = tensor.shape();
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                                   std::ranges::find(kCodes, tensor.dtype(), &Code::type)->text,
                                   fmt::join(shape, ", "), shape.rank() == 1 ? "," : "");
  const std::size_t preamble = kNpyMagic.size() + 4;
  header.append(kHeaderAlignment - 1 - (preamble + header.size()) % kHeaderAlignment, ' ') += '\n';
  out << kNpyMagic << '\1' << '\0' << static_cast<char>(header.size() % 256)
      << static_cast<char>(header.size() / 256) << header;
  out.write(reinterpret_cast<const char*>(tensor.bytes()), static_cast<std::streamsize>(tensor.byte_size()));
}

}  // namespace ferrule::cli
