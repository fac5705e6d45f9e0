#include "runtime/core/Machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace headrace {
namespace {

/// The smaller of two limits, where 0 is none.
unsigned tighter(unsigned a, unsigned b) { return a && b ? std::min(a, b) : a + b; }

unsigned quotaIn(const std::filesystem::path &folder) {
  // No quota reads "max" in version 2 and -1 in version 1.
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

} // namespace

unsigned cgroupThreadLimit(const std::filesystem::path &root, const std::filesystem::path &group) {
  std::filesystem::path folder = root;
  unsigned limit = quotaIn(folder);
  for (const std::filesystem::path &part : group.relative_path())
    limit = tighter(limit, quotaIn(folder /= part));
  return limit;
}

unsigned availableThreads() {
  cpu_set_t cpus;
  unsigned threads = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  // Each line is "id:controllers:path", with no controllers in version 2.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);)
    if (controllers.empty() || ("," + controllers + ",").find(",cpu,") != std::string::npos)
      threads = tighter(threads, cgroupThreadLimit("/sys/fs/cgroup/" + controllers, path));
  return threads;
}

} // namespace headrace
