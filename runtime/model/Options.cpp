#include "runtime/model/Options.h"

#include "runtime/core/Error.h"
#include "runtime/core/Mesh.h"
#include "runtime/core/Quantities.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>

namespace headrace {
namespace {

void appendItems(std::vector<std::string> &list, std::string_view value) {
  std::istringstream items{std::string(value)};
  for (std::string item; std::getline(items, item, ',');)
    list.push_back(item);
}

bool parseSwitch(std::string_view subject, std::string_view text) {
  if (text == "true" || text == "1" || text.empty())
    return true;
  if (text != "false" && text != "0")
    fail(Fault::Input, "{} is '{}'; expected true or false", subject, text);
  return false;
}

Specialize parseSpecialize(std::string_view subject, std::string_view text) {
  if (text != "hot" && text != "never" && text != "always")
    fail(Fault::Input, "{} is '{}'; expected hot, never or always", subject, text);
  return text == "hot" ? Specialize::Hot : text == "never" ? Specialize::Never : Specialize::Always;
}

std::string checkedMesh(std::string_view text) {
  if (!text.empty())
    Mesh::parse(text);
  return std::string(text);
}

Precision parsePrecision(std::string_view subject, std::string_view text) {
  std::optional<Precision> precision = precisionNamed(text);
  if (!precision)
    fail(Fault::Input, "{} is '{}'; expected one of {}", subject, text,
         fmt::join(precisionNames, ", "));
  return *precision;
}

void addLayout(Options &options, std::string_view text) {
  if (text == "auto" || text == "*=auto") {
    options.autoLayout = true;
    return;
  }
  if (size_t equals = text.rfind('='); equals == 0 || equals == std::string_view::npos)
    fail(Fault::Input,
         "the option 'layout' is '{}'; expected one such as 'PATTERN=unsharded,model', or auto",
         text);
  options.layouts.emplace_back(text);
}

void appendOptimizations(std::vector<std::string> &list, std::string_view value) {
  constexpr std::array known = {"add-first", "hoist", "reduce-scatter", "combine", "overlap"};
  std::vector<std::string> names;
  appendItems(names, value);
  for (const std::string &name : names)
    if (!std::ranges::count(known, name))
      fail(Fault::Input, "there is no optimization '{}'; there are {} and {}", name,
           fmt::join(known.begin(), known.end() - 1, ", "), known.back());
  list.insert(list.end(), names.begin(), names.end());
}

double parseLatency(std::string_view subject, std::string_view text) {
  double seconds = parseSeconds(subject, text);
  if (std::isinf(seconds))
    fail(Fault::Input, "{} is '{}'; expected a finite number of seconds", subject, text);
  return seconds;
}

double parseBandwidth(std::string_view subject, std::string_view text) {
  uint64_t bytes = parseBytes(subject, text);
  if (bytes == 0)
    fail(Fault::Input, "{} is '{}'; expected some bytes a second, such as 1.25GB", subject, text);
  return static_cast<double>(bytes);
}

/// The plugin's path in a value of `device`, or empty for the CPU. A name with no slash stays as it
/// is, for the dynamic loader to search for.
std::string pluginOf(std::string_view device) {
  constexpr std::string_view prefix = "pjrt:";
  if (device == "cpu")
    return "";
  if (!device.starts_with(prefix) || device == prefix)
    fail(Fault::Input, "the option 'device' is '{}'; expected cpu, or pjrt: and a plugin's path",
         device);
  std::filesystem::path path = device.substr(prefix.size());
  return path.has_parent_path() ? std::filesystem::absolute(path) : path;
}

using Kind = OptionRow::Kind;
using Value = OptionRow::Value;

constexpr bool once = false, repeats = true;

namespace section {
constexpr OptionRow::Section reading = {"Model and inputs",
                                        "inspect run bench explain verify compile export"},
                             running = {"Model and inputs",
                                        "run bench explain verify compile export"},
                             compiling = {"Compiling", running.commands},
                             calling = {"Compiling", "run bench"},
                             dumping = {"Compiling", "explain export"},
                             precision = {"Precision", "run bench explain verify compile"},
                             sharding = {"Sharding", running.commands},
                             caching = {"Cache", "run bench explain verify compile export cache"};
} // namespace section

/// A new row is a flag of the command at once. tests/python/test_options.py then asks for its
/// keyword in `headrace.load` and its line in docs/command.md.
constexpr OptionRow optionRows[] = {
    {"tags", "A,B", Kind::Text, repeats, section::reading,
     "The MetaGraph, '' for no tags; default: the only one, or serve",
     [](Options &options, Value value) {
       if (value.text.empty())
         options.tags.emplace_back(); // An empty tag asks for the graph that has none.
       appendItems(options.tags, value.text);
     }},
    {"fetch", "NODE:0", Kind::Text, repeats, section::reading,
     "A GraphDef's output; default: its sinks",
     [](Options &options, Value value) { options.fetch.emplace_back(value.text); }},
    {"feed", "NODE:0", Kind::Text, repeats, section::reading,
     "A GraphDef's tensor that is an input, besides its placeholders",
     [](Options &options, Value value) { options.feed.emplace_back(value.text); }},
    {"init", "NODE", Kind::Text, repeats, section::reading,
     "A GraphDef's node to run before the first call",
     [](Options &options, Value value) { options.init.emplace_back(value.text); }},
    {"limit", "NAME=VALUE", Kind::Pair, repeats, section::reading,
     "Of nodes, nesting, call-depth, rank, constants or memory",
     [](Options &options, Value value) { options.limits.set(value.text); }},
    {"map-files", "", Kind::Switch, once, section::reading,
     "Share the pages of the model's files, which then must not change",
     [](Options &options, Value value) {
       options.mapFiles = parseSwitch(value.subject, value.text);
     }},

    {"checkpoint-dir", "DIR", Kind::Folder, once, section::running,
     "Where the model's own ops may write checkpoints",
     [](Options &options, Value value) {
       options.checkpointDir =
           value.text.empty() ? "" : std::filesystem::absolute(value.text).string();
     }},
    {"files-dir", "DIR", Kind::Folder, once, section::running,
     "Where the model's own ops may read files and write summaries",
     [](Options &options, Value value) {
       options.filesDir = value.text.empty() ? "" : std::filesystem::absolute(value.text).string();
     }},
    {"mutable", "PATTERN", Kind::Text, repeats, section::running, "Variables that stay assignable",
     [](Options &options, Value value) { options.mutablePatterns.emplace_back(value.text); }},
    {"timeout", "SECONDS", Kind::Seconds, once, section::running,
     "Fail a call, or the init op, that runs for longer",
     [](Options &options, Value value) {
       options.timeout = parseSeconds(value.subject, value.text);
     }},

    {"threads", "N", Kind::Count, once, section::compiling, "Most threads that run the model",
     [](Options &options, Value value) {
       options.threads = parseCount(value.subject, value.text, 1024);
     }},
    {"cpu", "NAME", Kind::Text, repeats, section::compiling,
     "A CPU to compile for; default: this one",
     [](Options &options, Value value) { options.cpus.emplace_back(value.text); }},
    {"triple", "TRIPLE", Kind::Text, once, section::compiling,
     "aarch64-linux-gnu or x86_64-linux-gnu, for any CPU of that kind",
     [](Options &options, Value value) { options.triple = value.text; }},
    {"oplist", "OPS", Kind::Text, repeats, section::compiling,
     "Ops to compile: names, or tier1, tier2, all",
     [](Options &options, Value value) { appendItems(options.oplist, value.text); }},
    {"min-cluster-size", "N", Kind::Count, once, section::compiling,
     "Smaller clusters run on the host",
     [](Options &options, Value value) {
       options.minClusterSize = parseCount(value.subject, value.text, INT32_MAX);
     }},
    {"device", "cpu|pjrt:PLUGIN", Kind::Text, once, section::compiling,
     "Where clusters run; default: cpu",
     [](Options &options, Value value) {
       options.plugin = pluginOf(value.text);
       options.isDeviceChosen = true;
     }},
    {"specialize", "hot|never|always", Kind::Text, once, section::calling,
     "When a call gets code for its exact shapes",
     [](Options &options, Value value) {
       options.specialize = parseSpecialize(value.subject, value.text);
     }},
    {"prepared-only", "", Kind::Switch, once, section::calling,
     "Fail a call that would have to compile",
     [](Options &options, Value value) {
       options.preparedOnly = parseSwitch(value.subject, value.text);
     }},
    {"isolate-compiler", "", Kind::Switch, once, section::calling,
     "Compile in a child process, whose crash fails only the call",
     [](Options &options, Value value) {
       options.isolatesCompiler = parseSwitch(value.subject, value.text);
     }},
    {"max-variants", "N", Kind::Count, once, section::calling,
     "Most variants that a signature keeps; default: 64",
     [](Options &options, Value value) {
       options.maxVariants = parseCount(value.subject, value.text, INT32_MAX);
     }},
    {"dump-ir", "DIR", Kind::Folder, once, section::dumping,
     "Keep the IR after each pass that changed it",
     [](Options &options, Value value) { options.dumpIr = value.text; }},

    {"precision", "P", Kind::Text, once, section::precision,
     "float32, the default; bfloat16, int8, int8-weights or int4-weights",
     [](Options &options, Value value) {
       options.precision = parsePrecision(value.subject, value.text);
     }},
    {"calibration", "FILE.npz", Kind::Text, repeats, section::precision,
     "Sample inputs, to fix ranges and to measure the error",
     [](Options &options, Value value) { options.calibrationFiles.emplace_back(value.text); }},
    {"max-error", "X", Kind::Text, once, section::precision,
     "Keep layers in float until each output's relative error is at most X",
     [](Options &options, Value value) {
       options.maxError = parseFraction(value.subject, value.text);
     }},

    {"mesh", "batch=2,model=2", Kind::Text, once, section::sharding,
     "Run sharded, over threads or the ranks of mpirun",
     [](Options &options, Value value) { options.mesh = checkedMesh(value.text); }},
    {"layout", "PATTERN=unsharded,model", Kind::Pair, repeats, section::sharding,
     "The layout of the inputs and variables that match; or auto, to have the rest chosen",
     [](Options &options, Value value) { addLayout(options, value.text); }},
    {"local-io", "", Kind::Switch, once, section::sharding,
     "Each rank gives and gets only its own blocks",
     [](Options &options, Value value) {
       options.localIo = parseSwitch(value.subject, value.text);
     }},
    {"link-latency", "SECONDS", Kind::Seconds, once, section::sharding,
     "Between devices, for the cost model; default: 5e-6",
     [](Options &options, Value value) {
       options.link.latency = parseLatency(value.subject, value.text);
     }},
    {"link-bandwidth", "SIZE", Kind::Bytes, once, section::sharding,
     "Bytes a second between devices, for the cost model; default: 5GB",
     [](Options &options, Value value) {
       options.link.bandwidth = parseBandwidth(value.subject, value.text);
     }},
    {"rank-timeout", "SECONDS", Kind::Seconds, once, section::sharding,
     "End the job, and name the rank, if one keeps the others waiting for longer",
     [](Options &options, Value value) {
       options.rankTimeout = parseSeconds(value.subject, value.text);
     }},
    {"disable-optimization", "NAME", Kind::Text, repeats, section::sharding,
     "Of collectives: add-first, hoist, reduce-scatter, combine or overlap",
     [](Options &options, Value value) {
       appendOptimizations(options.disabledOptimizations, value.text);
     }},
    {"narrow-group", "N", Kind::Count, once, section::sharding,
     "Most devices that sum 16-bit floats without float32",
     [](Options &options, Value value) {
       options.narrowGroup = parseCount(value.subject, value.text, INT32_MAX);
     }},

    {"cache-dir", "DIR", Kind::Folder, once, section::caching,
     "The compile cache, in place of HEADRACE_CACHE_DIR; '' turns it off",
     [](Options &options, Value value) { options.cacheDir = value.text; }},
    {"cache-limit", "SIZE", Kind::Bytes, once, section::caching,
     "The most that the cache holds, such as 500MB; default: 1GB",
     [](Options &options, Value value) {
       options.cacheLimit = parseBytes(value.subject, value.text);
     }},
};

} // namespace

std::span<const OptionRow> optionTable() { return optionRows; }

void Options::set(std::string_view name, std::string_view value) {
  for (const OptionRow &row : optionRows)
    if (row.name == name)
      return row.store(*this, {fmt::format("the option '{}'", name), value});
  std::vector<std::string_view> names;
  for (const OptionRow &row : optionRows)
    names.emplace_back(row.name);
  fail(Fault::Input, "there is no option '{}'; there are {} and {}", name,
       fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

} // namespace headrace
