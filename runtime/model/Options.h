/// The options that a user sets, and the one table that describes them.
#pragma once

#include "runtime/core/Limits.h"
#include "runtime/core/Link.h"
#include "runtime/core/Precision.h"
#include "runtime/core/Tensor.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace headrace {

/// The options that a front end reads a model's files with.
struct FrontendOptions {
  std::vector<std::string> tags;
  std::vector<std::string> fetch;
  std::vector<std::string> feed;
  std::vector<std::string> init;
  Limits limits;
  bool mapFiles = false;
};

/// The options that the compiler's passes read. Every field is part of the compile cache's key.
struct CodegenOptions {
  bool usesDevice() const { return !plugin.empty(); }

  std::vector<std::string> oplist;
  unsigned minClusterSize = 1;
  std::vector<std::string> disabledOptimizations;
  unsigned narrowGroup = 0;
  /// The PJRT plugin that runs the clusters; empty for the CPU.
  std::string plugin;
  Precision precision = Precision::Float32;
  bool localIo = false;
  Link link;
};

/// The inputs of one call, by name. The tensors own their elements.
using SampleInputs = std::vector<std::pair<std::string, Tensor>>;

/// What calibration has decided, as the compiler reads it. Null if there has been none.
using CalibrationText = std::shared_ptr<const std::string>;

/// Told what a compile is about to do, and given an empty `step` when it is over.
using ProgressCallback = std::function<void(std::string_view step)>;

/// When a call gets code for its exact shapes.
enum class Specialize : uint8_t {
  Hot,    ///< From the background, once calls have spent long enough on them.
  Never,  ///< Only if it was prepared, or an op needs the sizes.
  Always, ///< At once, if no other code fits.
};

/// All of the options. The compiler is given only the two bases; the rest is for the engine and the
/// runtime. `optionTable` says what each option means.
struct Options : FrontendOptions, CodegenOptions {
  /// Parses and stores a value. Fails if the table has no such name, or the value is bad.
  void set(std::string_view name, std::string_view value);

  unsigned threads = 0; ///< 0 for as many as the machine allows.
  std::vector<std::string> mutablePatterns;
  std::string checkpointDir; ///< Absolute, or empty.
  std::string filesDir;      ///< Absolute, or empty.
  double timeout = 0;        ///< In seconds; 0 for none.
  std::vector<std::string> cpus;
  std::string triple;
  std::string mesh;
  std::vector<std::string> layouts; ///< Each as "PATTERN=LAYOUT".
  bool autoLayout = false;
  double rankTimeout = 0; ///< In seconds; 0 for none.
  /// Whether `device` was set. If not, a .hrx file runs on the device that it was compiled for.
  bool isDeviceChosen = false;
  std::vector<std::string> calibrationFiles;
  std::vector<SampleInputs> calibrationSamples;
  std::optional<double> maxError;
  std::optional<std::string> cacheDir;
  std::optional<uint64_t> cacheLimit; ///< In bytes.
  Specialize specialize = Specialize::Hot;
  bool preparedOnly = false;
  bool isolatesCompiler = false;
  unsigned maxVariants = 64; ///< Of each signature.
  std::string dumpIr;
  ProgressCallback progress;
};

/// One row of the table. `hr_option_spec` shows it to the command and to Python, and documents it.
struct OptionRow {
  /// The values of `hr_option_kind`.
  enum class Kind : uint8_t { Text = 1, Switch, Count, Seconds, Bytes, Folder, Pair };

  /// Where the command offers the option as a flag.
  struct Section {
    const char *heading;
    const char *commands;
  };

  /// A value as the user wrote it. `subject` starts an error's message: "the option 'threads'".
  struct Value {
    std::string_view subject, text;
  };

  const char *name;
  const char *placeholder;
  Kind kind;
  bool repeats;
  Section section;
  const char *help;
  void (*store)(Options &options, Value value);
};

/// In the order of the command's help.
std::span<const OptionRow> optionTable();

} // namespace headrace
