#include "Inputs.h"
#include "Progress.h"
#include "Roofline.h"
#include "npy/Files.h"
#include "npy/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace headrace::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Without --calls, calls are timed for about this long, and a tenth as long to warm up.
constexpr double secondsToMeasure = 1;
constexpr size_t fewestCalls = 10;
constexpr size_t mostCalls = 100'000;
constexpr size_t mostProfiledCalls = 1000;
constexpr size_t mostTracedCalls = 10;
/// MPI ranks must all make the same number of calls, so they use this count and not their clocks.
constexpr size_t callsOfRanks = 50;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double secondsTaken(auto &&work) {
  const Clock::time_point start = Clock::now();
  work();
  return secondsSince(start);
}

/// The times of warm calls, shortest first.
std::vector<double> timeCalls(Call &call, std::optional<size_t> count) {
  for (const auto start = Clock::now(); !count && secondsSince(start) < secondsToMeasure / 10;)
    call.run();
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (times.size() < count.value_or(fewestCalls) ||
         (!count && times.size() < mostCalls && secondsSince(start) < secondsToMeasure))
    times.push_back(secondsTaken([&] { call.run(); }));
  std::ranges::sort(times);
  return times;
}

/// The process's peak resident memory. getrusage would be wrong here: it also counts the peak of
/// the parent that forked this process.
double peakResidentBytes() {
  const std::string status = readFile("/proc/self/status");
  const std::string_view key = "VmHWM:";
  return std::stod(status.substr(status.find(key) + key.size())) * 1024;
}

} // namespace

void bench(const Flags &flags) {
  const Clock::time_point start = Clock::now();
  Model model = loadModel(flags);
  const Model::Rank rank = model.rank();
  const double load = secondsSince(start);
  const std::optional<size_t> calls = rank.count > 1 && !flags.calls ? callsOfRanks : flags.calls;

  Inputs inputs(flags, model, Inputs::ShapeMeans::RandomValues);
  Call call = inputs.bindToCall(model);
  const double compile =
      withProgress("compiling", [&] { return secondsTaken([&] { call.prepare(); }); });
  const double firstCall = secondsTaken([&] { call.run(); });
  const std::vector<double> times = withProgress("timing", [&] { return timeCalls(call, calls); });
  const double median = times[times.size() / 2], p99 = times[times.size() * 99 / 100];
  const double peak = peakResidentBytes();

  Report report = {{"signature", call.signatureName()},
                   {"load_ms", load * 1e3},
                   {"compile_ms", compile * 1e3},
                   {"first_call_ms", firstCall * 1e3},
                   {"calls", times.size()},
                   {"median_ms", median * 1e3},
                   {"p99_ms", p99 * 1e3},
                   {"peak_bytes", static_cast<uint64_t>(peak)}};
  if (flags.profile) {
    const size_t runs = std::min(times.size(), mostProfiledCalls);
    report.update(Report::parse(withProgress("profiling", [&] { return call.profile(runs); })));
  }
  if (flags.trace) {
    const size_t runs = std::min(times.size(), mostTracedCalls);
    writeAtomically(rank.index == 0 ? *flags.trace : fmt::format("{}.{}", *flags.trace, rank.index),
                    withProgress("tracing", [&] { return call.trace(runs); }));
  }
  if (rank.index != 0)
    return;
  if (flags.profile)
    withProgress("measuring the machine", [&] { addRoofline(report); });
  if (flags.json) {
    printJson(report);
    return;
  }

  fmt::print("Signature {}, {} calls\n", printable(call.signatureName()), times.size());
  Table table("<>");
  table.add({"load", formatSeconds(load)});
  table.add({"compile", formatSeconds(compile)});
  table.add({"first call", formatSeconds(firstCall)});
  table.add({"median call", formatSeconds(median)});
  table.add({"p99 call", formatSeconds(p99)});
  table.add({"peak memory", formatBytes(peak)});
  table.print();
  if (flags.profile)
    printProfile(report);
}

} // namespace headrace::cli
