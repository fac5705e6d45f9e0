// The ops that call SentencePiece's library. Each has the model as an attribute, in place of
// TensorFlow's first input, the handle.

#include "runtime/host/text/SentencePieceModel.h"
#include "runtime/host/text/TokenRows.h"

namespace headrace::host {
namespace {

using sentencepiece::ImmutableSentencePieceText;
using sentencepiece::SentencePieceProcessor;

void requireOk(const sentencepiece::util::Status &status) {
  if (!status.ok())
    fail(Fault::Run, "SentencePiece failed: {}", status.message());
}

int32_t requireId(const SentencePieceProcessor &processor, int32_t id) {
  if (id < 0 || id >= processor.GetPieceSize())
    fail(Fault::Run, "the id {} is outside its vocabulary of {}", id, processor.GetPieceSize());
  return id;
}

/// An op's last three inputs. The library would keep these in the model, which threads share.
struct Framing {
  Framing(const SentencePieceModel &model, const Call &call) {
    std::span<const Tensor> flags = call.inputs.last(3);
    auto idOf = [&](const std::string &piece) {
      int32_t id = model.processor.PieceToId(piece);
      if (model.processor.IsUnknown(id))
        fail(Fault::Run, "its model has no piece '{}' to add", piece);
      return id;
    };
    if (scalarOf<bool>(flags[0]))
      startId = idOf(model.startPiece);
    if (scalarOf<bool>(flags[1]))
      endId = idOf(model.endPiece);
    reverses = scalarOf<bool>(flags[2]);
  }

  /// Frames the part of `list` from `first` on. `mark` makes an element from an id.
  template <typename T, typename Mark>
  void apply(std::vector<T> &list, int64_t first, const Mark &mark) const {
    if (startId)
      list.insert(list.begin() + first, mark(*startId));
    if (endId)
      list.push_back(mark(*endId));
    if (reverses)
      std::reverse(list.begin() + first, list.end());
  }

  std::optional<int32_t> startId, endId;
  bool reverses;
};

/// An input that has one value, or one for each string.
template <typename T>
T settingFor(const Tensor &setting, int64_t index) {
  if (setting.rank() > 0 && index >= setting.shape[0])
    fail(Fault::Run, "its nbest_size or alpha has no value for string {}", index);
  return static_cast<const T *>(setting.data)[setting.rank() > 0 ? index : 0];
}

class PieceEncoder {
public:
  PieceEncoder(const Attributes &attributes, bool withOffsets)
      : model(SentencePieceModel::load(attributes.text("model"))),
        splitType(attributes.dtype("Tsplits")),
        givesIds(attributes.dtype("out_type") == DType::Int32),
        givesAllBest(attributes.flag("return_nbest")), withOffsets(withOffsets) {}

  std::vector<Tensor> operator()(const Call &call) const {
    const SentencePieceProcessor &processor = model->processor;
    Framing framing(*model, call);
    // The library reuses the memory of `pieces`, which saves three allocations for each token.
    auto encode = [&, pieces = ImmutableSentencePieceText()](const std::string &text, int64_t at,
                                                             TokenRows &out) mutable {
      auto bestCount = settingFor<int32_t>(call[1], at);
      if (givesAllBest)
        return addAllBest(text, bestCount, framing, out);
      if (bestCount == 0 || bestCount == 1)
        requireOk(processor.Encode(text, pieces.mutable_proto()));
      else
        requireOk(processor.SampleEncode(text, bestCount, settingFor<float>(call[2], at),
                                         pieces.mutable_proto()));
      add(pieces, framing, out);
    };
    TokenRows rows = tokenizeEach(call[0], 200, encode);
    std::vector results = {givesIds ? rows.takeIds(DType::Int32) : rows.takePieces(),
                           rows.takeSplits(splitType)};
    if (withOffsets)
      results.insert(results.end(), {rows.takeStarts(), rows.takeEnds()});
    return results;
  }

private:
  /// A row for each of the best ways to split the text.
  void addAllBest(const std::string &text, int32_t count, const Framing &framing,
                  TokenRows &tokens) const {
    if (count < 1)
      fail(Fault::Run, "its nbest_size is {}; with return_nbest it must be at least 1", count);
    sentencepiece::ImmutableNBestSentencePieceText best;
    requireOk(model->processor.NBestEncode(text, count, best.mutable_proto()));
    for (size_t index = 0; index < best.nbests_size(); ++index) {
      if (index > 0)
        tokens.endRow();
      add(best.nbests(index), framing, tokens);
    }
  }

  void add(const ImmutableSentencePieceText &pieces, const Framing &framing,
           TokenRows &tokens) const {
    int64_t first = tokens.size();
    for (size_t index = 0, count = pieces.pieces_size(); index < count; ++index) {
      auto piece = pieces.pieces(index);
      if (givesIds)
        tokens.ids.push_back(piece.id());
      else
        tokens.pieces.push_back(piece.piece());
      if (withOffsets)
        tokens.addSpan(piece.begin(), piece.end());
    }
    if (givesIds)
      framing.apply(tokens.ids, first, std::identity());
    else
      framing.apply(tokens.pieces, first,
                    [&](int32_t id) { return model->processor.IdToPiece(id); });
    // tensorflow_text gives both marks the offset 0.
    if (withOffsets)
      for (std::vector<int64_t> *offsets : {&tokens.starts, &tokens.ends})
        framing.apply(*offsets, first, [](int32_t) { return 0; });
  }

  std::shared_ptr<const SentencePieceModel> model;
  DType splitType;
  bool givesIds, givesAllBest, withOffsets;
};

Tensor decodePieces(const SentencePieceModel &model, const Call &call) {
  const SentencePieceProcessor &processor = model.processor;
  Framing framing(model, call);
  auto pieceOf = [&](int32_t id) -> std::string_view {
    return processor.IdToPiece(requireId(processor, id));
  };
  return joinEach(call[0], call[1], 400, [&](int64_t begin, int64_t end) {
    std::vector<std::string_view> pieces;
    for (int64_t index = begin; index < end; ++index)
      pieces.push_back(call[0].dtype == DType::Int32
                           ? pieceOf(static_cast<const int32_t *>(call[0].data)[index])
                           : static_cast<const std::string *>(call[0].data)[index]);
    framing.apply(pieces, 0, pieceOf);
    std::string text;
    requireOk(processor.Decode(pieces, &text));
    return text;
  });
}

Tensor countPieces(const SentencePieceModel &model, const Call &) {
  Tensor count = Tensor::allocate(DType::Int32, {});
  count.elements<int32_t>()[0] = model.processor.GetPieceSize();
  return count;
}

Tensor piecesOfIds(const SentencePieceModel &model, const Call &call) {
  Tensor pieces = Tensor::allocate(DType::String, call[0].shape);
  std::ranges::transform(
      call[0].elements<const int32_t>(), pieces.elements<std::string>().begin(),
      [&](int32_t id) { return model.processor.IdToPiece(requireId(model.processor, id)); });
  return pieces;
}

Tensor idsOfPieces(const SentencePieceModel &model, const Call &call) {
  return mapStrings(call[0], DType::Int32, [&](const std::string &piece) -> int32_t {
    return model.processor.PieceToId(piece);
  });
}

KernelMaker withModel(Tensor (*run)(const SentencePieceModel &, const Call &)) {
  return [run](const Attributes &attributes) -> Kernel {
    return [run, model = SentencePieceModel::load(attributes.text("model"))](const Call &call) {
      return std::vector{run(*model, call)};
    };
  };
}

KernelDefs sentencePieceKernels() {
  return {
      {"SentencepieceTokenizeOp",
       [](const Attributes &given) -> Kernel { return PieceEncoder(given, false); }},
      {"SentencepieceTokenizeWithOffsetsOp",
       [](const Attributes &given) -> Kernel { return PieceEncoder(given, true); }},
      {"SentencepieceDetokenizeOp", withModel(decodePieces)},
      {"SentencepieceVocabSizeOp", withModel(countPieces)},
      {"SentencepieceIdToStringOp", withModel(piecesOfIds)},
      {"SentencepieceStringToIdOp", withModel(idsOfPieces)},
  };
}

const KernelFamily sentencePieceFamily(sentencePieceKernels);

} // namespace
} // namespace headrace::host
