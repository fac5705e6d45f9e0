// Cancels a call from another thread: `cancel-call MODEL`. The model counts up to its input
// `limit`.

#include <headrace/headrace.hpp>

#include <array>
#include <chrono>
#include <cstdio>
#include <future>
#include <limits>

int main(int, char **argv) try {
  headrace::Call call{headrace::Model(argv[1])};
  std::array limit = {std::numeric_limits<int64_t>::max()};
  call.setInput("limit", {limit, {}});
  call.prepare();
  std::future<void> endless = std::async(std::launch::async, [&] { call.run(); });
  while (endless.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    call.cancel();
  try {
    endless.get();
  } catch (const headrace::Error &error) {
    std::printf("%s\n", error.what());
  }

  call.cancel(); // No run is in progress, so the next one is not affected.
  limit[0] = 1000;
  call.run();
  std::printf("counted to %ld\n", call.output("count").values<int64_t>()[0]);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
