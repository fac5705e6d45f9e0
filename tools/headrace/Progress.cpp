#include "Progress.h"

#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>

namespace headrace::cli {

Progress::Progress(std::string activity) {
  if (!isatty(STDERR_FILENO))
    return;
  ticker = std::jthread([activity = std::move(activity)](const std::stop_token &stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    const auto stopped = [&] { return stop.stop_requested(); };
    int seconds = 0;
    while (!alarm.wait_for(lock, stop, std::chrono::seconds(1), stopped))
      std::fprintf(stderr, "\r%s... %d s", activity.c_str(), ++seconds);
    if (seconds > 0)
      std::fputs("\r\033[K", stderr);
  });
}

} // namespace headrace::cli
