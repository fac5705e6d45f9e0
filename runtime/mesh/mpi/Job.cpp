// A call starts and ends with a *vote*: an all-reduce in which the ranks compare their state. A
// rank that fails in between sends the others a notice, and goes to the closing vote. The others
// join it there when they reach a step that it did not complete.

#include "runtime/core/Machine.h"
#include "runtime/mesh/Ranks.h"
#include "runtime/mesh/mpi/Messages.h"
#include "runtime/mesh/mpi/Notices.h"
#include "runtime/mesh/scripts/Flights.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <mutex>

namespace headrace::mpi {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t none = UINT64_MAX;

/// Why a rank has come to a vote.
enum class Purpose : uint8_t { Agree, Gather, Sum, Start, Finish, Leave };

/// One rank's input to a vote, which reduces each field with MPI_MIN.
struct Ballot {
  /// Detects whether the ranks gave different numbers. Reducing the number and its complement with
  /// MPI_MIN yields both the minimum and the maximum.
  struct Shared {
    Shared() = default; ///< An abstention.
    Shared(uint64_t number) : least(number), notMost(~number) {}
    bool differs() const { return least < ~notMost; }
    uint64_t least = none, notMost = none;
  };

  Shared purpose, program, shapes, values, arguments;
  /// The lowest rank of which each is true.
  uint64_t failed = none, stopped = none, leaving = none, compiling = none;
};

/// A private communicator, so that our messages cannot mix with the program's. Any MPI error on it
/// ends the job.
MPI_Comm openChannel() {
  MPI_Comm channel = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &channel);
  MPI_Comm_set_errhandler(channel, MPI_ERRORS_ARE_FATAL);
  return channel;
}

/// Where the ranks run.
struct Placement {
  explicit Placement(MPI_Comm everyone) {
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(everyone, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int size = 0, first = 0;
    MPI_Comm_size(host, &size);
    Affinity own = affinity();
    std::vector<Affinity> all(size);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, host);
    auto overlaps = [&](const Affinity &other) { return (own & other).any(); };
    neighbours = {static_cast<unsigned>(size),
                  static_cast<unsigned>(std::ranges::count_if(all, overlaps))};

    MPI_Comm_rank(everyone, &first);
    MPI_Bcast(&first, 1, MPI_INT, 0, host);
    MPI_Comm_free(&host);
    MPI_Comm_size(everyone, &size);
    hosts.resize(size);
    MPI_Allgather(&first, 1, MPI_INT, hosts.data(), 1, MPI_INT, everyone);
  }

  Ranks::Neighbours neighbours;
  std::vector<int> hosts; ///< For each rank, the first on its host.
};

/// Below MPI_THREAD_SERIALIZED, only the thread that initialized MPI may call it.
void requireThreadLevel() {
  int level = MPI_THREAD_SINGLE, isMain = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&isMain);
  if (level < MPI_THREAD_SERIALIZED && !isMain)
    fail(Fault::Unsupported,
         "MPI has the thread level {}, so only the thread that initialized it may use a mesh; ask "
         "MPI_Init_thread for MPI_THREAD_SERIALIZED or more",
         level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED");
}

class Job final : public Ranks {
public:
  Job()
      : control(openChannel()), placement(control), notices(control),
        messages(openChannel(), placement.hosts), flights(messages, placement.hosts) {
    MPI_Comm_rank(control, &rank);
    MPI_Comm_size(control, &size);
    // MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF. That gives a callback in
    // which to leave the job, even if it is the host program that finalizes.
    int key = 0;
    auto onFinalize = [](MPI_Comm, int, void *job, void *) {
      static_cast<Job *>(job)->leave();
      return MPI_SUCCESS;
    };
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, onFinalize, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
  }

  int64_t device() const override { return rank; }
  int64_t deviceCount() const override { return size; }
  bool hasCaller(int64_t) const override { return true; }
  Neighbours neighbours() const override { return placement.neighbours; }
  uint64_t sharedFailures() const override { return failures; }

  void agree(const std::optional<Error> &failure, double seconds) override {
    std::unique_lock turn = takeTurn(seconds);
    meet({.purpose = uint64_t(Purpose::Agree), .failed = failure ? rank : none}, failure);
  }

  std::vector<std::string> gather(std::string_view bytes, double seconds) override {
    std::unique_lock turn = takeTurn(seconds);
    meet({uint64_t(Purpose::Gather)});
    std::vector<uint64_t> lengths(size);
    uint64_t length = bytes.size();
    MPI_Allgather(&length, 1, MPI_UINT64_T, lengths.data(), 1, MPI_UINT64_T, control);

    // Rounds keep the buffer small, and its offsets within an `int`.
    const uint64_t slice = std::max((16 << 20) / size, 1), longest = std::ranges::max(lengths);
    std::vector<std::string> all(size);
    std::vector<int> counts(size), starts(size);
    std::string buffer;
    for (uint64_t begin = 0; begin < longest; begin += slice) {
      int total = 0;
      for (int source = 0; source < size; total += counts[source++]) {
        counts[source] =
            static_cast<int>(std::clamp(lengths[source], begin, begin + slice) - begin);
        starts[source] = total;
      }
      buffer.resize(total);
      MPI_Allgatherv(bytes.data() + std::min(begin, length), counts[rank], MPI_BYTE, buffer.data(),
                     counts.data(), starts.data(), MPI_BYTE, control);
      for (int source = 0; source < size; ++source) {
        all[source].reserve(lengths[source]);
        all[source].append(buffer, starts[source], counts[source]);
      }
    }
    return all;
  }

  void sum(std::span<int64_t> numbers, uint64_t meaning, double seconds) override {
    std::unique_lock turn = takeTurn(seconds);
    meet({.purpose = uint64_t(Purpose::Sum), .arguments = meaning});
    MPI_Allreduce(MPI_IN_PLACE, numbers.data(), static_cast<int>(numbers.size()), MPI_INT64_T,
                  MPI_SUM, control);
  }

  void announceCompile(const Identity &identity, double seconds) override {
    std::unique_lock turn = takeTurn(seconds);
    meet({.purpose = uint64_t(Purpose::Start),
          .shapes = identity.shapes,
          .values = identity.values,
          .arguments = identity.program,
          .compiling = uint64_t(rank)});
  }

  void run(const Identity &identity, const std::function<void()> &work, double seconds) override {
    std::unique_lock turn = takeTurn(seconds);
    do
      meet({uint64_t(Purpose::Start), identity.program, identity.shapes, identity.values});
    while (tally.compiling != none);
    step = 0;
    hasFinished = false;
    try {
      finish(failureOf(work), /*isStopped=*/false);
    } catch (const Stopped &) { // NOLINT(bugprone-empty-catch): `stop` has finished the call.
    }
    if (outcome)
      throw Error(*outcome);
  }

  void start(const Pattern &pattern) override {
    flights.start(pattern, step);
    flights.advance();
  }

  void await(const Pattern &pattern) override {
    Notices::Wait wait{timeout};
    for (uint64_t before = messages.completed(); flights.isUnderWay(pattern);) {
      flights.advance(&pattern);
      if (std::exchange(before, messages.completed()) != messages.completed()) {
        wait = {timeout};
      } else if (flights.isUnderWay(pattern)) {
        notices.linger(wait);
        // Complete any step that the failed rank did, so that all ranks stop in the same state.
        if (step >= notices.firstMissedStep() || notices.breakdown())
          stop();
      }
    }
  }

  void progress() override {
    // Each test has MPI read only a little from a socket, so go on while that brings anything.
    constexpr int mostIdleTries = 2;
    for (int idle = 0; idle < mostIdleTries && !flights.isIdle();) {
      uint64_t before = messages.completed();
      flights.advance();
      idle = messages.completed() == before ? idle + 1 : 0;
    }
  }

  void poll() override {
    if (++polls % 64 != 0)
      return;
    notices.read();
    if (notices.hasHeardOfFailure() || notices.breakdown())
      stop();
  }

  void abandon() override {
    if (!hasFinished)
      finish(failureOf([] { throw; }), /*isStopped=*/false);
  }

  /// Ends MPI as the process exits, unless that is a forked child, is still in a call, or has a
  /// broken job. The launcher takes the last two for failures, and ends the job.
  void finalize() {
    if (getpid() != process || hasLeft || !mutex.try_lock())
      return;
    mutex.unlock();
    if (leave(); !notices.breakdown())
      MPI_Finalize();
  }

private:
  std::unique_lock<std::mutex> takeTurn(double seconds) {
    if (getpid() != process)
      fail(Fault::Unsupported, "a forked child cannot take the place of an MPI rank");
    std::unique_lock turn(mutex);
    if (hasLeft)
      fail(Fault::Run, "MPI has been finalized");
    if (notices.breakdown())
      throw Error(*notices.breakdown());
    requireThreadLevel();
    timeout = seconds;
    return turn;
  }

  /// Keeps answering votes with "leaving" until all ranks are leaving, so that a rank which still
  /// makes calls gets an error and does not hang.
  void leave() {
    std::lock_guard turn(mutex);
    timeout = 0;
    while (!hasLeft && vote({.purpose = uint64_t(Purpose::Leave), .leaving = uint64_t(rank)})) {
      if (tally.failed != none)
        broadcast(static_cast<int>(tally.failed), "");
      hasLeft = !tally.purpose.differs();
    }
  }

  /// Reduces `ballot` over all ranks into `tally`. Returns false if the job is broken.
  bool vote(const Ballot &ballot) {
    if (notices.breakdown())
      return false;
    bool closesCall = ballot.purpose.least == uint64_t(Purpose::Finish);
    // Another rank may start the call, and fail, while this one is still in the opening vote.
    if (!closesCall)
      notices.openCall(++votes);
    tally = ballot;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &tally, sizeof(tally) / sizeof(uint64_t), MPI_UINT64_T, MPI_MIN,
                   control, &request);
    Notices::Wait wait{timeout};
    int done = 0;
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done && !notices.breakdown()) {
      notices.linger(wait);
      // A rank that has taken another path could be waiting for this one. Ranks say so at different
      // times, so that the first spares the rest.
      if (closesCall && Notices::Clock::now() - wait.start > 1s + rank * 1ms) {
        notices.announceEnd(step, /*hasFailed=*/false);
        closesCall = false;
      }
    }
    return done; // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): the test has ended the request.
  }

  std::string broadcast(int source, std::string_view bytes) {
    std::string text(bytes);
    auto length = static_cast<int64_t>(text.size());
    MPI_Bcast(&length, 1, MPI_INT64_T, source, control);
    text.resize(length);
    for (int64_t begin = 0; begin < length; begin += INT_MAX)
      MPI_Bcast(&text[begin], static_cast<int>(std::min<int64_t>(length - begin, INT_MAX)),
                MPI_BYTE, source, control);
    return text;
  }

  /// Holds a vote, and says what its result means, which is the same on all ranks.
  std::optional<Error> verdictOn(const Ballot &ballot, const std::optional<Error> &own) {
    if (!vote(ballot))
      return notices.breakdown();
    const Ballot &result = tally;
    if (result.failed != none) {
      std::string text = broadcast(static_cast<int>(result.failed),
                                   own ? static_cast<char>(own->fault()) + std::string(own->what())
                                       : std::string());
      return Error(static_cast<Fault>(text.front()), text.substr(1));
    }
    if (result.leaving != none)
      return Error(Fault::Run, fmt::format("rank {} has left the job", result.leaving));
    if (result.purpose.differs())
      return Error(Fault::Input, "the ranks are out of step; each must make the same calls, and "
                                 "save and restore, in the same order");
    if (result.arguments.differs())
      return Error(Fault::Input, "the ranks call different signatures, or give different inputs or "
                                 "numbers of dimensions");
    if (result.shapes.differs())
      return Error(Fault::Input, "the ranks hold different programs, since their inputs have "
                                 "different shapes; give every rank the whole of each input, or "
                                 "use the option 'local-io'");
    if (result.program.differs())
      return Error(Fault::Input,
                   "the ranks hold different programs; give each the same model, signature, mesh, "
                   "layouts and options, and name one CPU if their machines differ");
    if (result.values.differs())
      return Error(Fault::Input, "the ranks' inputs have different values; give every rank the "
                                 "whole of each input, from which it takes its own block, or use "
                                 "the option 'local-io'");
    if (result.stopped != none)
      return Error(Fault::Run, devicesDisagree);
    return std::nullopt;
  }

  void meet(const Ballot &ballot, const std::optional<Error> &failure = std::nullopt) {
    if (std::optional<Error> verdict = verdictOn(ballot, failure)) {
      ++failures;
      throw Error(*verdict);
    }
  }

  /// Takes part in the call's closing vote, once, and sets `outcome`.
  void finish(const std::optional<Error> &failure, bool isStopped) {
    if (std::exchange(hasFinished, true))
      return;
    if ((failure || isStopped) && !notices.breakdown())
      notices.announceEnd(step, /*hasFailed=*/true);
    outcome = verdictOn({.purpose = uint64_t(Purpose::Finish),
                         .failed = failure ? rank : none,
                         .stopped = isStopped ? rank : none},
                        failure);
    if (!outcome)
      return;
    ++failures;
    if (notices.breakdown())
      messages.dropAll();
    else
      messages.discardAll();
    flights.clear();
  }

  /// Finishes the call before throwing, since unwinding to `run` could free buffers that pending
  /// messages still use.
  [[noreturn]] void stop() {
    finish(std::nullopt, /*isStopped=*/true);
    throw Stopped();
  }

  const pid_t process = getpid();
  MPI_Comm control;
  Placement placement;
  Notices notices;
  Messages messages;
  scripts::Flights flights;
  int rank = 0, size = 0;

  std::mutex mutex;
  std::atomic<bool> hasLeft = false;
  std::atomic<uint64_t> failures = 0;

  double timeout = 0; ///< That of the thread whose turn it is.
  Ballot tally;       ///< A member, since MPI keeps it if a vote is given up.
  uint64_t votes = 0, polls = 0;
  bool hasFinished = false;
  std::optional<Error> outcome;
};

Job *join() {
  int wasInitialized = 0, wasFinalized = 0, threadLevel = 0;
  MPI_Initialized(&wasInitialized);
  MPI_Finalized(&wasFinalized);
  if (wasFinalized)
    fail(Fault::Run, "MPI has been finalized");
  if (!wasInitialized)
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threadLevel);
  requireThreadLevel();
  // It is never destroyed, since the program may finalize MPI at any time.
  static Job *const job = new Job;
  if (!wasInitialized)
    std::atexit([] { job->finalize(); });
  return job;
}

} // namespace
} // namespace headrace::mpi

headrace::Ranks *hr_mpi_ranks() {
  static headrace::Ranks *const job = headrace::mpi::join();
  return job;
}
