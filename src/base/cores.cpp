#include "base/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

#include "base/arithmetic.hpp"

namespace ferrule::detail {
namespace {

std::size_t affinity_count() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof(set), &set) == 0) return static_cast<std::size_t>(CPU_COUNT(&set));
#endif
  return std::thread::hardware_concurrency();
}

/// The quota that one cgroup's folder sets, in cores. "max" and -1 both mean that there is none.
std::optional<std::size_t> folder_quota(const std::filesystem::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

}  // namespace

std::optional<std::size_t> cgroup_quota(const std::filesystem::path& membership,
                                        const std::filesystem::path& mount) {
  std::optional<std::size_t> least;
  std::ifstream lines(membership);
  // A line is "id:controllers:path". Version 2 has one line, with no controllers.
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = folder_quota(mount / controllers / group)) {
        least = std::min(least.value_or(*quota), *quota);
      }
      if (group.empty()) break;
    }
  }
  return least;
}

std::size_t available_cores() {
  const std::size_t cores = std::max<std::size_t>(affinity_count(), 1);
  return std::min(cores, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores));
}

}  // namespace ferrule::detail
