#include "runtime/host/Features.h"

#include "runtime/checkpoint/Wire.h"
#include "runtime/host/Rows.h"

#include <bit>

namespace headrace::host {

FeatureSet::FeatureSet(const Attributes &attributes) {
  auto add = [&](const char *keys, const char *types) {
    for (size_t index = 0; DType dtype : attributes.dtypes(types)) {
      const std::string &key = attributes.texts(keys).at(index++);
      size_t first = positions.try_emplace(key, features.size()).first->second;
      features.push_back({key, dtype, {}, DType::Int64, first});
    }
    return features.size();
  };
  denseBegin = add("sparse_keys", "sparse_types");
  raggedBegin = add("dense_keys", "dense_types");
  add("ragged_keys", "ragged_types");
  for (size_t index = denseBegin; const PartialShape &shape : attributes.shapes("dense_shapes"))
    features.at(index++).shape = shape.value();
  for (size_t index = raggedBegin; DType dtype : attributes.dtypes("split_types"))
    features.at(index++).splitType = dtype;
}

void FeatureSet::find(std::string_view message, uint32_t field,
                      std::vector<std::optional<std::string_view>> &entries) const {
  entries.assign(features.size(), std::nullopt);
  for (wire::Fields map(message); map.next();) {
    if (map.number() != field || !map.holdsBytes())
      continue;
    for (wire::Fields item(map.bytes()); item.next();) {
      if (item.number() != 1)
        continue;
      wire::MapEntry entry(item.bytes());
      auto found = positions.find(entry.key);
      if (found == positions.end())
        continue;
      // In TensorFlow, a dense feature with no list does not replace an earlier one.
      size_t index = found->second;
      if (!entry.value.empty() || !entries[index] || field != 1 || !isDense(index))
        entries[index] = entry.value;
    }
  }
  for (size_t index = 0; index < features.size(); ++index)
    entries[index] = entries[features[index].first];
}

bool FeatureColumn::append(std::string_view feature) {
  constexpr std::array kinds = {DType::String, DType::Float32, DType::Int64};
  wire::Fields kind(feature);
  bool hasList = kind.next();
  if (hasList) {
    if (kind.number() > kinds.size())
      fail(Fault::Run, "it is not a list of bytes, floats or integers");
    if (DType stored = kinds[kind.number() - 1]; stored != dtype)
      fail(Fault::Run, "it holds {}; expected {}", nameOf(stored), nameOf(dtype));
    appendList(kind.bytes());
  }
  splits.push_back(strings.size() + floats.size() + integers.size());
  return hasList;
}

void FeatureColumn::appendList(std::string_view list) {
  for (wire::Fields field(list); field.next();) {
    if (field.number() != 1)
      continue;
    if (dtype == DType::String) {
      strings.emplace_back(field.bytes());
    } else if (dtype == DType::Int64) {
      field.forEachNumber(wire::Encoding::varint, [&](uint64_t bits) {
        integers.push_back(static_cast<int64_t>(bits));
        return true;
      });
    } else if (!field.holdsBytes()) {
      floats.push_back(
          std::bit_cast<float>(static_cast<uint32_t>(field.bits(wire::Encoding::fixed32))));
    } else {
      std::string_view packed = field.bytes();
      if (packed.size() % sizeof(float))
        fail(Fault::Run, "its list of floats is damaged");
      size_t before = floats.size();
      floats.resize(before + packed.size() / sizeof(float));
      packed.copy(reinterpret_cast<char *>(floats.data() + before), packed.size());
    }
  }
}

int64_t FeatureColumn::longest() const {
  int64_t most = 0;
  for (int64_t row = 0; row < rows(); ++row)
    most = std::max(most, length(row));
  return most;
}

Tensor FeatureColumn::takeValues() {
  if (dtype == DType::String)
    return stringVector(std::move(strings));
  if (dtype == DType::Int64)
    return indexVector(std::move(integers));
  return Tensor{dtype, {std::ssize(floats)}, floats.data()}.copy();
}

void forEachMessage(const Tensor &messages,
                    const std::function<void(std::string_view, int64_t)> &read) {
  int64_t index = 0;
  try {
    for (const std::string &message : messages.elements<std::string>()) {
      read(message, index);
      ++index;
    }
  } catch (const Error &error) {
    fail(Fault::Run, "example {}: {}", index, error.what());
  }
}

} // namespace headrace::host
