#include "onnx/external_data.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <system_error>

#include "base/fail.hpp"
#include "onnx/file_kind.hpp"

namespace ferrule::detail {
namespace {

namespace fs = std::filesystem;

/// Absent if there is no such file. Not `weakly_canonical`: that turns "missing/../link" into a link that it
/// has not followed.
std::optional<fs::path> real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) return std::nullopt;
  return real;
}

/// Absolute, so that a later change of the working directory does not move it.
fs::path pinned(const fs::path& folder) {
  std::error_code error;
  const fs::path absolute = fs::absolute(folder.empty() ? "." : folder, error);
  if (error) return folder;
  // Not `lexically_normal`: after a link, ".." does not undo the part before it.
  fs::path plain;
  for (const fs::path& part : absolute) {
    if (!part.empty() && part != ".") plain /= part;
  }
  return plain;
}

bool lies_in_any(const fs::path& file, const std::vector<fs::path>& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& folder) {
    return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
  });
}

/// The Hugging Face cache keeps a model as `<cache>/models--org--name/snapshots/<commit>/...`, a link into
/// its repository's `blobs`, whose entries may in turn link into `<cache>/blobs`. The stores are not
/// resolved, or a downloaded folder could allow any other by linking its `blobs` there.
void add_blob_stores(const fs::path& model_folder, std::vector<fs::path>& folders) {
  for (fs::path folder = model_folder; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" && repository.filename().string().find("s--") != std::string::npos) {
      folders.push_back(repository / "blobs");
      folders.push_back(repository.parent_path() / "blobs");
    }
  }
}

bool leaves_its_folder(const fs::path& location) {
  return location.has_root_path() || std::find(location.begin(), location.end(), "..") != location.end();
}

[[noreturn]] void throw_refused(const std::string& location, std::string_view reason) {
  fail(ErrorCode::InvalidModel,
       "the external data location {} {}. If you trust the model, allow the file's folder with the option "
       "external_data_folders.",
       quote(location), reason);
}

std::shared_ptr<const MappedFile> map_data_file(const fs::path& path, const std::string& location) {
  // Opening a named pipe would wait for ever.
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    fail(ErrorCode::Io, "the external data {} is a folder or a device. Put the model's data file at {}.",
         quote(location), quote(path.string()));
  }
  auto file = std::make_shared<const MappedFile>(path);
  // Checked at once, since a small weight fits inside a pointer or a page and would be read from its text.
  if (const auto description = describe_failed_download(file->bytes())) {
    fail(ErrorCode::InvalidModel, "cannot read the external data {}: it is {}", quote(location),
         *description);
  }
  return file;
}

}  // namespace

ExternalDataResolver::ExternalDataResolver(const fs::path& model, std::span<const fs::path> added_folders) {
  if (!model.empty()) {
    searched_.push_back(pinned(model.parent_path()));
    if (const auto folder = real_path(searched_.back())) {
      own_folders_.push_back(*folder);
      add_blob_stores(*folder, own_folders_);
    }
    if (const auto file = real_path(model)) own_folders_.push_back(file->parent_path());
  }
  for (const fs::path& folder : added_folders) {
    searched_.push_back(pinned(folder));
    if (const auto real = real_path(searched_.back())) added_folders_.push_back(*real);
  }
}

ExternalDataResolver::File ExternalDataResolver::open(const std::string& location) const {
  const std::scoped_lock lock(mutex_);
  File& named = by_location_[location];
  if (!named) {
    const fs::path path = resolve(location);
    File& mapped = by_real_path_[path];
    if (!mapped) mapped = map_data_file(path, location);
    named = mapped;
  }
  return named;
}

fs::path ExternalDataResolver::resolve(const std::string& location) const {
  // The system would read the name only up to it, which is not the name that is checked here.
  if (location.find('\0') != std::string::npos) {
    fail(ErrorCode::InvalidModel, "the external data location {} holds a null byte. Export the model again.",
         quote(location));
  }
  const fs::path path(location);
  const bool is_plain = !leaves_its_folder(path);
  for (const fs::path& folder : searched_) {
    const std::optional<fs::path> file = real_path(folder / path);
    if (!file) continue;
    if (lies_in_any(*file, added_folders_)) return *file;
    if (!is_plain) continue;
    if (lies_in_any(*file, own_folders_)) return *file;
    throw_refused(location, fmt::format("links to {}, outside the allowed folders", quote(file->string())));
  }
  // The same words whether or not the file exists, so that a model cannot probe for files.
  if (!is_plain) throw_refused(location, path.has_root_path() ? "is absolute" : "has '..' in it");
  throw_not_found(location);
}

void ExternalDataResolver::throw_not_found(const std::string& location) const {
  if (searched_.empty()) {
    fail(ErrorCode::NotFound,
         "the model keeps weights in the external data {}, but was given as bytes, which have no folder. "
         "Load it "
         "by its path, or name the folder in the option external_data_folders.",
         quote(location));
  }
  std::vector<std::string> folders;
  for (const fs::path& folder : searched_) folders.push_back(quote(folder.string()));
  fail(ErrorCode::NotFound,
       "the model keeps weights in the external data {}, which is not in {}. Download or copy that file too, "
       "or "
       "name its folder in the option external_data_folders.",
       quote(location), fmt::join(folders, " or "));
}

}  // namespace ferrule::detail
