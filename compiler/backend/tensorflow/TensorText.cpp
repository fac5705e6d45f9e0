#include "compiler/backend/tensorflow/TensorText.h"

#include "compiler/ir/builder/Array.h"
#include "compiler/ir/builder/Bits.h"
#include "compiler/ir/builder/ComplexNumbers.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace::tf_export {
namespace {

Attribute typeAttribute(GraphBuilder &builder, DType dtype) {
  return TypeAttr::get(typeOf(dtype, builder.context()));
}

/// A kernel that gives one element for each of `x`.
Array each(StringRef kernel, const Array &x, DType dtype, ArrayRef<NamedAttribute> settings) {
  return callHost(x.builder(), kernel, x, settings, HostResult(dtype, x.shape())).front();
}

Array markerOf(GraphBuilder &builder, int64_t rank) {
  return stringScalar(builder, fmt::format("r{}", rank));
}

/// Each element's text, after a comma.
Array writeElements(const Array &x) {
  GraphBuilder &builder = x.builder();
  OpBuilder &raw = builder.raw();
  if (isIn(x.dtype(), Complexes))
    return writeElements(realPart(x)) + writeElements(imaginaryPart(x));
  Array comma = stringScalar(builder, ",");
  if (x.dtype() == DType::String)
    return comma + each("EncodeBase64", x, DType::String, {{"pad", raw.getBoolAttr(false)}});
  Array bits = isIn(x.dtype(), Floats) ? bitcast(x, unsignedOfSize(sizeOf(x.dtype()))) : x;
  return comma + each("AsString", convert(bits, DType::Int64), DType::String,
                      {{"T", typeAttribute(builder, DType::Int64)},
                       {"precision", raw.getI64IntegerAttr(-1)},
                       {"width", raw.getI64IntegerAttr(-1)},
                       {"scientific", raw.getBoolAttr(false)},
                       {"shortest", raw.getBoolAttr(false)},
                       {"fill", raw.getStringAttr("")}});
}

/// The real `dtype` in each of `texts` that `isWanted`.
Array readElements(const Array &texts, const Array &isWanted, DType dtype) {
  GraphBuilder &builder = texts.builder();
  if (dtype == DType::String)
    return each("DecodeBase64", select(isWanted, texts, stringScalar(builder, "")), dtype, {});
  Array bits = each("StringToNumber", select(isWanted, texts, stringScalar(builder, "0")),
                    DType::Int64, {{"out_type", typeAttribute(builder, DType::Int64)}});
  return isIn(dtype, Floats) ? bitcast(convert(bits, unsignedOfSize(sizeOf(dtype))), dtype)
                             : convert(bits, dtype);
}

/// The text of the elements of each row, run together.
Array writeContents(const Array &rows) {
  OpBuilder &raw = rows.builder().raw();
  Sizes flat = {rows.size(0), productOf(ArrayRef(rows.shape()).drop_front())};
  return callHost(rows.builder(), "ReduceJoin", writeElements(reshape(rows, flat)),
                  {{"axes", raw.getI64IntegerAttr(1)}, {"separator", raw.getStringAttr("")}},
                  HostResult(DType::String, {flat[0]}))
      .front();
}

/// The text of a row's sizes, as a vector of one.
Array writeSizes(const Array &rows) {
  ArrayRef<Size> sizes = ArrayRef(rows.shape()).drop_front();
  return writeContents(
      reshape(sizeVector(rows.builder(), DType::Int64, sizes), {1, std::ssize(sizes)}));
}

Array columnOf(const Array &matrix, int64_t column) {
  return reshape(sliceAxis(matrix, 1, column, 1), matrix.size(0));
}

Sizes sizesIn(const Array &x) {
  return llvm::map_to_vector<4>(x.builder().readSizes(x.value()),
                                [](const Size &size) { return max(size, 0); });
}

} // namespace

Array writeRows(const Array &rows) {
  return markerOf(rows.builder(), rows.rank() - 1) + writeSizes(rows) + writeContents(rows);
}

Array writePieces(const Array &rows, const Array &lengths) {
  GraphBuilder &builder = rows.builder();
  Size count = lengths.size(0), height = rows.size(0);
  requireAll((lengths >= 0), "a length is negative");
  requireAll(equal(reduce(Function::Add, lengths, 0), sizeScalar(builder, DType::Int64, height)),
             "the lengths do not add up to the number of rows");
  Array owners = searchSorted(reshape(scan(Function::Add, lengths, 0), {1, count}),
                              reshape(iota(builder, DType::Int64, height), {1, height}),
                              /*afterEqual=*/true, DType::Int64);
  Array contents = callHost(builder, "UnsortedSegmentJoin",
                            {writeContents(rows), reshape(owners, height),
                             sizeScalar(builder, DType::Int64, count)},
                            {{"separator", builder.raw().getStringAttr("")},
                             {"Tindices", typeAttribute(builder, DType::Int64)},
                             {"Tnumsegments", typeAttribute(builder, DType::Int64)}},
                            HostResult(DType::String, {count}))
                       .front();
  return markerOf(builder, rows.rank()) + writeElements(lengths) + writeSizes(rows) + contents;
}

// The elements that a text leaves out are read as zeros.
Array writeZerosLike(const Array &texts, int64_t rank) {
  OpBuilder &raw = texts.builder().raw();
  return each("StaticRegexReplace", texts, DType::String,
              {{"pattern", raw.getStringAttr(fmt::format("^(r[0-9]+(,[0-9]+){{{}}}).*", rank))},
               {"rewrite", raw.getStringAttr("\\1")},
               {"replace_global", raw.getBoolAttr(false)}});
}

Array readRank(const Array &texts) {
  OpBuilder &raw = texts.builder().raw();
  Array digits = each("StaticRegexReplace", texts, DType::String,
                      {{"pattern", raw.getStringAttr("^r?([0-9]*).*")},
                       {"rewrite", raw.getStringAttr("0\\1")},
                       {"replace_global", raw.getBoolAttr(false)}});
  Array ranks = each("StringToNumber", digits, DType::Int64,
                     {{"out_type", typeAttribute(texts.builder(), DType::Int64)}});
  return maximum(reduce(Function::Max, ranks, axesBelow(ranks.rank())), 0);
}

std::pair<Array, Array> splitTexts(const Array &texts, StringRef separator) {
  GraphBuilder &builder = texts.builder();
  SmallVector<Array> parts =
      callHost(builder, "StringSplitV2", {texts, stringScalar(builder, separator)},
               NamedAttribute("maxsplit", builder.raw().getI64IntegerAttr(-1)),
               {{DType::Int64, {Extent::found(0), 2}},
                {DType::String, {Extent::found(0)}},
                {DType::Int64, {2}}});
  return {parts[0], parts[1]};
}

ReadTensors readTensors(const Array &texts, DType dtype, const Array &unset, bool joins,
                        const std::optional<Array> &unsetLengths) {
  GraphBuilder &builder = texts.builder();
  Size count = texts.size(0);
  int64_t rank = staticShapeOf(unset.shape())[0];
  auto number = [&](const Size &size) { return sizeScalar(builder, DType::Int64, size); };
  auto [places, words] = splitTexts(texts, ",");
  Array row = columnOf(places, 0), column = columnOf(places, 1);
  Array nothing = stringScalar(builder, "");
  requireAll((column > 0) | equal(words, markerOf(builder, rank)) | equal(words, nothing),
             "a list's element does not have the list's rank, " + Twine(rank));

  Array isSize = (column > 0) & (column <= number(rank)), isElement = column > number(rank);
  Array sizes = reshape(scatter(Function::Cast, zeros(builder, DType::Int64, count * rank),
                                select(isSize, row * number(rank) + column - 1, -1),
                                readElements(words, isSize, DType::Int64), Negatives::Skip),
                        {count, rank});
  Array isSet = notEqual(texts, nothing);
  Array last = reduce(Function::Max, select(isSet, iota(builder, DType::Int64, count) + 1, 0), 0);
  Array fallback = select(number(count) > 0, unset, maximum(unset, 0));
  Array common = gather(concat({reshape(fallback, {1, rank}), sizes}, 0), maximum(last, 0), 0);
  requireAll(common >= 0, "it needs an element that was never set, and whose shape is unknown");
  sizes = select(reshape(isSet, {count, 1}), sizes, common);
  if (unsetLengths && unsetLengths->size(0) != 0) {
    Array given = sliceAxis(pad(*unsetLengths, number(-1), Size(0), count), 0, 0, count);
    Array isFirst = equal(iota(builder, DType::Int64, rank), 0);
    sizes = select(reshape((!isSet) & (given >= 0), {count, 1}) & isFirst,
                   reshape(given, {count, 1}), sizes);
  }
  requireAll(sliceAxis(equal(sizes, common), 1, joins, rank - joins),
             "the list's elements differ in shape");

  Sizes shape = sizesIn(common);
  ReadTensors read;
  if (joins) {
    read.lengths = columnOf(sizes, 0);
    shape[0] = sizesIn(reduce(Function::Add, read.lengths, 0))[0];
  } else {
    shape.insert(shape.begin(), count);
  }
  int64_t parts = isIn(dtype, Complexes) ? 2 : 1;
  Array lengths = reduce(Function::Mul, sizes, 1) * number(parts);
  Array offsets = gather(scan(Function::Add, lengths, 0) - lengths, row, 0);
  Array flat = scatter(Function::Cast, zeros(builder, partTypeOf(dtype), productOf(shape) * parts),
                       select(isElement, offsets + column - number(rank + 1), -1),
                       readElements(words, isElement, partTypeOf(dtype)), Negatives::Skip);
  if (parts == 2) {
    Array pairs = reshape(flat, {productOf(shape), 2});
    flat = complexOf(columnOf(pairs, 0), columnOf(pairs, 1));
  }
  read.values = reshape(flat, shape);
  return read;
}

} // namespace headrace::tf_export
