#include "CompileProcess.h"

#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/core/Fork.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace headrace {
namespace {

/// The child sends this, and then the variant's FlatBuffer or the error's message.
struct alignas(16) ChildReport {
  uint64_t bytes = 0;
  std::optional<Fault> fault;
  bool speculated = false;
};

/// A connection that the parent closes must not stay open here. The model's files are still needed.
void closeSockets() {
  std::error_code ignored;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    int descriptor = std::stoi(entry.path().filename());
    struct stat status{};
    if (descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode))
      close(descriptor);
  }
}

[[noreturn]] void compileAndReport(Job job, const Descriptor &pipe) noexcept {
  ChildReport report;
  std::string payload;
  try {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Descriptor(open("/proc/self/oom_score_adj", O_WRONLY)).writeAll("1000");
    closeSockets();
    job.progress = nullptr;
    job.isAbandoned = nullptr;
    Compiled compiled = compile(job);
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(format::Variant::Pack(builder, compiled.variant.get()));
    payload.assign(reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize());
    report.speculated = compiled.speculated;
  } catch (const Error &error) {
    report.fault = error.fault();
    payload = error.what();
  } catch (const std::bad_alloc &) {
    report.fault = Fault::System;
    payload = "out of memory";
  } catch (const std::exception &error) {
    report.fault = Fault::Internal;
    payload = error.what();
  }
  report.bytes = payload.size();
  pipe.writeAll({reinterpret_cast<const char *>(&report), sizeof report});
  pipe.writeAll(payload);
  _exit(0);
}

/// Kills the child if it is still running, and reaps it.
class ChildProcess {
public:
  explicit ChildProcess(pid_t id) : id(id) {}
  ChildProcess(const ChildProcess &) = delete;
  ChildProcess &operator=(const ChildProcess &) = delete;
  ~ChildProcess() {
    if (!isReaped && waitpid(id, nullptr, WNOHANG) == 0 && kill(id, SIGKILL) == 0)
      waitpid(id, nullptr, 0);
  }

  /// Reads `size` bytes from the child, or fails with the way in which it ended.
  void receive(const Descriptor &pipe, char *data, size_t size, const Job &job) {
    constexpr int pollMilliseconds = 20;
    while (size > 0) {
      if (job.isAbandoned && job.isAbandoned())
        fail(Fault::Cancelled, "the compile is no longer wanted");
      // The pipe need not close when the child dies, since a sibling may have inherited it.
      int status = 0;
      isReaped = isReaped || waitpid(id, &status, WNOHANG) != 0;
      signal = WIFSIGNALED(status) ? WTERMSIG(status) : signal;
      pollfd wanted{pipe.get(), POLLIN};
      if (int ready = poll(&wanted, 1, pollMilliseconds); ready == 0 && isReaped)
        fail(signal == SIGKILL ? Fault::System : Fault::Internal,
             "the compiler's process ended early: {}",
             signal == SIGKILL ? "it was killed, perhaps for lack of memory" : strsignal(signal));
      ssize_t count = wanted.revents ? read(pipe.get(), data, size) : 0;
      data += std::max<ssize_t>(count, 0);
      size -= std::max<ssize_t>(count, 0);
    }
  }

private:
  pid_t id;
  bool isReaped = false;
  int signal = 0;
};

} // namespace

Compiled compileInChild(const Job &job) {
  // The child could find the dynamic loader locked by a thread that it does not have.
  loadCompiler();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    fail(Fault::System, "cannot start the compiler's process: {}", std::strerror(errno));
  Descriptor reading(ends[0]), writing(ends[1]);

  // This thread holds no lock, so a fork on another need not wait for it.
  ForkPermit permit;
  // Only a job that a caller waits for has a callback. The background can bide its time.
  if (!job.progress)
    awaitQuietMomentToFork();
  pid_t id = fork();
  if (id < 0)
    fail(Fault::System, "cannot start the compiler's process: {}", std::strerror(errno));
  if (id == 0)
    compileAndReport(job, writing);

  ChildProcess child(id);
  ChildReport report;
  child.receive(reading, reinterpret_cast<char *>(&report), sizeof report, job);
  std::string payload(report.bytes, '\0');
  child.receive(reading, payload.data(), payload.size(), job);
  if (report.fault)
    throw Error(*report.fault, payload);
  return {std::unique_ptr<format::VariantT>(
              flatbuffers::GetRoot<format::Variant>(payload.data())->UnPack()),
          report.speculated};
}

} // namespace headrace
