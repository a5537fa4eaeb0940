#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

namespace ferrule::detail {

/// A file that gets its name only when it is complete, and takes another file's only if it is `Replacing`.
/// Until then it is removed when this object goes.
class PendingFile {
 public:
  enum class Staging : std::uint8_t {
    /// Where the system can, it has no name at all, so that not even a kill leaves anything.
    Unnamed,
    /// In a hidden folder beside the destination, under its final name.
    Folder,
    /// The same, and the destination may exist.
    Replacing,
  };

  /// It is an error if the destination exists, or its folder cannot be written.
  PendingFile(std::filesystem::path destination, Staging staging);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// Where this process can read it until it is published.
  const std::filesystem::path& path() const { return path_; }
  const std::filesystem::path& destination() const { return destination_; }

  /// Puts it on the disk and gives it its name in one step. It is an error if that has been taken meanwhile.
  void publish() const;

 private:
  PendingFile() = default;
  void open_unnamed();
  void open_in_folder();
  bool take_name() const;
  [[noreturn]] void throw_errno() const;

  std::filesystem::path destination_;
  std::filesystem::path path_;
  /// Empty if it is unnamed.
  std::string folder_;
  bool replaces_ = false;
  int descriptor_ = -1;
};

}  // namespace ferrule::detail
