/// The MPI transport is in libheadrace-mpi.so, so that only a process which needs MPI loads it.
/// Like libheadrace-extras.so, that has its own copy of the parts of the runtime that it calls.
#pragma once

#include "runtime/core/Error.h"
#include "runtime/mesh/Transport.h"

#include <functional>
#include <optional>
#include <string>

namespace headrace {

/// This process as a rank of an MPI job. Each method that has a `timeout` starts with all
/// ranks comparing what they are about to do, so those that differ get an error and do not hang.
/// Threads take turns at them. Each fails, and breaks the job, if other ranks keep it waiting for
/// more than `timeout` seconds at a stretch; 0 is no limit.
class Ranks : public Transport {
public:
  /// Hashes of what every rank must have alike to share a call.
  struct Identity {
    uint64_t program = 0, shapes = 0, values = 0;
  };

  /// How many ranks, this one among them, are on its host, and how many may run on its CPUs.
  struct Neighbours {
    unsigned onHost = 1, onCpus = 1;

    /// How many threads this rank should use, given its CPU count and the cgroup's quota (0 for
    /// none). Both are divided, since ranks may share CPUs, and a host's ranks share the cgroup.
    unsigned shareOf(unsigned cpus, unsigned quota) const;
  };
  virtual Neighbours neighbours() const = 0;

  /// If any rank passes a failure, throws the lowest such rank's error on all ranks. A rank that
  /// has failed may call this even while the others call `gather` or `run`.
  virtual void agree(const std::optional<Error> &failure, double timeout) = 0;
  /// How often the ranks have failed together.
  virtual uint64_t sharedFailures() const = 0;

  virtual std::vector<std::string> gather(std::string_view bytes, double timeout) = 0;
  /// Adds up the ranks' numbers. All must give the same `meaning`, which decides how many there
  /// are.
  virtual void sum(std::span<int64_t> numbers, uint64_t meaning, double timeout) = 0;

  /// Call this before compiling for a call, with the signature's number as the `program`. It fails
  /// if that call would. Otherwise only some ranks might compile, and then choose other code than
  /// the rest for ever after. A rank that already has code need not call it.
  virtual void announceCompile(const Identity &identity, double timeout) = 0;

  /// Runs this rank's part of a call, in which it may use the transport. If `work` throws on any
  /// rank, the others stop when they next need that one, and this fails on all.
  virtual void run(const Identity &identity, const std::function<void()> &work, double timeout) = 0;
};

/// Runs `work`, and returns what it has thrown.
std::optional<Error> failureOf(const std::function<void()> &work);

} // namespace headrace

/// All that the module exports. The first call joins the job.
extern "C" [[gnu::visibility("default")]] headrace::Ranks *hr_mpi_ranks();
