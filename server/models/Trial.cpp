#include "server/models/Trial.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>

namespace headrace::server {
namespace {

/// The path, the iterations and whether to yield; then a kind, a name and a value for the rest.
std::vector<std::string> argumentsOf(const LoadPlan &plan, bool yields) {
  std::vector<std::string> words = {"headrace-serve", std::string(trialFlag), plan.path,
                                    std::to_string(plan.warmUpIterations),
                                    yields ? "yield" : "run"};
  for (const auto &[name, value] : plan.options)
    words.insert(words.end(), {"option", name, value});
  for (const auto &[signature, seen] : plan.inUse) {
    words.insert(words.end(), {"signature", signature, ""});
    for (const Ranks &ranks : seen)
      words.insert(words.end(), {"ranks", signature, fmt::format("{}", fmt::join(ranks, " "))});
  }
  return words;
}

LoadPlan planOf(std::span<char *const> words) {
  LoadPlan plan{words[0], {}, std::stoll(words[1])};
  for (size_t index = 3; index + 2 < words.size(); index += 3) {
    const std::string kind = words[index], name = words[index + 1];
    std::istringstream value(words[index + 2]);
    if (kind == "option")
      plan.options.emplace_back(name, value.str());
    else if (std::set<Ranks> &seen = plan.inUse[name]; kind == "ranks")
      seen.emplace(std::istream_iterator<int32_t>(value), std::istream_iterator<int32_t>());
  }
  plan.options.emplace_back("isolate-compiler", "false");
  return plan;
}

/// The child holds no client's connection open, since every socket is closed on `exec`.
pid_t spawnSelf(std::vector<std::string> words, int output) {
  std::vector<char *> arguments;
  for (std::string &word : words)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, "/proc/self/exe", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    refuse(Code::ResourceExhausted, "cannot start a process to load it: {}", std::strerror(error));
  return child;
}

} // namespace

void tryInChild(const LoadPlan &plan, bool yields, std::chrono::seconds timeout,
                const std::atomic<bool> &isStopping) {
  const std::unique_ptr<FILE, int (*)(FILE *)> report(
      fdopen(memfd_create("trial", MFD_CLOEXEC), "r"), std::fclose);
  if (!report)
    refuse(Code::ResourceExhausted, "cannot start a process to load it: {}", std::strerror(errno));
  const pid_t child = spawnSelf(argumentsOf(plan, yields), fileno(report.get()));

  int ending = 0;
  for (const Clock::time_point start = Clock::now(); waitpid(child, &ending, WNOHANG) == 0;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (!isStopping && Clock::now() - start < timeout)
      continue;
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    if (isStopping)
      refuse(Code::Cancelled, "the server is stopping");
    refuse(Code::DeadlineExceeded, "it did not load within --load_timeout_seconds");
  }
  if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL)
    refuse(Code::ResourceExhausted,
           "the process that loaded it was killed, perhaps for lack of memory");
  if (WIFSIGNALED(ending))
    refuse(Code::Internal, "the process that loaded it crashed: {}", strsignal(WTERMSIG(ending)));
  if (const size_t code = WEXITSTATUS(ending); code != 0) {
    std::string message(8192, '\0');
    message.resize(
        std::max<ssize_t>(pread(fileno(report.get()), message.data(), message.size(), 0), 0));
    if (message.empty() || code >= codeCount)
      refuse(Code::Internal, "the process that loaded it ended with status {}", code);
    throw Failure({static_cast<Code>(code), message});
  }
}

void runTrial(std::span<char *const> arguments) {
  const auto version = std::make_shared<Version>();
  const Status status = attempt([&] {
    if (arguments.size() < 3)
      refuse(Code::InvalidArgument, "only the server starts a trial");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::ofstream("/proc/self/oom_score_adj") << 1000;
    // It then gets a tenth of a busy core, as the library's own background does.
    if (std::string_view(arguments[2]) == "yield")
      std::ignore = nice(10);
    loadVersion(planOf(arguments), version);
  });
  std::fputs(status.message.c_str(), stdout);
  std::fflush(stdout);
  std::_Exit(static_cast<int>(status.code));
}

} // namespace headrace::server
