// `headrace serve`: starts the parts, and stops them in order when a signal says so.

#include "npy/Text.h"
#include "server/Flags.h"
#include "server/Greeting.h"
#include "server/models/ConfigFiles.h"
#include "server/models/Trial.h"
#include "server/net/GrpcServer.h"
#include "server/net/HttpServer.h"
#include "server/net/Listener.h"
#include "server/protocol/ProtobufVersions.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

namespace headrace::server {
namespace {

/// Runs no destructor, so a call that never ends cannot keep the process.
[[noreturn]] void exitNow(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

[[noreturn]] void exitWithError(const std::string &message, int status) {
  std::istringstream lines("error: " + message);
  for (std::string line; std::getline(lines, line);)
    std::fputs((cli::printable(line) + '\n').c_str(), stderr);
  exitNow(status);
}

/// Call it before any thread starts, so that all of them leave these signals to `main`.
sigset_t prepareProcess() {
  sigset_t stopping;
  sigemptyset(&stopping);
  sigaddset(&stopping, SIGTERM);
  sigaddset(&stopping, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stopping, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL); // If it was ignored, no child's status could be read.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  return stopping;
}

/// Null if the port is 0. If the user has chosen only the `other` port, this one may be taken.
std::unique_ptr<Listener> listenOn(const Settings &settings, std::optional<int64_t> port, int usual,
                                   bool hasOther) {
  try {
    return port == 0 ? nullptr : std::make_unique<Listener>(settings.host, port.value_or(usual));
  } catch (const Failure &failure) {
    if (port || !hasOther || failure.status.code != Code::AlreadyExists)
      throw;
    log("{}; going on without that port", failure.what());
    return nullptr;
  }
}

void printLine(const std::string &line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

[[noreturn]] void serve(Settings chosen) {
  const sigset_t stopping = prepareProcess();
  readSettingsFiles(chosen);
  ServerState server(std::move(chosen));
  const Settings &settings = server.settings;
  Manager manager(server);

  const bool hasSocket = !settings.grpcSocketPath.empty();
  std::unique_ptr<Listener> httpPort, grpcPort;
  if (settings.grpcPort != 8501 || settings.httpPort)
    httpPort = listenOn(settings, settings.httpPort, 8501, settings.grpcPort > 0 || hasSocket);
  grpcPort = listenOn(settings, settings.grpcPort, 8500, settings.httpPort > 0 || hasSocket);
  if (!httpPort && !grpcPort && !hasSocket)
    throw UsageError("--port and --rest_api_port are both 0, so no client could call");

  Scheduler scheduler(server);
  HttpServer http(server, scheduler);
  GrpcServer grpc(server, scheduler, manager);
  std::string url;
  if (grpcPort) {
    grpcPort->start([&](int socket, int listener) { grpc.adopt(socket, listener); });
    printLine("gRPC: " + grpcPort->address());
  }
  if (hasSocket)
    printLine("gRPC: unix:" + settings.grpcSocketPath);
  if (httpPort) {
    httpPort->start([&](int socket, int) { http.adopt(socket); });
    url = (settings.tls ? "https://" : "http://") + httpPort->address();
    printLine("REST: " + url);
  }
  manager.start({.started =
                     [&] {
                       scheduler.start();
                       grpc.showReadiness();
                       if (!url.empty() && !server.isStopping)
                         printLine(curlExample(*server.catalog(), url, settings));
                     },
                 .failed = [](const Status &status) { exitWithError(status.message, 1); }});

  const timespec tick{.tv_nsec = 100'000'000};
  while (sigtimedwait(&stopping, nullptr, &tick) < 0) {
    grpc.showReadiness();
    grpc.endSlowCalls();
    scheduler.dropStopped();
  }

  server.isStopping = true;
  log("stopping, once the requests in hand are done");
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(settings.shutdownSeconds);
  // A supervisor may repeat SIGTERM, so only Ctrl-C cuts the wait short.
  std::thread([&] {
    for (int signal = 0; signal != SIGINT;)
      sigwait(&stopping, &signal);
    exitWithError("interrupted, with requests unfinished", 1);
  }).detach();
  httpPort = nullptr;
  grpcPort = nullptr;
  const bool isGrpcDone = grpc.drain(deadline), isHttpDone = http.drain(deadline);
  log("stopped{}", isGrpcDone && isHttpDone ? "" : ", with requests unfinished");
  exitNow(0);
}

} // namespace
} // namespace headrace::server

int main(int argc, char **argv) {
  using namespace headrace::server;
  silenceProtobuf();
  const std::span<char *const> arguments(argv + 1, argc - 1);
  if (!arguments.empty() && arguments[0] == trialFlag)
    runTrial(arguments.subspan(1));
  try {
    if (std::optional<Settings> settings = parseFlags(arguments))
      serve(std::move(*settings));
  } catch (const UsageError &error) {
    exitWithError(fmt::format("{}\nnote: `headrace serve --help` lists the flags, with examples",
                              error.what()),
                  2);
  } catch (const std::exception &error) {
    exitWithError(error.what(), 1);
  }
}
