#include "files.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "ferrule/text.hpp"
#include "json_values.hpp"
#include "npy.hpp"
#include "refuse.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

// Well below the 255 bytes that file systems allow for a name.
constexpr std::size_t kLongestStem = 100;

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  std::array<char, 1 << 16> block;
  while (file.read(block.data(), block.size()) || file.gcount() > 0)
    content.append(block.data(), file.gcount());
  if (!file.eof()) {
    throw Error(errno == ENOENT ? ErrorCode::NotFound : ErrorCode::Io,
                fmt::format("{}.", std::strerror(errno)));
  }
  return content;
}

Value parse(std::string_view content, const std::string& extension, const ValueType& type) {
  if (content.empty()) refuse("the file is empty.");
  const bool is_npy = content.starts_with(kNpyMagic) || extension == ".npy";
  if (!is_npy && (extension == ".json" || extension.empty())) return parse_json_value(content, type);
  if (!is_npy && extension != ".pb") {
    refuse("it is not a .npy, .pb or .json file. Save the input as {} with numpy.save.", to_string(type));
  }
  if (type.kind == ValueKind::Optional) return Value::optional(parse(content, extension, type.item.at(0)));
  if (type.kind != ValueKind::Tensor)
    refuse("the model takes a {}, which needs a .json file.", to_string(type));
  return is_npy ? parse_npy(content, type.dtype) : parse_tensor_proto(std::as_bytes(std::span(content)));
}

std::string file_stem(const std::string& name) {
  std::string stem = name.empty() ? "_" : name.substr(0, kLongestStem);
  const auto is_unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(stem, is_unsafe, '_');
  // Such a file would be hidden, or be taken for an option.
  if (stem.front() == '.' || stem.front() == '-') stem.front() = '_';
  return stem;
}

std::vector<std::string> distinct_stems(const NamedValues& outputs) {
  std::set<std::string> taken;
  std::vector<std::string> stems(outputs.size());
  // Names that need no change choose first, so that "a/b" cannot take the file of "a_b".
  for (const bool unchanged : {true, false}) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const std::string& name = outputs.begin()[static_cast<std::ptrdiff_t>(index)].name;
      const std::string stem = file_stem(name);
      if ((stem == name) != unchanged) continue;
      stems[index] = stem;
      for (int copy = 2; !taken.insert(lower_case(stems[index])).second; ++copy) {
        stems[index] = fmt::format("{}-{}", stem, copy);
      }
    }
  }
  return stems;
}

fs::path write_value(const Value& value, fs::path path) {
  const bool as_npy = value.is_tensor() && npy_can_hold(value.tensor().dtype());
  path += as_npy ? ".npy" : ".json";
  // A failure must leave the file of an earlier run whole.
  const fs::path unfinished = path.parent_path() / fmt::format(".ferrule-run-{}", getpid());
  std::ofstream file(unfinished, std::ios::binary);
  if (as_npy) {
    write_npy(value.tensor(), file);
  } else {
    file << value_to_json(value).dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  }
  file.close();
  if (!file || std::rename(unfinished.c_str(), path.c_str()) != 0) {
    const std::string cause = std::strerror(errno);
    std::remove(unfinished.c_str());
    throw Error(ErrorCode::Io, fmt::format("cannot write '{}': {}.", printable(path.string()), cause));
  }
  return path;
}

}  // namespace

Value read_input(const ValueInfo& input, const fs::path& path) {
  try {
    return parse(read_file(path), lower_case(path.extension().string()), input);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("cannot read input '{}' from '{}': {}", printable(input.name),
                                          printable(path.string()), error.what()));
  }
}

std::vector<fs::path> write_outputs(const NamedValues& outputs, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error(ErrorCode::Io,
                fmt::format("cannot make the folder '{}': {}.", printable(folder.string()), error.message()));
  }
  std::vector<fs::path> paths;
  for (const std::string& stem : distinct_stems(outputs)) {
    paths.push_back(write_value(outputs[paths.size()], folder / stem));
  }
  return paths;
}

}  // namespace ferrule::cli
