#include "runtime/mesh/mpi/Messages.h"

#include "runtime/core/Error.h"
#include "runtime/mesh/Transport.h"

#include <algorithm>

namespace headrace::mpi {
namespace {

/// MPI counts in `int`.
constexpr size_t longestMessage = 1 << 30;
/// Over TCP, Open MPI sends up to 64 KiB at once, and the kernel then moves the bytes while we
/// compute. A longer message would wait until both ranks had next called MPI.
constexpr size_t longestBetweenHosts = 63 << 10;

} // namespace

Messages::Messages(MPI_Comm channel, std::vector<int> hosts)
    : channel(channel), hosts(std::move(hosts)), sent(this->hosts.size()), received(sent.size()) {
  MPI_Comm_rank(channel, &rank);
  int *largestTag = nullptr, isFound = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void *>(&largestTag), &isFound);
  tags = static_cast<uint64_t>(*largestTag) + 1;
}

void Messages::send(size_t lane, int64_t device, uint64_t tag, std::span<const char> bytes) {
  post(lane, /*isReceived=*/false, static_cast<int>(device), tag,
       {const_cast<char *>(bytes.data()), bytes.size()});
}

void Messages::receive(size_t lane, int64_t device, uint64_t tag, std::span<char> bytes) {
  post(lane, /*isReceived=*/true, static_cast<int>(device), tag, bytes);
}

void Messages::post(size_t lane, bool isReceived, int peer, uint64_t tag, std::span<char> bytes) {
  lanes.resize(std::max(lanes.size(), lane + 1));
  size_t longest = hosts[peer] == hosts[rank] ? longestMessage : longestBetweenHosts;
  int wrapped = static_cast<int>(tag % tags);
  do {
    int count = static_cast<int>(std::min(longest, bytes.size()));
    MPI_Request &request =
        lanes[lane].messages.emplace_back(MPI_REQUEST_NULL, peer, count, isReceived).request;
    if (isReceived)
      MPI_Irecv(bytes.data(), count, MPI_BYTE, peer, wrapped, channel, &request);
    else
      MPI_Isend(bytes.data(), count, MPI_BYTE, peer, wrapped, channel, &request);
    ++(isReceived ? received : sent)[peer];
    bytes = bytes.subspan(count);
  } while (!bytes.empty());
}

bool Messages::isDone(size_t lane) {
  if (lane >= lanes.size())
    return true;
  auto &[messages, done] = lanes[lane];
  for (; done < messages.size(); ++done, ++completions) {
    Message &message = messages[done];
    MPI_Status status;
    int isOver = 0, bytes = message.bytes;
    MPI_Test(&message.request, &isOver, &status);
    if (!isOver)
      return false;
    if (message.isReceived)
      MPI_Get_count(&status, MPI_BYTE, &bytes);
    if (bytes != message.bytes)
      throw Error(Fault::Run, devicesDisagree);
  }
  messages.clear();
  done = 0;
  return true;
}

template <typename Visit>
void Messages::forEachPending(Visit visit) {
  for (Lane &lane : lanes)
    for (Message &message : lane.messages)
      if (message.request != MPI_REQUEST_NULL)
        visit(message);
}

void Messages::discardAll() {
  forEachPending([&](Message &message) {
    if (!message.isReceived)
      return;
    MPI_Status status;
    int isCancelled = 0;
    MPI_Cancel(&message.request);
    MPI_Wait(&message.request, &status);
    MPI_Test_cancelled(&status, &isCancelled);
    received[message.peer] -= isCancelled != 0;
  });

  // A send cannot be cancelled, so each rank takes in all that has been sent to it.
  std::vector<int64_t> due(sent.size());
  MPI_Alltoall(sent.data(), 1, MPI_INT64_T, due.data(), 1, MPI_INT64_T, channel);
  std::vector<char> bin;
  for (int peer = 0; peer < std::ssize(due); ++peer)
    for (; received[peer] < due[peer]; ++received[peer]) {
      MPI_Status status;
      int bytes = 0;
      MPI_Probe(peer, MPI_ANY_TAG, channel, &status);
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      bin.resize(bytes);
      MPI_Recv(bin.data(), bytes, MPI_BYTE, peer, status.MPI_TAG, channel, MPI_STATUS_IGNORE);
    }
  forEachPending([](Message &message) { MPI_Wait(&message.request, MPI_STATUS_IGNORE); });
  lanes.clear();
  MPI_Barrier(channel);
}

void Messages::dropAll() {
  forEachPending([](Message &message) {
    if (message.isReceived)
      MPI_Cancel(&message.request);
    MPI_Request_free(&message.request);
  });
  lanes.clear();
}

} // namespace headrace::mpi
