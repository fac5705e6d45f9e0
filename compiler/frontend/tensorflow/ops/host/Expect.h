/// Checks of a host op's operands. A host kernel trusts their types and ranks, so the op's rewrite
/// must check every one.
#pragma once

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {

/// Special values for the `rank` parameters below.
constexpr int64_t anyRank = -1, notScalar = -2;

Array expect(const TfOp &op, size_t index, ArrayRef<DType> types, int64_t rank = anyRank);
/// Of any element type.
Array expectRank(const TfOp &op, size_t index, int64_t rank);

inline Array expectStrings(const TfOp &op, size_t index, int64_t rank = anyRank) {
  return expect(op, index, DType::String, rank);
}
inline Array expectIndices(const TfOp &op, size_t index, int64_t rank = anyRank) {
  return expect(op, index, {DType::Int32, DType::Int64}, rank);
}

/// Checks the sparse tensor whose parts are `stride` operands apart, and gives its values.
Array expectSparse(const TfOp &op, size_t first = 0, size_t stride = 1);

/// For an op with several lists of operands, whose lengths its attributes give.
void expectOperandCount(const TfOp &op, size_t count);

/// An attribute that must be one of `types`.
DType typeAttribute(const TfOp &op, StringRef name, ArrayRef<DType> types);
inline DType indexTypeAttribute(const TfOp &op, StringRef name) {
  return typeAttribute(op, name, {DType::Int32, DType::Int64});
}

/// The length of a vector, which decides a rank and so must be known when compiling.
int64_t fixedLength(const Array &vector, StringRef role);

/// The size that is the first element of `sizes`. If the compiler cannot see it, the kernel finds
/// it.
Extent firstExtent(const Array &sizes, int64_t id);

/// A string scalar's value, if it is known when compiling.
std::optional<std::string> knownText(const Array &scalar);

/// The nearest host op with one of `kernels` that `strings` may have been moved from; or null.
hr::HostOp tracedProducer(const Array &strings, ArrayRef<StringRef> kernels);

/// A sparse tensor's dense shape, in which the compiler can see the `known` sizes.
Array withKnownSizes(const Array &denseShape, ArrayRef<std::optional<Size>> known);

} // namespace headrace
