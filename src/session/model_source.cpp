#include "session/model_source.hpp"

#include <sys/stat.h>

#include <set>

#include "onnx/reader.hpp"

namespace ferrule::detail {
namespace {

namespace fs = std::filesystem;

fs::path pinned(const fs::path& path) {
  std::error_code error;
  fs::path absolute = fs::absolute(path.empty() ? "." : path, error);
  return error ? path : absolute;
}

void add_locations(const Graph& graph, std::set<std::string>& locations) {
  for (const Edge* edge : graph.edges()) {
    if (const auto* data = edge->weight ? std::get_if<ExternalData>(&edge->weight->source) : nullptr)
      locations.insert(data->location);
  }
  for (const Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs) add_locations(*subgraph.graph, locations);
  }
}

}  // namespace

Model ModelSource::read(const Options& options) {
  require_unchanged();
  if (is_file_) watch(path_);
  Model model = is_file_ ? read_model(path_, options) : read_model(copy_.empty() ? bytes_ : copy_, options);
  std::set<std::string> locations;
  add_locations(*model.graph, locations);
  // Every place that is searched counts, since a new file in an earlier one hides the old.
  for (const std::string& location : locations) {
    if (is_file_) watch(path_.parent_path() / location);
    for (const fs::path& folder : options.external_data_folders) watch(folder / location);
  }
  return model;
}

void ModelSource::require_unchanged() const {
  for (const auto& [file, stamp] : stamps_) {
    const Stamp now = stamp_of(file);
    if (now == stamp) continue;
    fail(ErrorCode::Io, "{} has {} since the session read it. Make a new session.", quote(file.string()),
         now == Stamp{} ? "gone" : "changed");
  }
}

void ModelSource::detach(Options& options) {
  if (is_file_) path_ = pinned(path_);
  copy_.assign(bytes_.begin(), bytes_.end());
  bytes_ = {};
  for (fs::path& folder : options.external_data_folders) folder = pinned(folder);
}

ModelSource::Stamp ModelSource::stamp_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return {};
  // The time of the last change, which unlike that of the last write no program can set back.
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return {static_cast<std::int64_t>(status.st_dev), static_cast<std::int64_t>(status.st_ino), status.st_size,
          changed.tv_sec, changed.tv_nsec};
}

void ModelSource::watch(const fs::path& file) { stamps_.emplace(pinned(file), stamp_of(file)); }

}  // namespace ferrule::detail
