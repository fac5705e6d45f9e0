#pragma once

#include "runtime/core/Error.h"

#include <mpi.h>

#include <array>
#include <chrono>
#include <list>
#include <optional>
#include <vector>

namespace headrace::mpi {

/// What ranks tell each other when something is amiss. A call that goes well sends none.
///
/// A rank that has waited for longer than its timeout holds a *roll call*. Only ranks that are
/// themselves waiting answer, so the silent ones are those that hold the job up. It tells the
/// others who they are, and the job is then broken for good, since they could still come at any
/// time.
class Notices {
public:
  using Clock = std::chrono::steady_clock;

  /// One wait for other ranks. Start a new one whenever they make headway.
  struct Wait {
    double timeout = 0; ///< In seconds; 0 for none.
    Clock::time_point start = Clock::now();
    std::optional<Clock::time_point> rollCalled;
    bool wereAllPresent = false;
  };

  /// Only MPI's collectives may share `channel`.
  explicit Notices(MPI_Comm channel);

  /// From now on, only notices about this call count.
  void openCall(uint64_t number);
  /// Tells the others that this rank will not complete `step`, unless they already know as much.
  void announceEnd(uint64_t step, bool hasFailed);
  void read();

  /// Call this between two tests of what is awaited. It reads notices, holds and answers roll
  /// calls, and lets others have the core.
  void linger(Wait &wait);

  /// The first step of the call that some rank will never complete.
  uint64_t firstMissedStep() const { return missedStep; }
  bool hasHeardOfFailure() const { return isFailureKnown; }
  /// The error of every use of a broken job.
  const std::optional<Error> &breakdown() const { return broken; }

private:
  struct Notice {
    enum class Kind : uint64_t { Finished, Failed, RollCall, Present, Absent };
    Kind kind = Kind::Finished;
    uint64_t number = 0; ///< Of the call or of the roll call.
    uint64_t step = 0;
    double timeout = 0;
    uint64_t absentCount = 0;
    std::array<int, 8> absent{}; ///< The first few.
  };

  struct Outgoing {
    Notice notice;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void send(int peer, const Notice &notice);
  void sendToAll(const Notice &notice);
  void take(int peer, const Notice &notice);
  void callRoll(Wait &wait, Clock::time_point now);

  MPI_Comm channel;
  int rank = 0, size = 0;
  std::list<Outgoing> outgoing;

  uint64_t call = 0, missedStep = UINT64_MAX;
  bool isFailureKnown = false;

  uint64_t rollCalls = 0;
  std::vector<bool> isPresent;                      ///< By rank, in this rank's last roll call.
  std::vector<std::pair<int, uint64_t>> unanswered; ///< Others' roll calls, and their numbers.
  std::optional<Error> broken;
};

} // namespace headrace::mpi
