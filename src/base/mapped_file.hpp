#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace ferrule::detail {

/// A whole file, mapped read-only. Opening reads none of it.
class MappedFile {
 public:
  /// A missing file is a `NotFound` error; a folder, or a file that cannot be read or mapped, an `Io` error.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Gives back the resident pages inside `range`, a part of `bytes()`. They are read again if touched.
  void release(std::span<const std::byte> range) const;

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace ferrule::detail
