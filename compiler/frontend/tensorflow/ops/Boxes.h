/// Boxing encodes a value of any shape as one string. A list whose elements differ in shape can
/// then still be a tensor: a vector of boxes.
///
/// An empty string is a value that was never set, and unboxes as zeros.
#pragma once

#include "compiler/frontend/tensorflow/ops/Bundles.h"

namespace headrace {

/// An element's sizes, which are negative where unknown. Nothing if even the rank is unknown.
using ElementShape = std::optional<Sizes>;

/// What `unbox` must know of a boxed value: a tensor's type, a tuple with one for each rank that it
/// may have, or a variant's structure. Null stands for no value.
Attribute structureOf(const Array &value);
/// A structure that covers both.
Attribute joinStructures(Attribute a, Attribute b);

/// Boxes `value` as a scalar string.
Array box(const Array &value);
/// Boxes each row of `rows`, which gives a vector of strings.
Array boxRows(const Array &rows);
/// As `boxRows`, but the call fails unless they have the shape of the first of `boxes` that is set.
Array boxRowsLike(const Array &rows, const Array &boxes);
/// Zeros with the shape of each of `boxes`, which hold numbers.
Array zerosLikeBoxes(const Array &boxes, Attribute structure);
/// A vector of boxes, of which box i holds the next `lengths[i]` rows.
Array boxPieces(const Array &rows, const Array &lengths);

/// Decodes one box. If it was never set, the result is zeros of `shape`.
Array unbox(const Array &boxed, Attribute structure, const ElementShape &shape);
/// Decodes a vector of boxed tensors of one shape, and stacks them along a new first axis.
Array unboxStacked(const Array &boxed, Attribute structure, const ElementShape &shape);
/// Returns the boxed tensors concatenated along their first axis, and the length of each. If box i
/// was never set, its length is `unsetLengths[i]`, where that exists.
SmallVector<Array> unboxJoined(const Array &boxed, Attribute structure, const ElementShape &shape,
                               const Array &unsetLengths);

} // namespace headrace
