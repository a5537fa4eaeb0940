#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

[[noreturn]] void throw_system_error(const std::filesystem::path& path) {
  const int error = errno;
  if (error == ENOENT || error == ENOTDIR) {
    fail(ErrorCode::NotFound, "{} does not exist. Check the path.", quote(path.string()));
  }
  fail(error == ENOMEM ? ErrorCode::OutOfMemory : ErrorCode::Io, "{} cannot be read: {}",
       quote(path.string()), std::generic_category().message(error));
}

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  explicit Descriptor(const std::filesystem::path& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) throw_system_error(path);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(path);
  struct stat status{};
  if (fstat(file.number(), &status) != 0) throw_system_error(path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::Io, "{} is {}. Give the path of a file.", quote(path.string()),
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (data == MAP_FAILED) throw_system_error(path);
  bytes_ = {static_cast<const std::byte*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  const auto page = sysconf(_SC_PAGESIZE);
  const auto first = (range.data() - bytes_.data() + page - 1) / page * page;
  const auto last = (range.data() + range.size() - bytes_.data()) / page * page;
  if (first < last) {
    madvise(const_cast<std::byte*>(bytes_.data()) + first, static_cast<std::size_t>(last - first),
            MADV_DONTNEED);
  }
}

}  // namespace ferrule::detail
