#include "runtime/checkpoint/ObjectKeys.h"

#include "runtime/checkpoint/Saved.h"
#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"

namespace headrace::checkpoint {
namespace {

enum { GraphObjects = 1 };

/// A TrackableObject. Its slots are the variables that an optimizer keeps for other variables.
struct Object {
  explicit Object(std::string_view message) {
    enum { Children = 1, Attributes, Slots };
    enum { ChildId = 1, ChildName, AttributeName = 1, AttributeKey = 3 };
    enum { SlotOwner = 1, SlotName, SlotId };
    for (std::string_view child : wire::repeatedBytes(message, Children))
      children[wire::bytesField(child, ChildName)] = wire::integerField(child, ChildId);
    for (std::string_view attribute : wire::repeatedBytes(message, Attributes))
      keys[wire::bytesField(attribute, AttributeName)] = wire::bytesField(attribute, AttributeKey);
    for (std::string_view slot : wire::repeatedBytes(message, Slots))
      slots[{wire::integerField(slot, SlotOwner), wire::bytesField(slot, SlotName)}] =
          wire::integerField(slot, SlotId);
  }

  std::map<std::string_view, size_t> children;
  std::map<std::string_view, std::string_view> keys;
  std::map<std::pair<size_t, std::string_view>, size_t> slots;
};

std::vector<Object> decodeObjects(std::string_view graph) {
  std::vector<std::string_view> messages = wire::repeatedBytes(graph, GraphObjects);
  return {messages.begin(), messages.end()};
}

/// Calls `visit` with the two values of each key that both maps have.
void forEachCommon(const auto &first, const auto &second, const auto &visit) {
  for (const auto &[key, value] : first)
    if (auto found = second.find(key); found != second.end())
      visit(value, found->second);
}

} // namespace

std::string readObjectGraph(const Reader &reader) {
  if (!reader.find(objectGraphKey))
    return {};
  Tensor graph = reader.read(objectGraphKey);
  if (graph.dtype != DType::String || graph.size() != 1)
    fail(Fault::Model, "the checkpoint's '{}' is not a string", objectGraphKey);
  return graph.elements<std::string>()[0];
}

std::map<std::string, std::string> matchKeys(std::string_view ours, std::string_view theirs) {
  std::vector<Object> left = decodeObjects(ours), right = decodeObjects(theirs);
  std::map<size_t, size_t> partners;
  std::vector<size_t> order;
  auto pair = [&](size_t our, size_t their) {
    if (our < left.size() && their < right.size() && partners.emplace(our, their).second)
      order.push_back(our);
  };
  pair(0, 0);
  // NOLINTNEXTLINE(modernize-loop-convert): `pair` appends to it.
  for (size_t next = 0; next < order.size(); ++next)
    forEachCommon(left[order[next]].children, right[partners[order[next]]].children, pair);
  for (auto [our, their] : std::map(partners))
    for (const auto &[slot, id] : left[our].slots)
      if (auto owner = partners.find(slot.first); owner != partners.end())
        if (auto found = right[their].slots.find({owner->second, slot.second});
            found != right[their].slots.end())
          pair(id, found->second);

  std::map<std::string, std::string> matches;
  for (auto [our, their] : partners)
    forEachCommon(left[our].keys, right[their].keys,
                  [&](std::string_view a, std::string_view b) { matches.emplace(a, b); });
  return matches;
}

} // namespace headrace::checkpoint
