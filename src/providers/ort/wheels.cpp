#include "providers/ort/wheels.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>

namespace ferrule::detail::ort {
namespace {

namespace fs = std::filesystem;

/// A folder that cannot be read has no entries.
std::vector<fs::path> entries_of(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(prefix)) found.push_back(entry->path());
  }
  std::ranges::sort(found);
  return found;
}

std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders;
#ifdef FERRULE_SITE_PACKAGES
  folders.emplace_back(FERRULE_SITE_PACKAGES);
#endif
  // A wheel puts this module in site-packages/ferrule/lib.
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&package_folders), &own) != 0)
    folders.push_back(fs::path(own.dli_fname).parent_path() / "../..");
  // The program as it was called: /proc/self/exe follows the link that leads out of a virtual environment.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
      program != nullptr && getauxval(AT_SECURE) == 0 && fs::path(program).is_absolute()) {
    for (const fs::path& python : entries_of(fs::path(program).parent_path() / "../lib", "python3"))
      folders.push_back(python / "site-packages");
  }
  return folders;
}

}  // namespace

std::vector<fs::path> find_in_wheels(std::string_view folder, std::string_view prefix) {
  std::vector<fs::path> found;
  for (const fs::path& packages : package_folders()) {
    for (const fs::path& entry : entries_of(packages / folder, prefix)) {
      std::error_code error;
      fs::path file = fs::canonical(entry, error);
      if (!error && std::ranges::count(found, file) == 0) found.push_back(std::move(file));
    }
  }
  return found;
}

}  // namespace ferrule::detail::ort
