#include "runtime/mesh/World.h"

#include "runtime/core/Machine.h"
#include "runtime/core/Modules.h"
#include "runtime/mesh/Ranks.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace headrace {
namespace {

/// The module stays loaded, since MPI cannot be started twice.
Ranks *joinJob() {
  void *entry = nullptr;
  try {
    entry = loadModule("libheadrace-mpi.so", "hr_mpi_ranks", "running under an MPI launcher");
  } catch (const Error &error) {
    fail(error.fault(), "{}\nnote: it is built where Open MPI is installed", error.what());
  }
  return reinterpret_cast<decltype(&hr_mpi_ranks)>(entry)();
}

} // namespace

bool World::isLaunched() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK") || std::getenv("PMI_SIZE");
}

World World::of(std::span<const Mesh> meshes, double timeout) {
  World world;
  world.timeout = timeout;
  world.devices = deviceCountOf(meshes);
  if (meshes.empty() || !isLaunched())
    return world;
  static Ranks *const job = joinJob();
  if (job->deviceCount() != world.devices)
    fail(Fault::Input,
         "the {} {} device{}, but the job has {} rank{}; start one rank for each device, as with "
         "mpirun -n {}",
         meshes.size() == 1 ? "mesh has" : "meshes have", world.devices,
         world.devices == 1 ? "" : "s", job->deviceCount(), job->deviceCount() == 1 ? "" : "s",
         world.devices);
  world.job = job;
  world.ownRank = job->device();
  return world;
}

std::vector<int64_t> World::localDevices() const {
  std::vector<int64_t> local(job ? 1 : devices);
  std::iota(local.begin(), local.end(), ownRank);
  return local;
}

unsigned World::threadsPerDevice(unsigned threads) const {
  if (!job)
    return std::max<int64_t>((threads ? threads : availableThreads()) / devices, 1);
  if (threads)
    return threads;
  return job->neighbours().shareOf(affinity().count(), threadQuota());
}

std::vector<std::string> World::gather(std::string_view bytes) const {
  return job ? job->gather(bytes, timeout) : std::vector{std::string(bytes)};
}

void World::sum(std::span<int64_t> numbers, uint64_t meaning) const {
  if (job)
    job->sum(numbers, meaning, timeout);
}

void World::together(const std::function<void()> &work) const {
  shareFailure(work);
  if (job)
    job->agree(std::nullopt, timeout);
}

void World::shareFailure(const std::function<void()> &work) const {
  if (!job)
    return work();
  uint64_t before = job->sharedFailures();
  std::optional<Error> failure = failureOf(work);
  if (!failure)
    return;
  // If the failure came from a vote inside `work`, the other ranks already know of it.
  if (job->sharedFailures() == before)
    job->agree(failure, timeout);
  throw Error(*failure);
}

} // namespace headrace
