// The models of tokenizers and forests, for FuzzParsers.cpp. Each is also used once it is read.

#include "runtime/host/Host.h"
#include "runtime/host/Tables.h"
#include "runtime/host/forests/ReadForest.h"

#include <cmath>

namespace headrace {
namespace {

/// Several parts are one input, with this between them.
std::string_view takePart(std::string_view &bytes) {
  constexpr std::string_view separator = "<next file>";
  std::string_view part = bytes.substr(0, bytes.find(separator));
  bytes.remove_prefix(std::min(bytes.size(), part.size() + separator.size()));
  return part;
}

template <typename T>
Tensor scalar(DType dtype, T value) {
  Tensor tensor = Tensor::allocate(dtype, {});
  tensor.elements<T>()[0] = value;
  return tensor;
}

std::vector<Tensor> run(const std::string &kernel, const host::Attributes &attributes,
                        const std::vector<Tensor> &inputs) {
  host::Tables tables;
  return host::makeKernel(kernel, attributes)({inputs, tables});
}

} // namespace

/// The name of an op, its FlatBuffer, and a text.
void parseTokenizer(std::string_view bytes) {
  std::string_view op = takePart(bytes), buffer = takePart(bytes);
  // A copy of just this size lets the sanitizer see a read past its end.
  std::vector<char> copy(buffer.begin(), buffer.end());
  Tensor model{DType::UInt8, {std::ssize(copy)}, copy.data()};
  Tensor texts = host::stringVector({std::string(bytes)}), yes = scalar(DType::Bool, true);
  Tensor ids = host::indexVector(std::vector<int64_t>(bytes.begin(), bytes.end()), DType::Int32);
  Tensor splits = host::indexVector({0, ids.size()});
  auto thereAndBack = [&](const char *there, const char *back) {
    std::vector<Tensor> tokens = run(there, {}, {texts, model});
    std::span<int64_t> found = tokens[1].elements<int64_t>();
    run(back, {},
        {host::indexVector({found.begin(), found.end()}, DType::Int32), tokens[2], model});
  };
  if (op == "FastBertNormalize")
    run("FastBertNormalize", {{{"get_offsets", {.integers = {1}}}}}, {texts, model});
  else if (op == "FastWordpieceTokenizeWithOffsets")
    thereAndBack("FastWordpieceTokenizeWithOffsets", "TFText>FastWordpieceDetokenize");
  else if (op == "PhraseTokenize")
    thereAndBack("PhraseTokenize", "TFText>PhraseDetokenize");
  else if (op == "FastSentencepieceTokenize")
    run("TFText>FastSentencepieceTokenize", {}, {model, texts, yes, yes, yes, yes, yes});
  else if (op == "FastSentencepieceDetokenize")
    run("TFText>FastSentencepieceDetokenize", {}, {model, ids, splits});
  // These have no model, but look ahead in the text.
  run("SentenceFragmentsV2", {}, {texts});
  run("TFText>WhitespaceTokenizeWithOffsetsV2", {}, {texts, texts});
}

/// A model and a text.
void parseSentencePiece(std::string_view bytes) {
  host::Attributes attributes;
  attributes.values["model"].texts = {std::string(takePart(bytes))};
  attributes.values["out_type"].integers = {static_cast<int64_t>(DType::Int32)};
  attributes.values["Tsplits"].integers = {static_cast<int64_t>(DType::Int64)};
  Tensor texts = host::stringVector({std::string(bytes)}), no = scalar(DType::Bool, false);
  // While this lives, the model is not loaded again.
  host::Kernel decode = host::makeKernel("SentencepieceDetokenizeOp", attributes);
  host::Tables tables;
  for (auto [bestCount, givesAll] : {std::pair(0, 0), {-1, 0}, {3, 1}}) {
    attributes.values["return_nbest"].integers = {givesAll};
    std::vector<Tensor> tokens =
        run("SentencepieceTokenizeWithOffsetsOp", attributes,
            {texts, scalar(DType::Int32, bestCount), scalar(DType::Float32, 0.5F), no, no, no});
    decode({std::vector{tokens[0], tokens[1], no, no, no}, tables});
  }
}

/// The header, the columns, the headers of both kinds of forest, and the nodes.
void parseForest(std::string_view bytes) {
  std::map<std::string, std::string> files;
  for (const char *name : {"header.pb", "data_spec.pb", "gradient_boosted_trees_header.pb",
                           "random_forest_header.pb", "nodes-00000-of-00001"})
    files[name] = takePart(bytes);
  std::unique_ptr<host::Forest> forest =
      host::readForest([&](const std::string &name) -> std::string_view { return files[name]; });

  // Enough for slices to pay.
  constexpr int64_t count = 67;
  auto cycle = []<typename T>(size_t size, std::initializer_list<T> values) {
    std::vector<T> all;
    while (all.size() < size)
      all.push_back(values.begin()[all.size() % values.size()]);
    return all;
  };
  size_t sets = count * forest->setItemCounts.size();
  std::vector numbers = cycle(count * forest->numberCount, {0.0F, NAN, -1.0F, 2.0F, INFINITY});
  std::vector flags = cycle(count * forest->flagCount, {0.0F, 1.0F, NAN, 1.0F});
  std::vector categories = cycle(count * forest->categoryCounts.size(), {1, -1, 0, 31, -2, 70, 3});
  std::vector items = cycle(sets, {1, -1, 0, 4, 1 << 30});
  std::vector splits = host::firstIntegers(sets + 1);
  host::Examples examples{count,        numbers.data(), flags.data(), categories.data(),
                          items.data(), splits.data()};
  forest->predict(examples, std::vector<float>(count * forest->labels.size()).data());
  std::vector<int32_t> leaves(count * forest->trees.size());
  forest->findLeaves(examples, leaves.data());

  // So few go down each tree instead: one group together, and one more alone.
  examples.count = 9;
  std::vector<int32_t> descended(examples.count * forest->trees.size());
  forest->findLeaves(examples, descended.data());
  if (!std::equal(descended.begin(), descended.end(), leaves.begin()))
    fail(Fault::Internal, "slices and descents reach different leaves");
}

} // namespace headrace
