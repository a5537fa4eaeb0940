#include "onnx/file_kind.hpp"

#include <algorithm>
#include <cstddef>

namespace ferrule::detail {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::size_t offset;
  std::string_view signature;
  std::string_view description;
};

constexpr Format kFormats[] = {
    {4, "ORTM",
     "a model in ONNX Runtime's own .ort format, not ONNX. Use the .onnx file that it was converted from."},
    {4, "TFL3", "a TensorFlow Lite model, not ONNX. Convert it, for example with tf2onnx."},
    {0, "PK\x03\x04",
     "a zip archive, such as a PyTorch .pt checkpoint, not ONNX. Export the model with torch.onnx.export, or "
     "unpack the archive if it holds an .onnx file."},
    {0, "\x80\x02",
     "a Python pickle, such as an older PyTorch .pt checkpoint, not ONNX. Export the model with "
     "torch.onnx.export."},
    // The JSON header follows its 64-bit length, whose upper half is zero.
    {4, "\0\0\0\0{"sv,
     "a safetensors file, which holds weights but no graph. Export the model to ONNX, for example with "
     "torch.onnx.export or Optimum."},
    {0, "GGUF", "a GGUF file, made for llama.cpp, not ONNX. Use an ONNX export of the same model."},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model, not ONNX. Convert it, for example with tf2onnx."},
    {0, "\x93NUMPY", "a NumPy array, not a model. Pass the .onnx file as the model, and this as an input."},
    {0, "\xff\xd8\xff",
     "a JPEG image, not a model. Pass the .onnx file as the model, and the decoded pixels as an input."},
    {0, "\x89PNG",
     "a PNG image, not a model. Pass the .onnx file as the model, and the decoded pixels as an input."},
    {0, "ferrule packed weights", "a file of packed weights. Open the .onnx file beside it."},
    {0, "\x1f\x8b", "compressed with gzip. Unpack it first."},
};

/// Enough to pass over blank lines before a page, and to tell text from binary.
constexpr std::size_t kHeadSize = 256;

std::string_view head_of(Bytes file) { return as_text(file).substr(0, kHeadSize); }

bool is_html(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  const auto opens_with = [&](std::string_view tag) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; };
    return std::ranges::equal(head.substr(0, tag.size()), tag, {}, lower);
  };
  return opens_with("<!doctype html") || opens_with("<html");
}

bool is_text(std::string_view head) {
  return std::ranges::all_of(
      head, [](char c) { return (c >= ' ' && c <= '~') || c == '\t' || c == '\r' || c == '\n'; });
}

}  // namespace

std::optional<std::string_view> describe_failed_download(Bytes file) {
  const std::string_view head = head_of(file);
  if (head.empty()) return "empty. Download or export it again.";
  if (head.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, not the file that it stands for. Run `git lfs pull` in its repository.";
  }
  if (is_html(head)) {
    return "an HTML page, such as a site's preview or login page. Download it again from the link to the raw "
           "file.";
  }
  return std::nullopt;
}

std::optional<std::string_view> describe_non_model(Bytes file) {
  if (const auto description = describe_failed_download(file)) return description;
  const std::string_view head = head_of(file);
  for (const Format& format : kFormats) {
    if (head.substr(std::min(format.offset, head.size())).starts_with(format.signature))
      return format.description;
  }
  // Writers put the IR version first, and this is its key.
  if (head.front() == '\x08' && FieldReader::is_cut_short(file)) {
    return "cut short, as by a download that was interrupted. Download or export it again.";
  }
  if (is_text(head)) return "text, not an ONNX model, which is binary. Pass the .onnx file.";
  return std::nullopt;
}

}  // namespace ferrule::detail
