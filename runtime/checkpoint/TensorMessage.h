/// TensorFlow's TensorProto message.
#pragma once

#include "runtime/checkpoint/Wire.h"

namespace headrace::wire {

/// A scope for the fields' numbers, which stay plain integers.
struct TensorFields {
  enum Number : uint32_t {
    Type = 1,
    TensorShape = 2,
    Content = 4,
    FloatVal = 5,
    DoubleVal = 6,
    IntVal = 7,
    StringVal = 8,
    Complex64Val = 9,
    Int64Val = 10,
    BoolVal = 11,
    Complex128Val = 12,
    HalfVal = 13,
    UInt32Val = 16,
    UInt64Val = 17,
  };
};

/// How many elements are listed one by one, counting no further than `limit`.
size_t countListed(std::string_view message, DType dtype, size_t limit);

/// The elements that are listed one by one, of which the last stands for any that are missing.
Tensor decodeListed(std::string_view message, DType dtype, const Shape &shape);

/// The elements, however they are stored. The tensor may point into the message, which `owner`
/// keeps alive.
Tensor decodeElements(std::string_view message, DType dtype, const Shape &shape,
                      std::shared_ptr<const void> owner);

/// The bytes that TensorFlow writes. It lists strings in some ops, and packs them in others.
std::string encodeTensor(const Tensor &tensor, bool listsStrings);

} // namespace headrace::wire
