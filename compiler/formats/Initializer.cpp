#include "compiler/formats/Initializer.h"

#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <set>

namespace headrace::formats {
namespace {

enum { MetaCollections = 4, MetaSignatures = 5, MetaAssets = 6 };
enum { CollectionNodes = 1, CollectionAnys = 5, ListValues = 1, AnyValue = 2 };
enum { SignatureOutputs = 2, InfoName = 1 };

/// What the map in the field `number` has under `key`; or empty.
std::string_view lookUp(std::string_view message, uint32_t number, std::string_view key) {
  std::string_view value;
  for (std::string_view bytes : wire::repeatedBytes(message, number))
    if (wire::MapEntry entry(bytes); entry.key == key)
      value = entry.value;
  return value;
}

std::vector<std::string_view> collectionNamed(std::string_view metaGraph, std::string_view name,
                                              uint32_t kind) {
  return wire::repeatedBytes(wire::messageField(lookUp(metaGraph, MetaCollections, name), kind),
                             ListValues);
}

/// Encoded AssetFileDefs.
std::vector<std::string_view> findAssets(std::string_view metaGraph) {
  std::vector<std::string_view> assets = wire::repeatedBytes(metaGraph, MetaAssets);
  if (!assets.empty())
    return assets;
  for (std::string_view any : collectionNamed(metaGraph, "saved_model_assets", CollectionAnys))
    assets.push_back(wire::bytesField(any, AnyValue));
  return assets;
}

Node stringConstant(const std::string &name, const std::string &text) {
  enum { TensorType = 1, TensorStrings = 8 };
  TypeCode type{static_cast<int64_t>(DType::String)};
  auto message = std::make_shared<std::string>();
  protozero::pbf_writer writer(*message);
  writer.add_int64(TensorType, type.code);
  writer.add_bytes(TensorStrings, text);
  Node node{name, "Const"};
  node.attributes["dtype"] = {type};
  node.attributes["value"] = {TensorProto::parse(*message, message)};
  return node;
}

} // namespace

void bindAssets(std::string_view metaGraph, Graph &graph) {
  enum { AssetTensor = 1, AssetFile };
  for (std::string_view asset : findAssets(metaGraph)) {
    std::string name(wire::bytesField(asset, AssetFile));
    std::filesystem::path path(name);
    if (path.is_absolute() || std::ranges::count(path, "..") > 0 ||
        name.find('\0') != std::string::npos)
      fail(Fault::Model, "the asset '{}' lies outside the model's folder", name);
    std::string_view tensor = wire::bytesField(wire::messageField(asset, AssetTensor), InfoName);
    // An export keeps the assets of nodes that it has pruned.
    if (auto found = graph.nodes.find(tensor.substr(0, tensor.rfind(':')));
        found != graph.nodes.end())
      found->second = stringConstant(found->first, "assets/" + name);
  }
}

std::string_view findInitOp(std::string_view metaGraph) {
  constexpr std::string_view key = "__saved_model_init_op";
  if (std::string_view signature = lookUp(metaGraph, MetaSignatures, key); !signature.empty())
    return wire::bytesField(lookUp(signature, SignatureOutputs, key), InfoName);
  for (std::string_view name : {"saved_model_main_op", "legacy_init_op"}) {
    std::vector<std::string_view> nodes = collectionNamed(metaGraph, name, CollectionNodes);
    if (nodes.size() > 1)
      fail(Fault::Model, "the collection '{}' has {} nodes; expected one", name, nodes.size());
    if (!nodes.empty())
      return nodes[0];
  }
  return {};
}

std::optional<Signature> initializerOf(const Graph &graph,
                                       const std::vector<std::string> &targets) {
  Signature initializer{"initializer"};
  for (const std::string &target : targets)
    initializer.targets.push_back(Edge::parse(target).node);

  // Most exports have an init op that groups nothing, which is not worth starting the compiler for.
  std::set<std::string> seen;
  for (std::vector<std::string> left = initializer.targets; !left.empty();) {
    auto found = graph.nodes.find(left.back());
    if (found == graph.nodes.end())
      fail(Fault::Model, "the initializer needs the node '{}', which is not in the graph",
           left.back());
    left.pop_back();
    const Node &node = found->second;
    if (node.op != "NoOp")
      return initializer;
    if (seen.insert(node.name).second)
      left.insert(left.end(), node.controlInputs.begin(), node.controlInputs.end());
  }
  return std::nullopt;
}

} // namespace headrace::formats
