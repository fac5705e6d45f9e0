#include "runtime/mesh/Team.h"
#include "runtime/core/Error.h"
#include "runtime/mesh/Collectives.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <atomic>
#include <numeric>
#include <thread>

namespace headrace {
namespace {

std::string errorOf(Team &team, const auto &work) {
  try {
    team.run(work);
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

void meetAll(Team &team, int64_t device) {
  Transport &transport = team.transportOf(device);
  Group all{std::vector<int64_t>(transport.deviceCount()), static_cast<size_t>(device)};
  std::iota(all.members.begin(), all.members.end(), 0);
  Collectives collectives(transport);
  collectives.barrier(all);
  collectives.finish();
}

/// Whether no device ever gets past a barrier before all have come to it.
bool keepsStep(Team &team, int64_t devices, int64_t barriers) {
  std::atomic<int64_t> arrivals = 0, early = 0;
  team.run([&](int64_t device) {
    for (int64_t count = 1; count <= barriers; ++count) {
      ++arrivals;
      meetAll(team, device);
      early += arrivals < count * devices;
    }
  });
  return early == 0 && arrivals == barriers * devices;
}

TEST(Team, KeepsStepWithMoreDevicesThanCores) {
  for (int64_t devices : {1, 2, 64}) {
    Team team(devices);
    EXPECT_TRUE(keepsStep(team, devices, 50));
  }
}

TEST(Team, KeepsItsThreadsAndRunsDeviceZeroOnTheCallers) {
  Team team(3);
  std::array<pid_t, 3> first{}, second{};
  team.run([&](int64_t device) { first[device] = gettid(); });
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  team.run([&](int64_t device) { second[device] = gettid(); });
  EXPECT_EQ(first, second);
  EXPECT_EQ(first[0], gettid());
  EXPECT_NE(first[1], first[2]);
}

TEST(Team, EndsACallWithTheErrorOfTheDeviceThatFailed) {
  Team team(4);
  for (int64_t turn = 0; turn < 40; ++turn) {
    std::atomic<int> passed = 0;
    auto work = [&](int64_t device) {
      meetAll(team, device);
      ++passed;
      if (device == turn % 4)
        fail(Fault::Run, "on {}", device);
      meetAll(team, device);
      ADD_FAILURE() << "got past a device that had failed";
    };
    EXPECT_EQ(errorOf(team, work), fmt::format("on {}", turn % 4));
    EXPECT_EQ(passed, 4);
    EXPECT_TRUE(keepsStep(team, 4, 2));
  }
}

TEST(Team, StopsALoopThatHasNoCollective) {
  Team team(2);
  auto work = [&](int64_t device) {
    if (device == 1)
      fail(Fault::Run, "no");
    for (;;)
      team.transportOf(device).poll();
  };
  EXPECT_EQ(errorOf(team, work), "no");
}

TEST(Team, DoesNotWaitForADeviceThatHasTakenAnotherPath) {
  Team team(2);
  auto work = [&](int64_t device) {
    if (device == 0)
      meetAll(team, device);
  };
  EXPECT_NE(errorOf(team, work).find("different paths"), std::string::npos);
}

TEST(Team, WorksInAForkedChild) {
  Team team(3);
  ASSERT_TRUE(keepsStep(team, 3, 2));
  pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(keepsStep(team, 3, 10) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

} // namespace
} // namespace headrace
