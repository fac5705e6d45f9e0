#pragma once

#include "runtime/mesh/scripts/Wire.h"

#include <mpi.h>

#include <vector>

namespace headrace::mpi {

/// The messages of the collectives that are under way.
class Messages final : public scripts::Wire {
public:
  /// Nothing else may use `channel`. `hosts` has a number for each rank's host.
  Messages(MPI_Comm channel, std::vector<int> hosts);

  void send(size_t lane, int64_t device, uint64_t tag, std::span<const char> bytes) override;
  void receive(size_t lane, int64_t device, uint64_t tag, std::span<char> bytes) override;
  /// Fails if what has arrived is not of the size that was expected.
  bool isDone(size_t lane) override;

  /// How many messages have ever been found to be sent or received.
  uint64_t completed() const { return completions; }

  /// Cancels or drains all messages of an abandoned call. All ranks must call this together.
  void discardAll();
  /// As much of that as can be done without the other ranks. No message may be posted afterwards.
  void dropAll();

private:
  struct Message {
    MPI_Request request = MPI_REQUEST_NULL;
    int peer = 0, bytes = 0;
    bool isReceived = false;
  };

  struct Lane {
    std::vector<Message> messages;
    size_t done = 0; ///< So many of the first have completed.
  };

  void post(size_t lane, bool isReceived, int peer, uint64_t tag, std::span<char> bytes);
  template <typename Visit>
  void forEachPending(Visit visit);

  MPI_Comm channel;
  int rank = 0;
  uint64_t tags = 0; ///< How many MPI allows.
  std::vector<int> hosts;
  std::vector<Lane> lanes;
  std::vector<int64_t> sent, received; ///< How many messages, by rank.
  uint64_t completions = 0;
};

} // namespace headrace::mpi
