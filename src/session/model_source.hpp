#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include "ferrule/options.hpp"
#include "ir/model.hpp"

namespace ferrule::detail {

/// A model's file or bytes, from which it can be read more than once.
class ModelSource {
 public:
  explicit ModelSource(std::filesystem::path path) : path_(std::move(path)), is_file_(true) {}
  /// The bytes must last until `detach`.
  explicit ModelSource(std::span<const std::byte> bytes) : bytes_(bytes) {}

  /// It is an error if a file, external data included, has changed since the first time.
  Model read(const Options& options);
  /// The same check, for after a model's weights have been read.
  void require_unchanged() const;

  /// Makes later reads independent of the caller's bytes and of the working directory, and so the folders in
  /// `options` too.
  void detach(Options& options);

 private:
  /// A file's identity, size and times; zeros if there is none.
  using Stamp = std::array<std::int64_t, 5>;

  static Stamp stamp_of(const std::filesystem::path& file);
  void watch(const std::filesystem::path& file);

  std::filesystem::path path_;
  bool is_file_ = false;
  std::span<const std::byte> bytes_;
  std::vector<std::byte> copy_;
  std::map<std::filesystem::path, Stamp> stamps_;
};

}  // namespace ferrule::detail
