#include "onnx/reader.hpp"

#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/mapped_file.hpp"
#include "onnx/external_data.hpp"
#include "onnx/file_kind.hpp"
#include "onnx/graph_builder.hpp"
#include "onnx/model_proto.hpp"

namespace ferrule::detail {
namespace {

namespace fs = std::filesystem;

// Field 14 of a model, with a length.
constexpr std::byte kMetadataTag{14U << 3U | 2U};

/// Says what the bytes are, where that is known, rather than at which field parsing them failed.
ModelProto parse_or_identify(Bytes bytes, TensorReader& tensors) {
  try {
    return parse_model(bytes, tensors);
  } catch (const Error&) {
    if (const auto description = describe_non_model(bytes)) {
      fail(ErrorCode::InvalidModel, "it is {}", *description);
    }
    throw;
  }
}

/// `path` is empty, and `file` null, for a model given as bytes.
Model read(Bytes bytes, const fs::path& path, std::shared_ptr<const MappedFile> file,
           const Options& options) {
  const CustomTable custom(options.custom_operators);
  try {
    Model model;
    model.weights = std::make_unique<ExternalDataResolver>(path, options.external_data_folders);
    TensorReader tensors(std::move(file), *model.weights);
    const ModelProto proto = parse_or_identify(bytes, tensors);
    model.info = proto.info;
    model.starts_with_metadata = bytes.front() == kMetadataTag;
    model.graph = build_graph(proto, *model.weights, custom, model.info);
    return model;
  } catch (const Error& error) {
    fail(error.code(), "cannot load {}: {}", path.empty() ? "the model" : quote(path.string()), error.what());
  }
}

/// People pass the folder of a download, so the message names a model in it.
[[noreturn]] void throw_folder(const fs::path& folder) {
  fs::path example;
  for (const fs::path& place : {folder, folder / "onnx"}) {
    std::error_code error;
    for (fs::directory_iterator entry(place, error); entry != fs::directory_iterator();
         entry.increment(error)) {
      const fs::path& path = entry->path();
      if (path.extension() == ".onnx" && (example.empty() || path < example)) example = path;
    }
  }
  fail(ErrorCode::Io, "cannot load {}: it is a folder. Pass the path of an .onnx file{}.",
       quote(folder.string()), example.empty() ? "" : ", such as " + quote(example.string()));
}

}  // namespace

bool is_model_proto(std::span<const std::byte> bytes) {
  try {
    const ExternalDataResolver weights({}, {});
    TensorReader tensors(nullptr, weights);
    parse_model(bytes, tensors);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Model read_model(const fs::path& path, const Options& options) {
  if (std::error_code error; fs::is_directory(path, error)) throw_folder(path);
  const auto file = std::make_shared<const MappedFile>(path);
  return read(file->bytes(), path, file, options);
}

Model read_model(std::span<const std::byte> bytes, const Options& options) {
  return read(bytes, {}, nullptr, options);
}

}  // namespace ferrule::detail
