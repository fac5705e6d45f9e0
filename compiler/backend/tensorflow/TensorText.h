/// Encodes tensors as text that TensorFlow's string ops can write and read, many at a time. Exports
/// use it for lists whose elements differ in shape, in place of the runtime's own encoding.
///
///   In float32, [1, 0] is "r1,2,1065353216,0": its rank, its sizes, and each element's bits.
#pragma once

#include "compiler/ir/builder/Host.h"

namespace headrace::tf_export {

/// A vector, with the text of each row.
Array writeRows(const Array &rows);
/// A vector, whose element i is the text of the next `lengths[i]` rows.
Array writePieces(const Array &rows, const Array &lengths);

struct ReadTensors {
  Array values;
  Array lengths; ///< If they are joined, the first size of each.
};

/// Decodes a vector of texts. The tensors are stacked along a new first axis or, with `joins`,
/// concatenated along their own. An empty text stands for zeros in the shape of the others, or in
/// the shape `unset` if all are empty. When joining, `unsetLengths` may give its first size.
ReadTensors readTensors(const Array &texts, DType dtype, const Array &unset, bool joins,
                        const std::optional<Array> &unsetLengths = std::nullopt);

/// Texts of zeros in the shapes of `texts`, which have `rank`.
Array writeZerosLike(const Array &texts, int64_t rank);

/// The highest rank among `texts`, as an int64 scalar; 0 if all are empty.
Array readRank(const Array &texts);

/// The parts of each text between separators: [count, 2] positions, and [count] strings.
std::pair<Array, Array> splitTexts(const Array &texts, StringRef separator);

} // namespace headrace::tf_export
