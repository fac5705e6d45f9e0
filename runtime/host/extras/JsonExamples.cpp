// An `Example` message, from protobuf's JSON form of it.

#include "runtime/host/ByteCodecs.h"
#include "runtime/host/NumberText.h"
#include "runtime/host/Simple.h"

#include <nlohmann/json.hpp>
#include <protozero/pbf_writer.hpp>

namespace headrace::host {
namespace {

using Json = nlohmann::ordered_json;

/// The one member that `object` may have, or null.
const Json &soleMember(const Json &object, std::string_view name) {
  static const Json none;
  if (!object.is_null() && (!object.is_object() || object.size() != object.count(name)))
    fail(Fault::Run, "expected an object with only the member '{}'", name);
  return object.empty() ? none : object.front();
}

/// A number may also be written as a string.
template <typename T>
std::vector<T> numbersIn(const Json &list, DType dtype) {
  Tensor numbers = Tensor::allocate(dtype, {std::ssize(list)});
  for (int64_t index = 0; const Json &item : list) {
    if (item.is_structured())
      fail(Fault::Run, "expected a number, but found an {}", item.type_name());
    bool isWhole = item.is_number_float() && std::abs(item.get<double>()) < 0x1p53 &&
                   std::trunc(item.get<double>()) == item.get<double>() && dtype == DType::Int64;
    parseInto(item.is_string() ? item.get<std::string>()
              : isWhole        ? std::to_string(item.get<int64_t>())
                               : item.dump(),
              numbers, index++);
  }
  return {numbers.elements<T>().begin(), numbers.elements<T>().end()};
}

/// Protobuf takes either alphabet of base 64.
std::vector<std::string> bytesIn(const Json &list) {
  std::vector<std::string> texts;
  for (const Json &item : list) {
    std::string &text = texts.emplace_back(item.get<std::string>());
    std::ranges::replace(text, '+', '-');
    std::ranges::replace(text, '/', '_');
    text = fromBase64(text);
  }
  return texts;
}

std::string encodeFeature(const Json &feature) {
  enum { BytesList = 1, FloatList, Int64List, ListValue = 1 };
  std::string message, list;
  if (feature.empty())
    return message;
  if (!feature.is_object() || feature.size() > 1)
    fail(Fault::Run, "a feature must be an object with one list");
  const std::string &kind = feature.begin().key();
  const Json &values = soleMember(feature.front(), "value");
  protozero::pbf_writer writer(message), items(list);
  if (kind == "bytesList" || kind == "bytes_list") {
    for (const std::string &bytes : bytesIn(values))
      items.add_bytes(ListValue, bytes);
    writer.add_message(BytesList, list);
  } else if (kind == "floatList" || kind == "float_list") {
    for (float number : numbersIn<float>(values, DType::Float32))
      items.add_float(ListValue, number);
    writer.add_message(FloatList, list);
  } else if (kind == "int64List" || kind == "int64_list") {
    for (int64_t number : numbersIn<int64_t>(values, DType::Int64))
      items.add_int64(ListValue, number);
    writer.add_message(Int64List, list);
  } else {
    fail(Fault::Run, "there is no kind of feature '{}'", kind);
  }
  return message;
}

std::string encodeExample(const std::string &text) {
  enum { ExampleFeatures = 1, FeaturesEntry = 1, EntryKey = 1, EntryValue, DeepestNesting = 16 };
  Json example = Json::parse(text, [](int depth, Json::parse_event_t, Json &) {
    if (depth > DeepestNesting)
      fail(Fault::Run, "it nests too deeply");
    return true;
  });
  std::string message, entries;
  const Json &features = soleMember(example, "features"), &named = soleMember(features, "feature");
  if (!named.is_null() && !named.is_object())
    fail(Fault::Run, "its features must be an object");
  for (const auto &[name, feature] : named.items()) {
    std::string entry;
    protozero::pbf_writer writer(entry);
    writer.add_string(EntryKey, name);
    writer.add_message(EntryValue, encodeFeature(feature));
    protozero::pbf_writer(entries).add_message(FeaturesEntry, entry);
  }
  if (!features.is_null())
    protozero::pbf_writer(message).add_message(ExampleFeatures, entries);
  return message;
}

std::vector<Tensor> examplesFromJson(const Call &call) {
  return {mapStrings(call[0], DType::String, [](const std::string &text) {
    try {
      return withContext([&] { return encodeExample(text); }, "an example in JSON");
    } catch (const Json::exception &error) {
      fail(Fault::Run, "an example in JSON: {}", error.what());
    }
  })};
}

KernelDefs jsonKernels() { return {{"DecodeJSONExample", always(examplesFromJson)}}; }

const KernelFamily jsonFamily(jsonKernels);

} // namespace
} // namespace headrace::host
