// Ragged tensors as the elements of a variant tensor, in which each is a string: a protobuf message
// with the splits of each level and then the values.

#include "runtime/checkpoint/Wire.h"
#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/RaggedTensor.h"

#include <protozero/pbf_writer.hpp>

namespace headrace::host {
namespace {

enum Field : uint8_t { Part = 1, PartType, PartShape, PartBytes };

std::string encode(RaggedTensor ragged) {
  std::string message;
  constexpr size_t usualHeader = 32;
  message.reserve(usualHeader +
                  (ragged.values.dtype == DType::String ? 0 : ragged.values.byteSize()));
  protozero::pbf_writer whole(message);
  for (const Tensor &tensor : std::move(ragged).toParts(DType::Int64)) {
    protozero::pbf_writer part(whole, Part);
    part.add_int64(PartType, static_cast<int64_t>(tensor.dtype));
    part.add_packed_int64(PartShape, tensor.shape.begin(), tensor.shape.end());
    if (tensor.dtype != DType::String)
      part.add_bytes(PartBytes, static_cast<const char *>(tensor.data), tensor.byteSize());
    else
      for (const std::string &text : tensor.elements<std::string>())
        part.add_bytes(PartBytes, text);
  }
  return message;
}

Tensor decodePart(std::string_view part, DType dtype) {
  if (wire::integerField(part, PartType) != static_cast<int64_t>(dtype))
    fail(Fault::Run, "a variant does not hold a ragged tensor of the expected type");
  Shape shape = wire::repeatedIntegers(part, PartShape);
  if (dtype != DType::String)
    return wire::decodeNumbers(dtype, shape, wire::bytesField(part, PartBytes), nullptr);
  std::vector<std::string_view> texts = wire::repeatedBytes(part, PartBytes);
  if (std::ssize(texts) != elementCount(shape))
    fail(Fault::Run, "a variant is damaged");
  Tensor tensor = stringVector({texts.begin(), texts.end()});
  tensor.shape = shape;
  return tensor;
}

/// The result may point into `message`.
RaggedTensor decode(std::string_view message, DType dtype, size_t levels, int64_t valueRank) {
  std::vector<std::string_view> stored = wire::repeatedBytes(message, Part);
  if (stored.size() != levels + 1)
    fail(Fault::Run, "a variant does not hold a ragged tensor with {} ragged axes", levels);
  std::vector<Tensor> parts;
  for (size_t level = 0; level < levels; ++level)
    if (parts.emplace_back(decodePart(stored[level], DType::Int64)).rank() != 1)
      fail(Fault::Run, "a variant is damaged");
  if (parts.emplace_back(decodePart(stored.back(), dtype)).rank() != valueRank)
    fail(Fault::Unsupported,
         "a variant's values have rank {}, which the compiler could not tell from the graph",
         parts.back().rank());
  return RaggedTensor::fromParts(parts);
}

Kernel toVariant(const Attributes &attributes) {
  return [isBatch = attributes.flag("batched_input")](const Call &call) {
    RaggedTensor whole = RaggedTensor::fromParts(call.inputs);
    Tensor result = Tensor::allocate(DType::String, isBatch ? Shape{whole.rows()} : Shape());
    std::span<std::string> messages = result.elements<std::string>();
    if (!isBatch)
      messages[0] = encode(whole);
    for (int64_t row = 0; isBatch && row < whole.rows(); ++row) {
      RaggedTensor item = whole.gather({&row, 1});
      if (item.splits.empty())
        item.values.shape.erase(item.values.shape.begin());
      else
        item.splits.erase(item.splits.begin());
      messages[row] = encode(std::move(item));
    }
    return std::vector{result};
  };
}

/// A ragged tensor whose rows are `items`, which have `levels` levels and values of `valueRank`.
RaggedTensor stack(std::span<const RaggedTensor> items, DType dtype, size_t levels,
                   int64_t valueRank) {
  RaggedTensor all{std::vector<std::vector<int64_t>>(levels + 1, {0})};
  Shape shape = items.empty() ? Shape(valueRank) : withRows(0, items[0].values.shape);
  for (const RaggedTensor &item : items) {
    if (withRows(shape[0], item.values.shape) != shape)
      fail(Fault::Run, "its variants have values of shapes {} and {}",
           describe(items[0].values.shape), describe(item.values.shape));
    shape[0] += item.values.shape[0];
    all.splits[0].push_back(all.splits[0].back() + item.rows());
    for (size_t level = 0; level < levels; ++level)
      for (int64_t start = all.splits[level + 1].back();
           int64_t end : std::span(item.splits[level]).subspan(1))
        all.splits[level + 1].push_back(start + end);
  }
  all.values = Tensor::allocate(dtype, shape);
  for (int64_t row = 0; const RaggedTensor &item : items) {
    RowCopier(item.values, all.values)(0, row, item.values.shape[0]);
    row += item.values.shape[0];
  }
  return all;
}

Kernel fromVariant(const Attributes &attributes) {
  return [dtype = attributes.dtype("Tvalues"), splitType = attributes.dtype("Tsplits"),
          levels = attributes.integer("levels"), valueRank = attributes.integer("value_rank"),
          isDense = attributes.flag("is_dense")](const Call &call) {
    std::vector<RaggedTensor> items;
    for (const std::string &message : call[0].elements<std::string>())
      items.push_back(decode(message, dtype, levels, valueRank));
    if (call[0].rank() == 0) {
      items[0].values = items[0].values.copy();
      return std::move(items[0]).toParts(splitType);
    }
    if (isDense) {
      for (RaggedTensor &item : items)
        item.values.shape = joined({1}, item.values.shape);
      return std::vector{stack(items, dtype, 0, valueRank + 1).values};
    }
    RaggedTensor all = stack(items, dtype, levels, valueRank);
    std::vector<std::vector<int64_t>> outer = uniformSplits(call[0].shape);
    all.splits.insert(all.splits.begin(), outer.begin(), outer.end());
    return std::move(all).toParts(splitType);
  };
}

/// The values of a gradient. Adding variants joins their strings, so there may be several terms.
Tensor sumOfTerms(std::span<const std::string_view> parts, DType dtype) {
  Tensor sum = decodePart(parts.back(), dtype);
  for (std::string_view part : parts.first(parts.size() - 1)) {
    if (wire::integerField(part, PartType) != static_cast<int64_t>(dtype))
      continue;
    Tensor term = decodePart(part, dtype);
    if (term.shape != sum.shape)
      fail(Fault::Run, "cannot add gradients of the shapes {} and {}", describe(term.shape),
           describe(sum.shape));
    std::vector<Complex> totals = widened<Complex>(sum);
    std::ranges::transform(totals, widened<Complex>(term), totals.begin(), std::plus());
    sum = narrowed(totals, dtype, sum.shape);
  }
  return sum;
}

/// Joins the values of all variants. An empty string is a gradient of zeros, for a row that the
/// splits measure.
Kernel joinGradients(const Attributes &attributes) {
  return [dtype = attributes.dtype("Tvalues")](const Call &call) {
    IndexList splits(call[1]), shape(call[2]);
    Tensor whole = Tensor::zeros(dtype, {shape.begin(), shape.end()});
    int64_t width = whole.rank() > 0 ? rowWidth(whole) : 1, done = 0;
    for (int64_t item = 0; item < call[0].size(); ++item) {
      std::vector<std::string_view> parts =
          wire::repeatedBytes(call[0].elements<std::string>()[item], Part);
      if (parts.empty()) {
        bool isRow = call[0].rank() > 0 && item + 1 < splits.size();
        if (isRow && (splits[item] < 0 || splits[item + 1] < splits[item] ||
                      (width > 0 && splits[item + 1] > whole.size() / width)))
          fail(Fault::Run, "the row splits do not fit the shape {}", describe(whole.shape));
        done += isRow ? (splits[item + 1] - splits[item]) * width : call[0].rank() > 0 ? width : 0;
        continue;
      }
      Tensor values = sumOfTerms(parts, dtype);
      if (values.size() > whole.size() - done)
        fail(Fault::Run, "the gradients do not fit the shape {}", describe(whole.shape));
      RowCopier(values, whole, 1)(0, done, values.size());
      done += values.size();
    }
    return std::vector{whole};
  };
}

KernelDefs variantKernels() {
  return {{"RaggedTensorToVariant", toVariant},
          {"RaggedTensorFromVariant", fromVariant},
          {"RaggedTensorToVariantGradient", joinGradients}};
}

const KernelFamily variantFamily(variantKernels);

} // namespace
} // namespace headrace::host
