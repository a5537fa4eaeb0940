// Finds the files that a model names, and keeps the model from reading any that it has no business with.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "ir/weight.hpp"

namespace ferrule::detail {

/// Maps each data file once, when a weight in it is first loaded. Any number of threads may use it.
///
/// A location is looked for beside the model's path as given, then in each added folder. With all links
/// followed, the file must lie in the model's apparent or real folder, a blob store of the Hugging Face cache
/// that holds the model, or an added folder. An absolute location, or one with `..`, must lead into an added
/// folder.
class ExternalDataResolver final : public WeightResolver {
 public:
  /// `model` is empty for a model given as bytes.
  ExternalDataResolver(const std::filesystem::path& model,
                       std::span<const std::filesystem::path> added_folders);

  using File = std::shared_ptr<const MappedFile>;
  File open(const std::string& location) const override;

 private:
  /// The real path, which is allowed.
  std::filesystem::path resolve(const std::string& location) const;
  [[noreturn]] void throw_not_found(const std::string& location) const;

  std::vector<std::filesystem::path> searched_;
  // These two hold real paths.
  std::vector<std::filesystem::path> own_folders_;
  std::vector<std::filesystem::path> added_folders_;

  mutable std::mutex mutex_;
  mutable std::map<std::string, File> by_location_;
  mutable std::map<std::filesystem::path, File> by_real_path_;
};

}  // namespace ferrule::detail
