// Tensors as TensorProto messages. A sparse one is three of those: indices, values and shape.

#include "runtime/checkpoint/QuantizedTypes.h"
#include "runtime/checkpoint/TensorMessage.h"
#include "runtime/host/Simple.h"
#include "runtime/host/SparseTensor.h"

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

Tensor parseTensor(std::string_view message, DType dtype) {
  try {
    if (storageTypeOf(wire::integerField(message, wire::TensorFields::Type)) != dtype)
      fail(Fault::Run, "it does not hold {}", nameOf(dtype));
    Shape shape = wire::decodeShape(wire::messageField(message, wire::TensorFields::TensorShape));
    return wire::decodeElements(message, dtype, shape, nullptr).copy();
  } catch (const Error &error) {
    // Here the message is data, and not a part of the model.
    fail(error.fault() == Fault::Model ? Fault::Run : error.fault(), "a serialized tensor: {}",
         error.what());
  }
}

Kernel parseOneTensor(const Attributes &attributes) {
  return [dtype = attributes.dtype("out_type"), rank = attributes.integer("rank"),
          flattens = attributes.flag("flattens")](const Call &call) -> Results {
    Tensor tensor = parseTensor(scalarOf<std::string>(call[0]), dtype);
    if (flattens)
      tensor.shape = {tensor.size()};
    if (tensor.rank() != rank)
      fail(Fault::Run, "the tensor has the shape {}; expected rank {}", describe(tensor.shape),
           rank);
    return {tensor};
  };
}

Results serializeTensor(const Call &call) {
  Tensor message = stringVector({wire::encodeTensor(call[0], /*listsStrings=*/true)});
  message.shape = {};
  return {message};
}

void appendSparse(std::span<const Tensor> parts, std::vector<std::string> &messages) {
  for (const Tensor &part : parts)
    messages.push_back(wire::encodeTensor(part, /*listsStrings=*/false));
}

Results serializeSparse(const Call &call) {
  std::vector<std::string> messages;
  appendSparse(call.inputs, messages);
  return {stringVector(std::move(messages))};
}

/// Each row becomes a sparse tensor of one rank less.
Results serializeRows(const Call &call) {
  IndexList shape(call[2]);
  int64_t rank = shape.size();
  if (rank < 2)
    fail(Fault::Run, "the tensor has rank {}; expected at least 2", rank);
  SparseIndices indices(call[0], call[1].size(), rank);
  indices.requireInside(shape.span());
  Tensor result = Tensor::allocate(DType::String, {shape[0], 3});
  RowGroups groups(call[0].elements<int64_t>(), rank, shape[0]);
  std::vector<std::string> messages;
  for (int64_t row = 0; row < shape[0]; ++row) {
    std::span entries =
        std::span(groups.entries)
            .subspan(groups.splits[row], groups.splits[row + 1] - groups.splits[row]);
    std::vector<int64_t> inner;
    for (int64_t entry : entries)
      inner.insert(inner.end(), indices[entry].begin() + 1, indices[entry].end());
    appendSparse(std::array{indexMatrix(std::move(inner), rank - 1), gatherRows(call[1], entries),
                            indexVector({shape.begin() + 1, shape.end()})},
                 messages);
  }
  std::ranges::move(messages, result.elements<std::string>().begin());
  return {result};
}

/// Stacks the sparse tensors in the shape that their messages have. Each size is the largest.
Kernel deserializeSparse(const Attributes &attributes) {
  return [dtype = attributes.dtype("dtype")](const Call &call) -> Results {
    if (call[0].shape.back() != 3 || call[0].size() == 0)
      fail(Fault::Run, "the messages have the shape {}; expected some rows of 3",
           describe(call[0].shape));
    Shape outer(call[0].shape.begin(), call[0].shape.end() - 1), place(outer.size()), inner;
    std::vector<int64_t> numbers;
    Results values;
    int64_t total = 0;
    for (std::span rest = call[0].elements<std::string>(); !rest.empty(); rest = rest.subspan(3)) {
      Tensor matrix = parseTensor(rest[0], DType::Int64),
             sizes = parseTensor(rest[2], DType::Int64);
      const Tensor &own = values.emplace_back(parseTensor(rest[1], dtype));
      if (values.size() == 1)
        inner.resize(sizes.size());
      if (matrix.rank() != 2 || own.rank() != 1 || sizes.shape != Shape{std::ssize(inner)})
        fail(Fault::Run, "the parts of a sparse tensor of rank {} have the shapes {}, {} and {}",
             inner.size(), describe(matrix.shape), describe(own.shape), describe(sizes.shape));
      std::ranges::transform(inner, sizes.elements<int64_t>(), inner.begin(), std::ranges::max);
      SparseIndices indices(matrix, own.size(), sizes.size());
      for (int64_t entry = 0; entry < indices.size(); ++entry, ++total) {
        numbers.insert(numbers.end(), place.begin(), place.end());
        numbers.insert(numbers.end(), indices[entry].begin(), indices[entry].end());
      }
      for (int64_t axis = std::ssize(outer) - 1; axis >= 0; --axis) {
        place[axis] = (place[axis] + 1) % outer[axis];
        if (place[axis] > 0)
          break;
      }
    }
    Tensor all = Tensor::allocate(dtype, {total}), indices = indexVector(std::move(numbers));
    for (int64_t done = 0; const Tensor &part : values)
      RowCopier(part, all)(0, std::exchange(done, done + part.size()), part.size());
    indices.shape = {total, std::ssize(outer) + std::ssize(inner)};
    return {indices, all, indexVector(joined(outer, inner))};
  };
}

KernelDefs serializationKernels() {
  return {{"ParseTensor", parseOneTensor},
          {"SerializeTensor", always(serializeTensor)},
          {"SerializeSparse", always(serializeSparse)},
          {"SerializeManySparse", always(serializeRows)},
          {"DeserializeSparse", deserializeSparse},
          {"DeserializeManySparse", deserializeSparse}};
}

const KernelFamily serializationFamily(serializationKernels);

} // namespace
} // namespace headrace::host
