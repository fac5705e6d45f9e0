#include "runtime/model/StoredState.h"

#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/model/Variables.h"

#include <algorithm>

namespace headrace {
namespace {

using checkpoint::SavedTensor;

std::unique_ptr<format::StoredTensorT> store(const SavedTensor &saved, const Tensor *value,
                                             SegmentWriter &segments) {
  auto stored = std::make_unique<format::StoredTensorT>();
  stored->name = saved.name;
  stored->checkpoint_key = saved.checkpointKey;
  stored->checkpoint_slice = saved.checkpointSlice;
  if (value) {
    stored->value = std::make_unique<format::ConstantT>();
    stored->value->dtype = static_cast<uint8_t>(value->dtype);
    stored->value->shape = value->shape;
    segments.place(*value, *stored->value);
  }
  return stored;
}

void storeTables(const SavedState &saved, const Snapshot &snapshot, format::ProgramT &program,
                 SegmentWriter &segments) {
  for (const auto &[handle, contents] : snapshot.tables.exportAll()) {
    auto found = std::ranges::find(saved.tables, handle,
                                   [](const auto &table) { return table.spec.handle; });
    checkpoint::SavedTable table = found == saved.tables.end() ? checkpoint::SavedTable() : *found;
    auto &stored = program.tables.emplace_back(std::make_unique<format::StoredTableT>());
    stored->spec = toFormat(contents.spec);
    stored->keys = store(table.keys, &contents.keys, segments);
    stored->values = store(table.values, &contents.values, segments);
  }
}

bool readsFiles(const format::ProgramT &program) {
  for (const auto &signature : program.signatures)
    for (const auto &variant : signature->variants)
      for (const auto &instruction : variant->instructions)
        if (const format::HostT *op = instruction->action.AsHost();
            op && (op->kernel == "InitializeTableFromTextFile" || op->kernel == "LoadForest" ||
                   op->kernel == "ReadFile"))
          return true;
  return false;
}

/// A call may compute the name of the file that it reads, so all are kept.
void storeAssets(const ModelFolder &folder, format::ProgramT &program, SegmentWriter &segments) {
  for (const std::string &name : folder.fileNames()) {
    Tensor bytes = folder.read(name);
    program.assets.push_back(store({name}, &bytes, segments));
  }
}

SavedTensor load(format::StoredTensorT &stored, const std::shared_ptr<ConstantStore> &constants) {
  SavedTensor saved{.name = stored.name,
                    .checkpointKey = stored.checkpoint_key,
                    .checkpointSlice = stored.checkpoint_slice};
  if (std::shared_ptr<const format::ConstantT> value = std::move(stored.value)) {
    saved.dtype = static_cast<DType>(value->dtype);
    saved.shape = value->shape;
    saved.read = [constants, value] { return constants->read(*value); };
    if (value->contents.AsSegment()) {
      saved.readBox = [constants, value](const checkpoint::Slice &box) {
        return constants->readBox(*value, box);
      };
      saved.check = [constants, value] { constants->check(*value); };
    }
  }
  return saved;
}

std::set<std::string> resizableVariablesOf(const format::ProgramT &program) {
  std::set<std::string> names;
  for (const auto &signature : program.signatures)
    for (const auto &variant : signature->variants)
      for (const auto &use : variant->variables)
        if (std::ranges::count(use->shape, unknownSize) > 0)
          names.insert(use->name);
  return names;
}

} // namespace

bool hasState(const Code &code, const Snapshot &snapshot) {
  return !code.saved().tables.empty() ||
         std::ranges::any_of(code.saved().variables, [&](const SavedTensor &variable) {
           return snapshot.variables.contains(variable.name);
         });
}

void storeState(const Code &code, const Snapshot &snapshot, format::ProgramT &program,
                SegmentWriter &segments) {
  const SavedState &saved = code.saved();
  auto isMutable = [&](const SavedTensor &variable) {
    return snapshot.variables.contains(variable.name);
  };
  bool keepsAll = hasState(code, snapshot);
  if (std::string op = snapshot.tables.resources->changedBy(); !op.empty())
    fail(Fault::Unsupported,
         "the op '{}' has changed a resource, in the init op or in a call, and a .hrx file cannot "
         "hold that",
         op);

  // A file in low precision is to be small, and its code has the weights that it needs.
  auto isLeftOut = [&](const SavedTensor &variable) {
    constexpr int64_t manyElements = 1 << 12;
    return code.options().precision != Precision::Float32 && !isMutable(variable) &&
           isIn(variable.dtype, Floats) && elementCount(variable.shape) >= manyElements;
  };

  NamedTensors unlisted = snapshot.variables;
  unlisted.erase(std::string(entropyVariable));
  for (const SavedTensor &variable : saved.variables) {
    bool isKept = keepsAll && isIn(variable.dtype, Values) && !isLeftOut(variable) &&
                  (isMutable(variable) || variable.read ||
                   snapshot.weights->assigned().contains(variable.name));
    Tensor value = isKept ? valueOf(code, variable, snapshot) : Tensor();
    program.state.push_back(store(variable, isKept ? &value : nullptr, segments));
    program.state.back()->is_mutable = isMutable(variable);
    unlisted.erase(variable.name);
  }
  for (const auto &[name, value] : unlisted)
    program.state.emplace_back(store({name}, &value, segments))->is_mutable = true;
  storeTables(saved, snapshot, program, segments);
  if (readsFiles(program))
    storeAssets(*saved.folder, program, segments);

  if (!keepsAll)
    return;
  for (const SavedTensor &entry : otherEntriesOf(code, snapshot)) {
    Tensor value = entry.read();
    if (entry.checkpointKey == checkpoint::objectGraphKey && value.dtype == DType::String &&
        value.shape.empty())
      program.object_graph.assign(value.elements<std::string>()[0].begin(),
                                  value.elements<std::string>()[0].end());
    else
      program.state.push_back(store(entry, &value, segments));
  }
}

SavedState loadState(ProgramFile &file, ModelInfo &info, ModelFolder &folder) {
  format::ProgramT &program = *file.program;
  auto constants = std::make_shared<ConstantStore>(file);
  std::set<std::string> resizable = resizableVariablesOf(program);
  SavedState saved;
  for (const auto &stored : program.state) {
    SavedTensor tensor = load(*stored, constants);
    if (stored->is_mutable) {
      info.mutableVariables.insert(tensor.name);
      tensor.isResizable = resizable.contains(tensor.name);
    }
    (tensor.name.empty() ? saved.otherEntries : saved.variables).push_back(std::move(tensor));
  }
  // A file may have no state at all, or not the value of each variable.
  saved.variables.resize(std::max(saved.variables.size(), info.variables.size()));
  for (size_t index = 0; index < info.variables.size(); ++index)
    if (const TensorSpec &spec = info.variables[index]; !saved.variables[index].read)
      saved.variables[index] = {spec.name, spec.dtype, spec.shape.value_or(Shape()), nullptr,
                                saved.variables[index].checkpointKey};

  for (const auto &table : program.tables)
    saved.tables.push_back(
        {fromFormat(*table->spec), load(*table->keys, constants), load(*table->values, constants)});
  for (const auto &asset : program.assets)
    folder.addFile(asset->name, load(*asset, constants).read);
  if (!program.object_graph.empty()) {
    Tensor graph = Tensor::allocate(DType::String, {});
    graph.elements<std::string>()[0].assign(program.object_graph.begin(),
                                            program.object_graph.end());
    saved.otherEntries.push_back({"",
                                  DType::String,
                                  {},
                                  [graph] { return graph; },
                                  std::string(checkpoint::objectGraphKey)});
  }
  return saved;
}

} // namespace headrace
