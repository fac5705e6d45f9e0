#pragma once

#include "runtime/mesh/Combine.h"

#include <span>
#include <vector>

namespace headrace {

/// The devices that take part in a collective, as one of them sees it.
struct Group {
  /// `device` is one of `members`.
  static Group of(std::vector<int64_t> members, int64_t device);

  std::vector<int64_t> members;
  size_t self = 0; ///< This device's index in `members`.
};

/// One member's part in a movement of bytes within a group. Any box may be empty, and no target
/// overlaps a source.
struct Pattern {
  enum class Kind : uint8_t {
    Exchange,      ///< Source m goes to member m, and target m comes from it.
    AllGather,     ///< The one source goes to all. Target m comes from member m.
    ReduceScatter, ///< The members' sources m are combined into member m's one target.
    AllReduce,     ///< The members' sources i are combined into each one's target i. All are dense.
    Broadcast,     ///< The first member's one source goes to each one's target. Both are dense.
    Barrier,       ///< Nothing moves, and no member finishes before all have started.
  };

  Kind kind = Kind::Barrier;
  const Group *group = nullptr;
  std::vector<Box> sources, targets;
  std::vector<Combiner> combiners; ///< For each target of a reduction.
  /// If not, the targets of an all-gather or an all-reduce may be left with anything.
  bool wantsTargets = true;
};

/// Thrown on a device that cannot go on, since another has ended. The call then fails with that
/// one's error.
struct Stopped {};

/// What a call fails with if its devices disagree although none has failed.
constexpr const char *devicesDisagree =
    "the devices took different paths through the model; each of its ops must give every device "
    "the same results for the same operands";

/// One device's means of moving bytes to and from the others during a call.
///
/// A call is a series of *steps*, two for each collective: its start and its finish. Every device
/// counts them all, also those that it takes no part in, so that all number them alike.
class Transport {
public:
  Transport() = default;
  Transport(const Transport &) = delete;
  Transport &operator=(const Transport &) = delete;
  virtual ~Transport() = default;

  virtual int64_t device() const = 0;
  virtual int64_t deviceCount() const = 0;
  /// Whether someone reads that device's outputs.
  virtual bool hasCaller(int64_t device) const = 0;

  void endStep() { ++step; }

  /// The pattern, its group and its memory must stay as they are until `await` has returned. A step
  /// may start a few patterns, each once the one before has been awaited.
  virtual void start(const Pattern &pattern) = 0;
  virtual void await(const Pattern &pattern) = 0;
  /// Takes the patterns that have been started as far as they go without waiting.
  virtual void progress() {}

  /// Throws `Stopped` if another device has failed. Loops call this, since one without a collective
  /// would never notice.
  virtual void poll() = 0;

  /// Call this while handling the exception that ends this device's run. Afterwards, nothing
  /// touches the memory of the patterns that were under way.
  virtual void abandon() {}

protected:
  uint64_t step = 0; ///< How many this device has completed in this call.
};

} // namespace headrace
