// A model's state as a checkpoint of TensorFlow's.

#include "runtime/checkpoint/Assembly.h"
#include "runtime/checkpoint/ObjectKeys.h"
#include "runtime/core/Error.h"
#include "runtime/model/CheckpointParts.h"
#include "runtime/model/Variables.h"

#include <algorithm>
#include <cstring>

namespace headrace {
namespace {

using checkpoint::SavedTensor;

bool areEqual(const Tensor &a, const Tensor &b) {
  if (a.dtype != b.dtype || a.shape != b.shape)
    return false;
  if (a.dtype == DType::String)
    return std::ranges::equal(a.elements<std::string>(), b.elements<std::string>());
  return a.size() == 0 || std::memcmp(a.data, b.data, a.byteSize()) == 0;
}

/// Holds only a little of either at a time, if their files allow.
bool areEqual(const SavedTensor &a, const SavedTensor &b) {
  if (a.dtype != b.dtype || a.shape != b.shape)
    return false;
  constexpr int64_t mostElements = 1 << 20;
  if (!a.readBox || !b.readBox || elementCount(a.shape) <= mostElements)
    return areEqual(a.read(), b.read());
  checkpoint::Slice box = checkpoint::parseSlice("", a.shape);
  int64_t rows = a.shape[0],
          step = std::max<int64_t>(mostElements / (elementCount(a.shape) / rows), 1);
  for (int64_t row = 0; row < rows; row += step) {
    box[0] = {row, std::min(step, rows - row)};
    if (!areEqual(a.readBox(box), b.readBox(box)))
      return false;
  }
  return true;
}

/// Reads the tensors of a model out of a checkpoint, in which they may have other keys.
class Source {
public:
  Source(const std::filesystem::path &prefix, const SavedState &saved)
      : reader(std::make_shared<checkpoint::Reader>(prefix)) {
    for (const SavedTensor &entry : saved.otherEntries)
      if (entry.checkpointKey == checkpoint::objectGraphKey && entry.dtype == DType::String &&
          entry.shape.empty())
        keys = checkpoint::matchKeys(entry.read().elements<std::string>()[0],
                                     checkpoint::readObjectGraph(*reader));
  }

  Tensor read(const SavedTensor &tensor) const {
    return reader->read(keyOf(tensor.checkpointKey), tensor.checkpointSlice);
  }

  SavedTensor defer(const SavedTensor &tensor) const {
    return checkpoint::Reader::defer(reader, keyOf(tensor.checkpointKey), tensor.checkpointSlice);
  }

private:
  std::string keyOf(const std::string &ours) const {
    if (auto found = keys.find(ours); found != keys.end())
      return found->second;
    // A table's two entries add "-keys" and "-values" to the key of its object.
    size_t dash = ours.rfind('-');
    auto found = keys.find(ours.substr(0, dash));
    return found == keys.end() ? ours : found->second + ours.substr(dash);
  }

  std::shared_ptr<const checkpoint::Reader> reader;
  std::map<std::string, std::string> keys;
};

host::Tables::Contents readTable(const Source &source, const checkpoint::SavedTable &table) {
  Tensor keys = source.read(table.keys), values = source.read(table.values);
  Shape wanted = table.values.shape;
  if (!wanted.empty())
    wanted[0] = keys.size();
  if (keys.dtype != table.keys.dtype || keys.rank() != 1 || values.dtype != table.values.dtype ||
      values.shape != wanted)
    fail(Fault::Input, "the checkpoint's '{}' belongs to another kind of table",
         table.keys.checkpointKey);
  return {keys, values};
}

void collect(const SavedState &saved, const Snapshot &snapshot, CheckpointParts &parts) {
  // Several variables may have been restored from one entry.
  std::set<std::pair<std::string_view, std::string_view>> written;
  auto isDue = [&](const SavedTensor &tensor) {
    return !tensor.checkpointKey.empty() &&
           written.emplace(tensor.checkpointKey, tensor.checkpointSlice).second;
  };
  for (const SavedTensor &variable : saved.variables)
    if (isDue(variable))
      parts.addVariable(variable);
  std::map<std::string, host::Tables::Contents> tables = snapshot.tables.exportAll();
  for (const checkpoint::SavedTable &table : saved.tables) {
    if (isDue(table.keys))
      parts.addTablePart(table.keys.checkpointKey, tables.at(table.name).keys);
    if (isDue(table.values))
      parts.addTablePart(table.values.checkpointKey, tables.at(table.name).values);
  }
  if (written.empty() && saved.otherEntries.empty())
    fail(Fault::Input, "the model has no variables or mutable tables to save");
  for (const SavedTensor &entry : saved.otherEntries)
    if (isDue(entry))
      parts.addCommon(entry, entry);
}

void planWhole(const Code &code, const SavedTensor &variable, const Tensor &value,
               const Snapshot &now, Changes &changes) {
  // A frozen variable that keeps its value keeps what was derived from it.
  if (code.info().mutableVariables.contains(variable.name) || !variable.read ||
      !areEqual(value, valueOf(code, variable, now)))
    planAssignment(code, variable, value, changes);
}

/// On a mesh, the value stays in the checkpoint until each device knows which block to read.
void planInBlocks(const Code &code, const SavedTensor &variable, const SavedTensor &value,
                  const Snapshot &now, Changes &changes) {
  bool isMutable = code.info().mutableVariables.contains(variable.name);
  if (!isMutable && code.info().format == "hrx" && variable.read &&
      areEqual(value, sourceOf(variable, now)))
    return;
  checkAssignment(code, variable, value);
  // Damage should show now, while the old values can still be kept.
  if (!value.check)
    value.read();
  else if (!code.world().hasRanks() ||
           elementCount(value.shape) * sizeOf(value.dtype) <= checkpoint::cheapToCheck)
    value.check();
  (isMutable ? changes.spread : changes.frozen)[variable.name] = value;
}

Changes planRestore(const Code &code, const std::filesystem::path &prefix, const Snapshot &now) {
  if (std::error_code ignored; !exists(checkpoint::indexPath(prefix), ignored))
    fail(Fault::Input,
         "there is no file '{}'; name a checkpoint by its prefix, as 'run/step-100' names "
         "'run/step-100.index'",
         checkpoint::indexPath(prefix).string());
  Source source(prefix, code.saved());
  Changes changes;
  for (const SavedTensor &variable : code.saved().variables) {
    if (variable.checkpointKey.empty())
      continue;
    auto about = [&](const auto &work) {
      return withContext(work, "variable '{}'", variable.name);
    };
    if (code.info().meshes.empty())
      planWhole(code, variable, about([&] { return source.read(variable); }), now, changes);
    else
      planInBlocks(code, variable, about([&] { return source.defer(variable); }), now, changes);
  }
  for (const checkpoint::SavedTable &table : code.saved().tables)
    if (!table.keys.checkpointKey.empty())
      changes.tables[table.name] = readTable(source, table);
  return changes;
}

} // namespace

void saveCheckpoint(Model &model, const std::filesystem::path &prefix) {
  Snapshot snapshot;
  CheckpointParts parts(model.code(), snapshot);
  model.world().together([&] {
    if (!prefix.has_filename())
      fail(Fault::Input, "'{}' is not a checkpoint's prefix, such as 'run/step-100'",
           prefix.string());
    snapshot = model.snapshot();
    collect(model.code().saved(), snapshot, parts);
  });
  parts.write(prefix);
}

void restoreCheckpoint(Model &model, const std::filesystem::path &prefix) {
  Changes changes;
  model.world().together([&] { changes = planRestore(model.code(), prefix, model.snapshot()); });
  model.change(changes);
}

} // namespace headrace
