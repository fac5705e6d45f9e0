#include "runtime/mesh/Team.h"

#include "runtime/core/Error.h"
#include "runtime/core/Machine.h"
#include "runtime/core/Processor.h"
#include "runtime/core/Tensor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <thread>

namespace headrace {
namespace {

using std::chrono::microseconds;

/// Lets threads wait for a condition that one other thread brings about.
class Signal {
public:
  /// Call this after each change to what `done` reads.
  void raise() {
    if (sleepers == 0)
      return;
    ++wakeUps;
    wakeUps.notify_all();
  }

  /// `isCrowded` says that the thread which this waits for may need this one's core.
  template <typename Done>
  void await(bool isCrowded, Done done) {
    if (done() || (!isCrowded && spinUntil(done)))
      return;
    ++sleepers;
    for (uint32_t seen = wakeUps; !done(); seen = wakeUps)
      wakeUps.wait(seen);
    --sleepers;
  }

private:
  template <typename Done>
  static bool spinUntil(Done done) {
    // Spin for long before sleeping: a wake-up costs tens of microseconds, and all other devices
    // wait for it. Yielding helps when the system has put two devices on one core.
    constexpr microseconds beforeYielding{20}, beforeSleeping{1000};
    auto start = std::chrono::steady_clock::now();
    for (unsigned spins = 1; !done(); ++spins) {
      processor::pause();
      if (spins % 32 != 0)
        continue;
      auto waited = std::chrono::steady_clock::now() - start;
      if (waited > beforeSleeping)
        return false;
      if (waited > beforeYielding)
        std::this_thread::yield();
    }
    return true;
  }

  std::atomic<uint32_t> wakeUps = 0, sleepers = 0;
};

} // namespace

struct Team::Shared {
  std::vector<std::unique_ptr<Member>> members;
  bool isCrowded = false;
  const void *context = nullptr;
  Callback callback = nullptr;
  std::atomic<bool> hasFailed = false;
};

class Team::Member final : public Transport {
public:
  Member(Shared &team, int64_t number) : team(team), number(number) {}

  int64_t device() const override { return number; }
  int64_t deviceCount() const override { return std::ssize(team.members); }
  bool hasCaller(int64_t device) const override { return device == 0; }

  /// Runs the pattern to its end.
  void start(const Pattern &pattern) override {
    const Group &group = *pattern.group;
    if (pattern.kind == Pattern::Kind::Barrier)
      return meet(group);
    offer = {nextRound(), &pattern};
    // Read no other device's memory until all have arrived. Until then a device could be stopped,
    // and free its buffers; after that, none can be.
    meet(group);
    for (int64_t device : group.members)
      if (const Offer &other = team.members[device]->offer;
          other.round != offer.round || !agrees(*other.pattern, pattern))
        throw Error(Fault::Run, devicesDisagree);
    if (pattern.kind == Pattern::Kind::AllReduce)
      allReduce(pattern);
    else if (pattern.kind == Pattern::Kind::ReduceScatter)
      reduce(pattern, group.self, 0, {0, INT64_MAX});
    else if (pattern.wantsTargets)
      receive(pattern);
    meet(group);
  }

  void await(const Pattern &) override {}

  void poll() override {
    if (team.hasFailed)
      throw Stopped();
  }

  void reset() {
    step = round = 0;
    reached = 0;
    offer = {};
    hasEnded = false;
    wasStopped = false;
    failure = nullptr;
  }

  void work() {
    try {
      team.callback(team.context, number);
    } catch (const Stopped &) {
      wasStopped = true;
    } catch (...) {
      failure = std::current_exception();
      team.hasFailed = true;
    }
    hasEnded = true;
    progressed.raise();
  }

private:
  friend Team;

  struct Offer {
    uint64_t round = 0;
    const Pattern *pattern = nullptr;
  };

  /// Devices meet a few times in a step, and number those *rounds* alike.
  uint64_t nextRound() const {
    constexpr uint64_t roundsPerStep = 16;
    return std::max(round, step * roundsPerStep) + 1;
  }

  void meet(const Group &group) {
    reached = round = nextRound();
    progressed.raise();
    for (int64_t device : group.members) {
      Member &other = *team.members[device];
      other.progressed.await(team.isCrowded,
                             [&] { return other.reached >= round || other.hasEnded; });
      if (other.reached < round)
        throw Stopped();
    }
  }

  static bool agrees(const Pattern &a, const Pattern &b) {
    bool reduces = !a.combiners.empty();
    return a.kind == b.kind && a.sources.size() == b.sources.size() &&
           (!reduces || std::ranges::equal(a.sources, b.sources, &Box::hasShapeOf));
  }

  const Pattern &patternOf(const Group &group, size_t member) const {
    return *team.members[group.members[member]]->offer.pattern;
  }

  void receive(const Pattern &pattern) const {
    const Group &group = *pattern.group;
    size_t source = pattern.kind == Pattern::Kind::Exchange ? group.self : 0;
    // Each device starts with its own box, so that they do not all read the same memory.
    for (size_t distance = 0; distance < pattern.targets.size(); ++distance) {
      size_t member = (group.self + distance) % pattern.targets.size();
      const Box &sent = patternOf(group, member).sources[source], &target = pattern.targets[member];
      if (sent.hasShapeOf(target))
        sent.copyTo(target);
      else if (member != group.self || target.bytes() > 0)
        throw Error(Fault::Run, devicesDisagree);
    }
  }

  /// The bytes of a box from `begin` up to `end`. Only a dense box can be cut short.
  struct Stretch {
    Box of(const Box &box) const {
      if (begin <= 0 && end >= box.bytes())
        return box;
      int64_t first = std::clamp<int64_t>(begin, 0, box.bytes());
      return Box::of(box.data + first, std::clamp(end, first, box.bytes()) - first);
    }

    int64_t begin, end;
  };

  void reduce(const Pattern &pattern, size_t source, size_t target, Stretch stretch) {
    parts.clear();
    for (size_t member = 0; member < pattern.group->members.size(); ++member)
      parts.push_back(stretch.of(patternOf(*pattern.group, member).sources[source]));
    combine(pattern.combiners[target], parts, stretch.of(pattern.targets[target]));
  }

  /// Each member reduces one share of the concatenated operands, and the others copy it. For small
  /// operands the second round costs more than it saves, so each member reduces everything.
  void allReduce(const Pattern &pattern) {
    constexpr size_t mostUnsplitBytes = 16384;
    const Group &group = *pattern.group;
    size_t members = group.members.size(), total = 0;
    for (const Box &box : pattern.sources)
      total += alignUp(box.bytes());
    bool isSplit = members > 1 && total * members > mostUnsplitBytes;
    auto share = static_cast<int64_t>(isSplit ? alignUp((total + members - 1) / members) : total);
    auto forEachRow = [&](size_t member, auto visit) {
      int64_t begin = isSplit ? static_cast<int64_t>(member) * share : 0;
      for (size_t row = 0; row < pattern.sources.size(); ++row) {
        if (begin + share > 0 && begin < pattern.sources[row].bytes())
          visit(row, Stretch{begin, begin + share});
        begin -= static_cast<int64_t>(alignUp(pattern.sources[row].bytes()));
      }
    };

    if (isSplit || pattern.wantsTargets)
      forEachRow(group.self, [&](size_t row, Stretch own) { reduce(pattern, row, row, own); });
    if (!isSplit)
      return;
    meet(group);
    for (size_t distance = 1; distance < members && pattern.wantsTargets; ++distance) {
      size_t member = (group.self + distance) % members;
      forEachRow(member, [&](size_t row, Stretch theirs) {
        theirs.of(patternOf(group, member).targets[row]).copyTo(theirs.of(pattern.targets[row]));
      });
    }
  }

  Shared &team;
  int64_t number;
  uint64_t round = 0; ///< The last that this device has come to in this call.
  std::vector<Box> parts;

  // What the others read has its own cache lines.
  alignas(128) std::atomic<uint64_t> reached = 0;
  std::atomic<bool> hasEnded = false;
  bool wasStopped = false;
  Signal progressed;
  Offer offer;
  std::exception_ptr failure;
};

/// Runs one device of one call at a time.
class Team::Thread {
public:
  Thread() = default;
  Thread(const Thread &) = delete;
  Thread &operator=(const Thread &) = delete;

  ~Thread() {
    isStopping = true;
    started.raise();
    thread.join();
  }

  void start(Member &member) {
    current = &member;
    started.raise();
  }

  /// After this, the thread no longer touches the team.
  void finish(bool isCrowded) {
    finished.await(isCrowded, [&] { return !current; });
  }

private:
  void serve() {
    for (bool isCrowded = true;;) {
      started.await(isCrowded, [&] { return current || isStopping; });
      Member *member = current;
      if (!member)
        return;
      isCrowded = member->team.isCrowded;
      member->work();
      current = nullptr;
      finished.raise();
    }
  }

  alignas(128) std::atomic<Member *> current = nullptr;
  std::atomic<bool> isStopping = false;
  Signal started, finished;
  std::thread thread{&Thread::serve, this};
};

/// The threads that no team is using. They are a stack, so a lone caller's devices each get the
/// same thread in every call.
class Team::IdleThreads {
public:
  std::list<Thread> borrow(size_t count) {
    std::lock_guard lock(mutex);
    while (threads.size() < count)
      threads.emplace_back();
    std::list<Thread> lent;
    lent.splice(lent.end(), threads, threads.begin(), std::next(threads.begin(), count));
    return lent;
  }

  void giveBack(std::list<Thread> &lent) {
    std::lock_guard lock(mutex);
    threads.splice(threads.begin(), lent);
  }

  void stopThreads() {
    std::lock_guard lock(mutex);
    threads.clear();
  }

private:
  std::mutex mutex;
  std::list<Thread> threads;
};

Team::Team(int64_t devices) : shared(std::make_unique<Shared>()) {
  shared->isCrowded = devices > availableThreads();
  for (int64_t device = 0; device < devices; ++device)
    shared->members.push_back(std::make_unique<Member>(*shared, device));
}

Team::~Team() = default;

Transport &Team::transportOf(int64_t device) { return *shared->members[device]; }

void Team::dispatch(const void *context, Callback callback) {
  const std::vector<std::unique_ptr<Member>> &members = shared->members;
  IdleThreads &idle = PerProcess<IdleThreads>::get();
  std::list<Thread> threads;
  try {
    threads = idle.borrow(members.size() - 1);
  } catch (const std::system_error &error) {
    fail(Fault::System, "cannot start a thread for each of {} devices: {}", members.size(),
         error.what());
  }

  shared->context = context;
  shared->callback = callback;
  shared->hasFailed = false;
  for (const auto &member : members)
    member->reset();
  for (size_t device = 1; Thread &thread : threads)
    thread.start(*members[device++]);
  members.front()->work();

  for (Thread &thread : threads)
    thread.finish(shared->isCrowded);
  idle.giveBack(threads);
  for (const auto &member : members)
    if (member->failure)
      std::rethrow_exception(member->failure);
  for (const auto &member : members)
    if (member->wasStopped)
      throw Error(Fault::Run, devicesDisagree);
}

} // namespace headrace
