// When each step of some calls ran, in the Trace Event format that Perfetto reads.

#include "runtime/api/ProgramOutline.h"
#include "runtime/api/Reports.h"

#include <fmt/core.h>

namespace headrace {
namespace {

using Time = Trace::Clock::time_point;

/// The most that are recorded for each device. Viewers slow down beyond this.
constexpr size_t mostInstructions = 200'000;

/// When a call ran, and how long each device's trace was after it.
struct Run {
  Time start, end;
  std::vector<size_t> lengths;
};

/// Writes the JSON as text. Building a JSON value for each event would take many times the memory.
class TraceWriter {
public:
  TraceWriter(const Call &call, Time zero)
      : call(call), variant(call.executor().variant()), regions(regionsOf(variant)), zero(zero) {
    for (const auto &instruction : variant.instructions) {
      if (const format::AwaitT *wait = instruction->action.AsAwait())
        labels.push_back(labelOf(*variant.instructions.at(wait->instruction), /*isWait=*/true));
      else
        labels.push_back(isStep(*instruction) ? labelOf(*instruction, /*isWait=*/false) : "");
    }
  }

  void addDevice(size_t place, const Trace &trace, std::span<const Run> runs) {
    int64_t device = call.model().localDevices()[place];
    track = device + 1;
    std::string name = variant.meshes.empty() ? "caller" : fmt::format("device {}", device);
    add('M', zero, members({{"name", "thread_name"}, {"args", {{"name", name}}}}));
    size_t first = 0;
    for (const Run &run : runs) {
      add('B', run.start, members({{"name", call.signature().name}, {"cat", "call"}}));
      size_t last = run.lengths[place];
      addCall(std::span(trace.events).subspan(first, last - first), run.end);
      if (last == trace.events.capacity())
        add('i', run.end, members({{"name", "the trace is full"}}));
      add('E', run.end, members({{"cat", "call"}}));
      first = last;
    }
  }

  std::string finish() const {
    return fmt::format(R"({{"displayTimeUnit":"ns","traceEvents":[{}{}]}})", events, '\n');
  }

private:
  static std::string members(const Json &object) {
    std::string text = toText(object);
    return text.substr(1, text.size() - 2);
  }

  std::string labelOf(const format::InstructionT &instruction, bool isWait) const {
    Json step = stepJson(variant, instruction, call.executor().sizes());
    return members(
        {{"name", step["node"]}, {"cat", isWait ? Json("wait") : step["kind"]}, {"args", step}});
  }

  static double microseconds(Trace::Clock::duration duration) {
    return std::chrono::duration<double, std::micro>(duration).count();
  }

  void add(char phase, Time time, std::string_view rest) {
    events +=
        fmt::format(R"({}{{"ph":"{}","pid":1,"tid":{},"ts":{:.3f},{}}})",
                    events.empty() ? "\n" : ",\n", phase, track, microseconds(time - zero), rest);
  }

  void addCall(std::span<const Trace::Event> trace, Time end) {
    std::vector<const Region *> open;
    auto leave = [&](size_t instruction, Time time) {
      for (; !open.empty() && instruction >= open.back()->end; open.pop_back())
        add('E', time, members({{"cat", open.back()->kind}}));
    };
    for (const auto &[instruction, start, finish] : trace) {
      leave(instruction, start);
      for (const Region &region :
           std::ranges::equal_range(regions, instruction, {}, &Region::begin)) {
        if (region.kind == std::string_view("case") || std::ranges::count(open, &region))
          continue;
        open.push_back(&region);
        add('B', start,
            members({{"name", variant.instructions[region.jump]->nodes.front()},
                     {"cat", region.kind}}));
      }
      if (!labels[instruction].empty())
        add('X', start,
            fmt::format(R"("dur":{:.3f},{})", microseconds(finish - start), labels[instruction]));
    }
    leave(SIZE_MAX, end);
  }

  const Call &call;
  const format::VariantT &variant;
  std::vector<Region> regions;
  std::vector<std::string> labels; ///< For each instruction; empty unless it is a step or a wait.
  Time zero;
  int64_t track = 0;
  std::string events;
};

} // namespace

std::string traceReport(Call &call, size_t runs) {
  std::vector<Trace> traces(call.model().localDevices().size());
  for (Trace &trace : traces)
    trace.events.reserve(mostInstructions);
  std::vector<Run> recorded;
  bool isFull = false;
  // Ranks must all make as many calls, even if their traces have filled up.
  for (size_t count = 0; count < std::max<size_t>(runs, 1); ++count) {
    Run run{Trace::Clock::now()};
    call.run({}, nullptr, traces);
    run.end = Trace::Clock::now();
    if (isFull)
      continue;
    for (const Trace &trace : traces) {
      run.lengths.push_back(trace.events.size());
      isFull |= trace.events.size() == trace.events.capacity();
    }
    recorded.push_back(std::move(run));
  }

  TraceWriter writer(call, recorded.front().start);
  for (size_t place = 0; place < traces.size(); ++place)
    writer.addDevice(place, traces[place], recorded);
  return writer.finish();
}

} // namespace headrace
