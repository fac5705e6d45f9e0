/// What this machine offers.
#pragma once

#include <filesystem>

namespace headrace {

/// How many threads can run at once, within the affinity mask and the cgroup's CPU quota.
unsigned availableThreads();

/// The bytes of memory that the machine has, within the cgroup's limit.
uint64_t availableMemory();

/// The tightest CPU quota, rounded up, from the cgroup `group` under `root` to the root itself;
/// or 0 if there is none. Reads both versions of cgroups.
unsigned cgroupThreadLimit(const std::filesystem::path &root, const std::filesystem::path &group);
/// Likewise, in bytes of memory.
uint64_t cgroupMemoryLimit(const std::filesystem::path &root, const std::filesystem::path &group);

} // namespace headrace
