#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace ferrule::detail {

/// The cores that this process may use, by its affinity and cgroup quota; at least 1.
std::size_t available_cores();

/// The tightest CPU quota, rounded up to cores, on the way from a process's cgroup to the root.
/// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<std::size_t> cgroup_quota(const std::filesystem::path& membership,
                                        const std::filesystem::path& mount);

}  // namespace ferrule::detail
