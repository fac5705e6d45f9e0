#include "compiler/frontend/tensorflow/formats/HeldFiles.h"

#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/checkpoint/QuantizedTypes.h"
#include "runtime/core/Hash.h"

#include <climits>
#include <set>

namespace headrace::formats {
namespace {

template <typename GraphType, typename Visit>
void forEachNodeOf(GraphType &graph, const Visit &visit) {
  for (auto &[name, node] : graph.nodes)
    visit(node);
  for (auto &[functionName, function] : graph.functions)
    for (auto &[name, node] : function.nodes)
      visit(node);
}

void leaveInFile(TensorProto &tensor, const ModelFile &file) {
  using checkpoint::StoredBytes;
  constexpr size_t worthLeaving = 16 << 10;
  std::optional<DType> dtype = storageTypeOf(tensor.type.code);
  if (tensor.message.size() < worthLeaving || !dtype || !isIn(*dtype, Values) ||
      tensor.repeatedBytes() > 0) {
    auto copy = std::make_shared<const std::string>(tensor.message);
    tensor.message = *copy;
    tensor.owner = copy;
    return;
  }
  auto stored = std::make_shared<const StoredBytes>(
      file.held, tensor.message.data() - file.message.data(), tensor.message.size(),
      StoredBytes::Checksum{StoredBytes::Checksum::Kind::Xxh3, checksum(tensor.message)});
  tensor.message = {};
  tensor.owner = nullptr;
  tensor.readFromFile = [stored] {
    OwnedBytes bytes = stored->read();
    return TensorProto::parse(bytes.view, bytes.owner);
  };
}

void leaveInFile(Attribute &attribute, const ModelFile &file) {
  if (auto *list = std::get_if<Attribute::List>(&attribute.value))
    for (Attribute &item : *list)
      leaveInFile(item, file);
  if (auto *tensor = std::get_if<TensorProto>(&attribute.value);
      tensor && tensor->owner == file.owner)
    leaveInFile(*tensor, file);
}

/// The value of a constant that could be a path.
std::optional<std::string> pathIn(const Node &node) {
  const auto *value = node.op == "Const" ? node.attribute<TensorProto>("value") : nullptr;
  if (!value || dtypeFromCode(value->type.code) != DType::String ||
      elementCount(value->shape) != 1 || value->message.size() > PATH_MAX)
    return std::nullopt;
  try {
    return value->decode().elements<std::string>().front();
  } catch (const Error &) {
    return std::nullopt; // Damage matters only if a signature reaches the node.
  }
}

} // namespace

void leaveConstantsInFile(Graph &graph, const ModelFile &file) {
  if (!file.held)
    return;
  forEachNodeOf(graph, [&](Node &node) {
    for (auto &[name, attribute] : node.attributes)
      withContext([&] { leaveInFile(attribute, file); }, "node '{}'", node.name);
  });
}

void holdNamedFiles(const Graph &graph, ModelFolder &folder) {
  bool readsText = false, readsAssets = false, restores = false;
  std::set<std::string> paths;
  forEachNodeOf(graph, [&](const Node &node) {
    readsText |= node.op.starts_with("InitializeTableFromTextFile");
    readsText |= node.op.starts_with("SimpleMLLoadModelFromPath");
    readsAssets |= node.op == "ReadFile";
    restores |= node.op == "RestoreV2";
    if (std::optional<std::string> path = pathIn(node))
      paths.insert(std::move(*path));
  });
  // A call may compute an asset's name at run time, so hold all of them.
  if (readsText || readsAssets)
    folder.holdAssets();
  for (const std::string &path : paths) {
    if (readsText || path.starts_with("assets/"))
      folder.holdFile(path);
    if (restores)
      folder.holdCheckpoint(path);
  }
}

} // namespace headrace::formats
