#include "runtime/mesh/mpi/Notices.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <thread>

namespace headrace::mpi {
namespace {

using namespace std::chrono_literals;

/// How long a roll call lasts, and how long a rank must have waited to answer one.
constexpr auto rollCallTime = 1s;
constexpr auto leastWaitToAnswer = 100ms;

Error absenceOf(std::span<const int> first, uint64_t count, double timeout) {
  std::string who = fmt::format("rank{} {}", count == 1 ? "" : "s", fmt::join(first, ", "));
  if (count > first.size())
    who += fmt::format(" and {} more", count - first.size());
  return {Fault::Deadline,
          fmt::format("{} within the rank-timeout of {} s; the job cannot go on, and must be "
                      "started again",
                      count == 0 ? "all ranks were waiting, but nothing arrived"
                                 : who + " did not come",
                      timeout)};
}

} // namespace

Notices::Notices(MPI_Comm channel) : channel(channel) {
  MPI_Comm_rank(channel, &rank);
  MPI_Comm_size(channel, &size);
}

void Notices::openCall(uint64_t number) {
  call = number;
  missedStep = UINT64_MAX;
  isFailureKnown = false;
}

void Notices::send(int peer, const Notice &notice) {
  // Even a short message could block, while TCP connects to a rank that is not in MPI.
  Outgoing &message = outgoing.emplace_back(notice);
  MPI_Isend(&message.notice, sizeof(Notice), MPI_BYTE, peer, 0, channel, &message.request);
}

void Notices::sendToAll(const Notice &notice) {
  for (int peer = 0; peer < size; ++peer)
    if (peer != rank)
      send(peer, notice);
}

void Notices::announceEnd(uint64_t step, bool hasFailed) {
  read();
  if (step < missedStep || (hasFailed && !isFailureKnown))
    sendToAll({hasFailed ? Notice::Kind::Failed : Notice::Kind::Finished, call, step});
}

void Notices::read() {
  for (int isSent = 1; isSent && !outgoing.empty();)
    if (MPI_Test(&outgoing.front().request, &isSent, MPI_STATUS_IGNORE); isSent)
      outgoing.pop_front();
  MPI_Status status;
  for (int found = 0; MPI_Iprobe(MPI_ANY_SOURCE, 0, channel, &found, &status), found;) {
    Notice notice;
    MPI_Recv(&notice, sizeof(notice), MPI_BYTE, status.MPI_SOURCE, 0, channel, MPI_STATUS_IGNORE);
    take(status.MPI_SOURCE, notice);
  }
}

void Notices::take(int peer, const Notice &notice) {
  switch (notice.kind) {
  case Notice::Kind::Finished:
  case Notice::Kind::Failed:
    if (notice.number == call) {
      missedStep = std::min(missedStep, notice.step);
      isFailureKnown |= notice.kind == Notice::Kind::Failed;
    }
    break;
  case Notice::Kind::RollCall:
    unanswered.emplace_back(peer, notice.number);
    break;
  case Notice::Kind::Present:
    if (notice.number == rollCalls)
      isPresent[peer] = true;
    break;
  case Notice::Kind::Absent:
    if (!broken)
      broken = absenceOf(
          std::span(notice.absent).first(std::min(notice.absentCount, notice.absent.size())),
          notice.absentCount, notice.timeout);
    break;
  }
}

void Notices::linger(Wait &wait) {
  Clock::time_point now = Clock::now();
  Clock::duration waited = now - wait.start;
  if (waited < 20us)
    return;
  read();
  for (; waited > leastWaitToAnswer && !unanswered.empty(); unanswered.pop_back())
    send(unanswered.back().first, {Notice::Kind::Present, unanswered.back().second});
  if (!broken && wait.timeout > 0 && std::chrono::duration<double>(waited).count() > wait.timeout)
    callRoll(wait, now);

  // Another rank may be compiling or reading a checkpoint, and may need this core for it.
  if (waited > 5ms)
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 100, 1ms));
  else
    std::this_thread::yield();
}

void Notices::callRoll(Wait &wait, Clock::time_point now) {
  if (!wait.rollCalled) {
    wait.rollCalled = now;
    isPresent.assign(size, false);
    isPresent[rank] = true;
    return sendToAll({Notice::Kind::RollCall, ++rollCalls});
  }
  if (now - *wait.rollCalled < rollCallTime)
    return;
  Notice verdict{.kind = Notice::Kind::Absent, .timeout = wait.timeout};
  for (int peer = 0; peer < size; ++peer)
    if (!isPresent[peer] && verdict.absentCount++ < verdict.absent.size())
      verdict.absent[verdict.absentCount - 1] = peer;
  // The last to answer may have come only just now.
  if (verdict.absentCount == 0 && !std::exchange(wait.wereAllPresent, true))
    return wait.rollCalled.reset();
  sendToAll(verdict);
  take(rank, verdict);
  // Nothing will call MPI again, so see the verdict off now.
  while (!outgoing.empty() && Clock::now() - now < leastWaitToAnswer)
    read();
}

} // namespace headrace::mpi
