#include "Cache.h"

#include "BuildNotes.h"
#include "CacheKey.h"
#include "runtime/core/File.h"
#include "runtime/core/Hash.h"
#include "runtime/host/UserOp.h"

#include <fstream>
#include <shared_mutex>

namespace headrace {
namespace {

namespace fs = std::filesystem;
using Kind = CacheFolder::Kind;

/// Shared by the threads that are writing an entry.
std::shared_timed_mutex storing;

/// A process may exit while it compiles, but should leave no half-written entry behind.
[[gnu::destructor]] void finishStoring() {
  std::ignore = storing.try_lock_for(std::chrono::seconds(1));
}

} // namespace

Cache::Cache(const ModelFiles &model, const Options &options)
    : folder(options), isOn(!folder.path().empty()) {
  // Code that was compiled under wider limits must not get past these. The limit on a call's memory
  // is enforced only when the code runs.
  Limits limits = model.limits();
  limits.callBytes = 0;
  // The library holds the build id of the compiler's module, so its own covers both.
  appendToKey(modelKey, std::tuple(buildNotesOf(&storing), model.fingerprint(), limits));

  for (const auto &[name, count] : model.nodeCounts()) {
    const host::UserOp *op = host::findUserOp(name);
    if (!op)
      continue;
    // The code depends on the op's shape function, and only a version can show that it has changed.
    if (op->shapes && op->version.empty())
      isOn = false;
    appendToKey(modelKey, std::tuple(op->name, op->declaration, op->version, op->isStateful,
                                     op->shapes != nullptr));
  }
}

std::string Cache::keyOf(const Job &job, bool speculated) const {
  std::string key = modelKey;
  appendToKey(key, job.signature);
  appendToKey(key, job.options);
  appendToKey(key, speculated);
  return key;
}

Compiled Cache::load(const Job &job) const {
  // Only a real compile can dump its IR.
  if (!isOn || !job.dumpIr.empty())
    return {};
  try {
    for (bool speculated : {false, true}) {
      std::optional<fs::path> path = folder.find(Kind::Variant, keyOf(job, speculated));
      if (!path)
        continue;
      ProgramFile file = readProgramFile(*path);
      CacheFolder::markUsed(*path);
      return {std::move(file.program->signatures.at(0)->variants.at(0)), speculated};
    }
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): it is compiled again.
  }
  return {};
}

void Cache::store(const Job &job, const Compiled &compiled) const {
  if (!isOn)
    return;
  format::ProgramT program;
  program.signatures.emplace_back(toFormat(job.signature))
      ->variants.push_back(deepCopy(*compiled.variant));
  std::shared_lock lock(storing);
  try {
    folder.add(Kind::Variant, keyOf(job, compiled.speculated),
               [&](const fs::path &path) { writeProgramFile(path, program); });
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch): the next run compiles.
  }
}

std::optional<std::string> Cache::loadText(std::string_view key) const {
  try {
    std::optional<fs::path> path =
        isOn ? folder.find(Kind::Text, modelKey + std::string(key)) : std::nullopt;
    std::ifstream file(path.value_or(""));
    std::string hash;
    std::getline(file, hash);
    std::string text(std::istreambuf_iterator<char>(file), {});
    if (fingerprint(text) != hash)
      return std::nullopt;
    CacheFolder::markUsed(*path);
    return text;
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

void Cache::storeText(std::string_view key, std::string_view text) const {
  if (!isOn)
    return;
  std::string hash = fingerprint(text);
  std::array<std::string_view, 3> parts = {hash, "\n", text};
  std::shared_lock lock(storing);
  try {
    folder.add(Kind::Text, modelKey + std::string(key),
               [&](const fs::path &path) { writeAtomically(path, parts); });
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch): it is worked out again.
  }
}

} // namespace headrace
