// A model's state as bytes: a list of named tensors, in which a table's values follow its keys.

#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"
#include "runtime/model/Variables.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr std::string_view magic = "headrace state 1\n";

enum class Record : uint8_t { Variable, Table };

void appendText(std::string &bytes, std::string_view text) {
  wire::appendVarint(bytes, text.size());
  bytes += text;
}

std::string_view takeText(std::string_view &bytes) {
  uint64_t size = wire::takeVarint(bytes);
  return wire::takeBytes(bytes, size);
}

void appendTensor(std::string &bytes, const Tensor &tensor) {
  wire::appendVarint(bytes, static_cast<uint64_t>(tensor.dtype));
  wire::appendVarint(bytes, tensor.rank());
  for (int64_t size : tensor.shape)
    wire::appendVarint(bytes, size);
  if (tensor.dtype != DType::String)
    return appendText(bytes, {static_cast<const char *>(tensor.data), tensor.byteSize()});
  for (const std::string &element : tensor.elements<std::string>())
    appendText(bytes, element);
}

/// Numbers are borrowed from `bytes`.
Tensor takeTensor(std::string_view &bytes) {
  std::optional<DType> dtype = dtypeFromCode(static_cast<int64_t>(wire::takeVarint(bytes)));
  Shape shape;
  for (uint64_t rank = wire::takeVarint(bytes); rank > 0; --rank)
    shape.push_back(static_cast<int64_t>(wire::takeVarint(bytes)));
  if (!dtype || !isIn(*dtype, Values) || elementCount(shape) > std::ssize(bytes))
    fail(Fault::Input, "a tensor is damaged");
  if (dtype != DType::String)
    return wire::decodeNumbers(*dtype, shape, takeText(bytes), nullptr);
  Tensor strings = Tensor::allocate(DType::String, shape);
  for (std::string &element : strings.elements<std::string>())
    element = takeText(bytes);
  return strings;
}

Changes decode(const Code &code, std::string_view bytes) {
  if (!bytes.starts_with(magic))
    fail(Fault::Input, "it does not come from this version of Headrace");
  bytes.remove_prefix(magic.size());
  const std::vector<checkpoint::SavedTensor> &saved = code.saved().variables;
  Changes changes;
  while (!bytes.empty()) {
    auto record = static_cast<Record>(wire::takeVarint(bytes));
    std::string name(takeText(bytes));
    Tensor tensor = takeTensor(bytes);
    if (record == Record::Table)
      changes.tables[name] = {tensor, takeTensor(bytes)};
    else if (auto variable = std::ranges::find(saved, name, &checkpoint::SavedTensor::name);
             variable != saved.end())
      planAssignment(code, *variable, tensor, changes);
    else
      changes.variables[name] = tensor.copy(); // The code that reads it checks it.
  }
  return changes;
}

} // namespace

std::string exportState(Model &model) {
  Snapshot snapshot = model.snapshot();
  snapshot.variables.erase(std::string(entropyVariable));
  snapshot.variables.insert(snapshot.weights->assigned().begin(),
                            snapshot.weights->assigned().end());
  std::string bytes(magic);
  auto appendRecord = [&](Record record, std::string_view name, const Tensor &tensor) {
    wire::appendVarint(bytes, static_cast<uint64_t>(record));
    appendText(bytes, name);
    appendTensor(bytes, tensor);
  };
  for (const auto &[name, value] : snapshot.variables)
    appendRecord(Record::Variable, name, value);
  for (const auto &[name, contents] : snapshot.tables.exportAll()) {
    appendRecord(Record::Table, name, contents.keys);
    appendTensor(bytes, contents.values);
  }
  return bytes;
}

void importState(Model &model, std::string_view bytes) {
  model.change(withContext([&] { return decode(model.code(), bytes); }, "the exported state"));
}

} // namespace headrace
