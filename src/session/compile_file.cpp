#include "session/compile_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

namespace fs = std::filesystem;

// The umask narrows it.
constexpr mode_t kMode = 0666;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

[[noreturn]] void throw_exists(const fs::path& destination) {
  fail(ErrorCode::InvalidArgument,
       "{} already exists, and compile replaces nothing. Remove it, or choose another name.",
       quote(destination.string()));
}

}  // namespace

// It delegates, so that the destructor runs if the rest fails.
PendingFile::PendingFile(fs::path destination, Staging staging) : PendingFile() {
  destination_ = std::move(destination);
  replaces_ = staging == Staging::Replacing;
  std::error_code error;
  if (!replaces_ && fs::exists(fs::symlink_status(destination_, error))) throw_exists(destination_);
  if (!destination_.has_filename())
    fail(ErrorCode::InvalidArgument, "the destination {} names no file", quote(destination_.string()));
  if (staging == Staging::Unnamed) open_unnamed();
  if (descriptor_ < 0) open_in_folder();
}

PendingFile::~PendingFile() {
  ::close(descriptor_);
  if (folder_.empty()) return;
  ::unlink(path_.c_str());
  ::rmdir(folder_.c_str());
}

void PendingFile::open_unnamed() {
#ifdef O_TMPFILE
  // Without /proc such a file can be neither read again nor named.
  if (::access("/proc/self/fd", X_OK) != 0) return;
  descriptor_ = ::open(folder_of(destination_).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, kMode);
  path_ = fmt::format("/proc/self/fd/{}", descriptor_);
#endif
}

void PendingFile::open_in_folder() {
  std::string name = folder_of(destination_) / ".ferrule-compile-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw_errno();
  folder_ = std::move(name);
  path_ = fs::path(folder_) / destination_.filename();
  descriptor_ = ::open(path_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, kMode);
  if (descriptor_ < 0) throw_errno();
}

void PendingFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw_errno();
    bytes = bytes.subspan(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
}

void PendingFile::publish() const {
  if (::fsync(descriptor_) != 0 || !take_name()) throw_errno();
}

bool PendingFile::take_name() const {
  if (replaces_) return ::rename(path_.c_str(), destination_.c_str()) == 0;
#ifdef RENAME_NOREPLACE
  if (!folder_.empty() &&
      ::renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, destination_.c_str(), RENAME_NOREPLACE) == 0)
    return true;
#endif
  // A link replaces nothing either, and serves file systems that have no such rename.
  return ::linkat(AT_FDCWD, path_.c_str(), AT_FDCWD, destination_.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void PendingFile::throw_errno() const {
  const int cause = errno;
  if (cause == EEXIST) throw_exists(destination_);
  fail(cause == ENOENT ? ErrorCode::NotFound : ErrorCode::Io, "cannot write {}: {}",
       quote(destination_.string()), std::generic_category().message(cause));
}

}  // namespace ferrule::detail
