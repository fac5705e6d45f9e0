// A model's state as a checkpoint of TensorFlow's.

#include "runtime/checkpoint/ObjectKeys.h"
#include "runtime/checkpoint/Writer.h"
#include "runtime/core/Error.h"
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

/// Reads the tensors of a model out of a checkpoint, in which they may have other keys.
class Source {
public:
  Source(const std::filesystem::path &prefix, const SavedState &saved) : reader(prefix) {
    for (const SavedTensor &entry : saved.otherEntries)
      if (entry.checkpointKey == checkpoint::objectGraphKey && entry.dtype == DType::String &&
          entry.shape.empty())
        keys = checkpoint::matchKeys(entry.read().elements<std::string>()[0],
                                     checkpoint::readObjectGraph(reader));
  }

  Tensor read(const SavedTensor &tensor) const {
    return reader.read(keyOf(tensor.checkpointKey), tensor.checkpointSlice);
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

  checkpoint::Reader reader;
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

} // namespace

void saveCheckpoint(Model &model, const std::filesystem::path &prefix) {
  if (!prefix.has_filename())
    fail(Fault::Input, "'{}' is not a checkpoint's prefix, such as 'run/step-100'",
         prefix.string());
  const SavedState &saved = model.code().saved();
  Snapshot snapshot = model.snapshot();
  checkpoint::Writer writer;
  // Several variables may have been restored from one entry.
  std::set<std::pair<std::string_view, std::string_view>> written;
  auto isDue = [&](const SavedTensor &tensor) {
    return !tensor.checkpointKey.empty() &&
           written.emplace(tensor.checkpointKey, tensor.checkpointSlice).second;
  };
  for (const SavedTensor &variable : saved.variables)
    if (isDue(variable))
      writer.add(variable.checkpointKey, valueOf(variable, snapshot), variable.checkpointSlice);
  std::map<std::string, host::Tables::Contents> tables = snapshot.tables.exportAll();
  for (const checkpoint::SavedTable &table : saved.tables) {
    if (isDue(table.keys))
      writer.add(table.keys.checkpointKey, tables.at(table.name).keys);
    if (isDue(table.values))
      writer.add(table.values.checkpointKey, tables.at(table.name).values);
  }
  if (written.empty() && saved.otherEntries.empty())
    fail(Fault::Input, "the model has no variables or mutable tables to save");
  for (const SavedTensor &entry : saved.otherEntries)
    if (isDue(entry))
      writer.add(entry.checkpointKey, entry.read());
  writer.write(prefix);
}

void restoreCheckpoint(Model &model, const std::filesystem::path &prefix) {
  const Code &code = model.code();
  if (std::error_code ignored; !exists(checkpoint::indexPath(prefix), ignored))
    fail(Fault::Input,
         "there is no file '{}'; name a checkpoint by its prefix, as 'run/step-100' names "
         "'run/step-100.index'",
         checkpoint::indexPath(prefix).string());
  Source source(prefix, code.saved());
  Snapshot now = model.snapshot();
  Changes changes;
  for (const SavedTensor &variable : code.saved().variables) {
    if (variable.checkpointKey.empty())
      continue;
    Tensor value =
        withContext([&] { return source.read(variable); }, "variable '{}'", variable.name);
    // A frozen variable that keeps its value keeps what was derived from it.
    if (code.info().mutableVariables.contains(variable.name) || !variable.read ||
        !areEqual(value, valueOf(variable, now)))
      planAssignment(code, variable, value, changes);
  }
  for (const checkpoint::SavedTable &table : code.saved().tables)
    if (!table.keys.checkpointKey.empty())
      changes.tables[table.name] = readTable(source, table);
  model.change(changes);
}

} // namespace headrace
