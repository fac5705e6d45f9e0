#include "compiler/frontend/tensorflow/formats/SavedVariables.h"

#include "compiler/frontend/tensorflow/formats/ObjectGraph.h"
#include "compiler/frontend/tensorflow/formats/RestoreOp.h"
#include "compiler/graphdef/Resources.h"
#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/checkpoint/ObjectKeys.h"
#include "runtime/checkpoint/QuantizedTypes.h"
#include "runtime/core/Error.h"

#include <algorithm>
#include <set>

namespace headrace::formats {
namespace {

using Checkpoint = std::shared_ptr<const checkpoint::Reader>;

/// The variable `node` as the checkpoint has it, so far without a name. Nothing if Headrace lacks
/// its type, which matters only to signatures that use it.
std::optional<Variable> describeVariable(const Node &node, const SavedValue &saved,
                                         const Checkpoint &checkpoint) {
  const checkpoint::Entry *entry = checkpoint->find(saved.key);
  if (!entry)
    fail(Fault::Model, "the checkpoint has no tensor '{}'; it may belong to another model",
         saved.key);
  std::optional<DType> dtype = storageTypeOf(entry->typeCode);
  if (!dtype)
    return std::nullopt;
  if (const auto *type = node.attribute<TypeCode>("dtype"); type && type->code != entry->typeCode)
    fail(Fault::Model, "it holds {}, but the checkpoint's '{}' is {}", nameOf(type->dtype()),
         saved.key, nameOf(*dtype));

  Variable variable = checkpoint::Reader::defer(checkpoint, saved.key, saved.slice);
  Shape shape = variable.shape;
  const auto *declared = node.attribute<PartialShape>("shape");
  if (saved.isReshaped && declared && *declared && !std::ranges::count(**declared, unknownSize)) {
    if (elementCount(**declared) != elementCount(shape))
      fail(Fault::Model, "its shape is {}, but the checkpoint's '{}' has the shape {}",
           describe(**declared), saved.key, describe(shape));
    shape = **declared;
  }
  variable.isResizable =
      declared && (!*declared || std::ranges::count(**declared, unknownSize) > 0);
  if (shape != variable.shape) {
    variable.shape = shape;
    variable.read = [read = variable.read, shape] {
      Tensor tensor = read();
      tensor.shape = shape;
      return tensor;
    };
    variable.readBox = nullptr;
  }
  return variable;
}

/// Adds variables to a model. The first binding of a node wins, and a variable whose name is
/// already taken gets a suffix.
class Binder {
public:
  Binder(SourceModel &model, Checkpoint checkpoint, const ObjectGraph &objects)
      : model(model), checkpoint(std::move(checkpoint)), objects(objects) {}

  void bind(const SavedValues &values) {
    for (const auto &[name, saved] : values)
      if (!model.variableOfNode.contains(name))
        withContext([&] { bindNode(model.graph.nodes.at(name), saved); }, "variable '{}'", name);
  }

  /// Binds the nodes that are not restored themselves but share a resource with one that is.
  void bindAliases() {
    for (const auto &[name, node] : model.graph.nodes)
      if (isVariable(node))
        if (auto found = placeOfResource.find(sharedNameOf(node)); found != placeOfResource.end())
          model.variableOfNode.emplace(name, found->second);
  }

private:
  void bindNode(const Node &node, const SavedValue &saved) {
    // One Python variable has one key, however many handles an export made for it. Without
    // objects, different variables may be restored from the same key.
    auto named = objects.variableNames.find(saved.key);
    bool isObject = named != objects.variableNames.end();
    Identity identity{saved.key, saved.slice, isObject ? std::string() : sharedNameOf(node)};
    if (!places.contains(identity)) {
      std::optional<Variable> variable = describeVariable(node, saved, checkpoint);
      if (!variable)
        return;
      variable->name = uniqueName(isObject && saved.slice.empty() ? named->second : node.name);
      places[identity] = model.variables.size();
      model.variables.push_back(std::move(*variable));
    }
    model.variableOfNode[node.name] = places[identity];
    placeOfResource.emplace(sharedNameOf(node), places[identity]);
  }

  std::string uniqueName(const std::string &wanted) {
    std::string name = wanted;
    while (!lastSuffix.try_emplace(name, 0).second)
      name = fmt::format("{}_{}", wanted, ++lastSuffix[wanted]);
    return name;
  }

  using Identity = std::tuple<std::string, std::string, std::string>;

  SourceModel &model;
  Checkpoint checkpoint;
  const ObjectGraph &objects;
  std::map<Identity, size_t> places;
  std::map<std::string, size_t> placeOfResource;
  std::map<std::string, size_t> lastSuffix; ///< Has every name that is taken.
};

ObjectGraph readObjectGraph(std::string_view message, const checkpoint::Reader &checkpoint,
                            const Graph &graph) {
  std::string checkpointed = message.empty() ? "" : checkpoint::readObjectGraph(checkpoint);
  if (checkpointed.empty())
    return {};
  return withContext([&] { return ObjectGraph::decode(message, checkpointed, graph); },
                     "object graph");
}

/// Added to the keys under which a dense table is saved. TensorFlow would take its entries for
/// buckets, so it must not find them under the keys that it knows.
constexpr std::string_view entriesSuffix = "/entries";

/// Replaces a dense table's buckets by the entries in them.
void keepEntries(const RestoredTable &table, Variable &keys, Variable &values) {
  int64_t buckets = elementCount(keys.shape), width = elementCount(table.valueShape);
  if (values.shape != Shape{buckets, width} ||
      std::ranges::count(table.vacantKeys, keys.dtype, &Tensor::dtype) !=
          std::ssize(table.vacantKeys))
    fail(Fault::Model, "the checkpoint's '{}' belongs to another kind of table",
         keys.checkpointKey);
  auto bytesAt = [](const Tensor &tensor, int64_t index) -> std::string_view {
    if (tensor.dtype == DType::String)
      return static_cast<const std::string *>(tensor.data)[index];
    return {static_cast<const char *>(tensor.data) + index * sizeOf(tensor.dtype),
            sizeOf(tensor.dtype)};
  };
  Tensor all = keys.read();
  std::vector<int64_t> taken;
  for (int64_t bucket = 0; bucket < buckets; ++bucket)
    if (std::ranges::none_of(table.vacantKeys, [&](const Tensor &vacant) {
          return bytesAt(vacant, 0) == bytesAt(all, bucket);
        }))
      taken.push_back(bucket);
  auto keep = [&](Variable &part, const Tensor &whole, Shape shape) {
    int64_t each = elementCount(shape), rowBytes = each * sizeOf(whole.dtype);
    shape.insert(shape.begin(), std::ssize(taken));
    Tensor kept = Tensor::allocate(whole.dtype, shape);
    for (int64_t row = 0; int64_t bucket : taken)
      copyElements(whole.dtype, static_cast<const char *>(whole.data) + bucket * rowBytes, each,
                   static_cast<char *>(kept.data) + row++ * rowBytes);
    std::string key = part.checkpointKey + std::string(entriesSuffix);
    part = checkpoint::held(kept);
    part.name = part.checkpointKey = key;
  };
  keep(keys, all, {});
  keep(values, values.read(), table.valueShape);
}

void bindTables(SourceModel &model, const Restored &restored, const Checkpoint &checkpoint) {
  for (const auto &[label, saved] : restored.tables) {
    auto describe = [&](const SavedValue &part) {
      return withContext([&] { return describeVariable({}, part, checkpoint); }, "table '{}'",
                         label);
    };
    std::optional<Variable> keys = describe(saved.keys), values = describe(saved.values);
    if (!keys || !values)
      continue;
    if (!saved.vacantKeys.empty())
      keepEntries(saved, *keys, *values);
    Shape valueShape(values->shape.begin() + !values->shape.empty(), values->shape.end());
    model.tables.push_back(
        {TableSpec::make(label, /*isMutable=*/true, keys->dtype, values->dtype, valueShape), *keys,
         *values});
  }
}

SavedValues restoredByDefault(const std::vector<ListedVariable> &listed, const Graph &graph) {
  SavedValues values;
  for (const ListedVariable &variable : listed)
    if (auto node = graph.nodes.find(variable.node);
        node != graph.nodes.end() && isVariable(node->second))
      values[variable.node] = {variable.key, variable.slice};
  return values;
}

void bindOtherEntries(SourceModel &model, const Checkpoint &checkpoint) {
  std::set<std::string_view> bound;
  for (const Variable &variable : model.variables)
    bound.insert(variable.checkpointKey);
  for (const checkpoint::SavedTable &table : model.tables)
    bound.insert({table.keys.checkpointKey, table.values.checkpointKey});
  for (const std::string &key : checkpoint->names()) {
    if (checkpoint->isOpaque(key)) {
      model.otherEntries.push_back(checkpoint::Reader::deferOpaque(checkpoint, key));
      // A quantized variable has the value. This entry only says that its type is not the plain
      // one.
      if (bound.contains(key) && isQuantizedType(checkpoint->find(key)->typeCode))
        model.otherEntries.back().read = [] { return Tensor::allocate(DType::UInt8, {0}); };
    } else if (!bound.contains(key) && !bound.contains(key + std::string(entriesSuffix))) {
      model.otherEntries.push_back(checkpoint::Reader::defer(checkpoint, key));
    }
  }
}

} // namespace

std::string bindVariables(SourceModel &model, const RestoreInfo &info,
                          const std::filesystem::path &prefix) {
  Restored restored;
  if (!info.restoreOp.empty())
    restored = traceRestoreOp(model.graph, info.restoreOp);
  if (std::error_code ignored; !exists(checkpoint::indexPath(prefix), ignored)) {
    checkpoint::refuseVersion1(prefix);
    if (!restored.variables.empty() || !restored.tables.empty())
      fail(Fault::Model,
           "the model has variables, but '{}' is missing; copy the whole SavedModel folder",
           checkpoint::indexPath(prefix).string());
    return {};
  }

  Checkpoint checkpoint = model.folder->holdVariables(prefix);
  ObjectGraph objects = readObjectGraph(info.objectGraph, *checkpoint, model.graph);
  Binder binder(model, checkpoint, objects);
  binder.bind(objects.captured);
  binder.bind(restored.variables);
  binder.bind(restoredByDefault(info.listed, model.graph));
  binder.bindAliases();
  bindTables(model, restored, checkpoint);
  bindOtherEntries(model, checkpoint);
  return checkpoint->fingerprint();
}

void declareVariables(SourceModel &model) {
  std::map<std::string, size_t> places;
  for (const auto &[name, node] : model.graph.nodes) {
    const auto *type = isVariable(node) ? node.attribute<TypeCode>("dtype") : nullptr;
    const auto *shape = type ? node.attribute<PartialShape>("shape") : nullptr;
    std::optional<DType> dtype = shape ? storageTypeOf(type->code) : std::nullopt;
    if (!dtype || !isIn(*dtype, Values) || !*shape || std::ranges::count(**shape, unknownSize) > 0)
      continue;
    auto [place, isNew] = places.try_emplace(sharedNameOf(node), model.variables.size());
    if (isNew)
      model.variables.push_back({name, *dtype, **shape, nullptr, name});
    model.variableOfNode[name] = place->second;
  }
}

} // namespace headrace::formats
