#include "runtime/checkpoint/TensorMessage.h"

#include "runtime/core/Error.h"
#include "runtime/core/MemoryMeter.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <cstring>

namespace headrace::wire {
namespace {

using enum TensorFields::Number;

/// Where a type's elements are listed when there is no `tensor_content`.
struct ElementField {
  TensorFields::Number number;
  Encoding encoding;
  size_t valuesPerElement = 1;
};

ElementField elementFieldOf(DType dtype) {
  switch (dtype) {
  case DType::Float32:
    return {FloatVal, Encoding::fixed32};
  case DType::Float64:
    return {DoubleVal, Encoding::fixed64};
  case DType::Complex64:
    return {Complex64Val, Encoding::fixed32, 2};
  case DType::Complex128:
    return {Complex128Val, Encoding::fixed64, 2};
  case DType::Float16:
  case DType::BFloat16:
    return {HalfVal, Encoding::varint};
  case DType::Int64:
    return {Int64Val, Encoding::varint};
  case DType::UInt32:
    return {UInt32Val, Encoding::varint};
  case DType::UInt64:
    return {UInt64Val, Encoding::varint};
  case DType::Bool:
    return {BoolVal, Encoding::varint};
  case DType::String:
    return {StringVal, Encoding::length_delimited};
  default:
    return {IntVal, Encoding::varint};
  }
}

/// Visits the bits of the first `limit` listed numbers.
template <typename Visit>
void forEachListedNumber(std::string_view message, ElementField values, size_t limit,
                         Visit &&visit) {
  for (Fields field(message); limit > 0 && field.next();)
    if (field.number() == values.number)
      field.forEachNumber(values.encoding, [&](uint64_t bits) {
        visit(bits);
        return --limit > 0;
      });
}

Tensor decodeListedNumbers(std::string_view message, DType dtype, const Shape &shape) {
  size_t count = elementCount(shape);
  size_t elementSize = sizeOf(dtype);
  size_t listed = countListed(message, dtype, count);

  Tensor tensor = Tensor::allocate(dtype, shape);
  ElementField values = elementFieldOf(dtype);
  size_t valueSize = elementSize / values.valuesPerElement;
  auto *next = static_cast<char *>(tensor.data);
  char *end = next + tensor.byteSize();
  forEachListedNumber(message, values, listed * values.valuesPerElement, [&](uint64_t bits) {
    bits = dtype == DType::Bool ? bits != 0 : bits;
    // Taking the low bytes narrows an integer as TensorFlow does.
    std::memcpy(next, &bits, valueSize);
    next += valueSize;
  });
  if (listed == 0) {
    std::fill(next, end, 0);
    return tensor;
  }
  // Fill the rest with the last element. Each copy doubles the filled run.
  for (char *run = next - elementSize; next < end;)
    next = std::copy_n(run, std::min(next - run, end - next), next);
  return tensor;
}

Tensor decodeListedStrings(std::string_view message, const Shape &shape) {
  std::vector<std::string_view> listed = repeatedBytes(message, StringVal);
  listed.resize(std::min<size_t>(listed.size(), elementCount(shape)));
  std::string_view last = listed.empty() ? "" : listed.back();
  // A short message can repeat a long string any number of times.
  if (MemoryMeter *meter = MemoryMeter::current(); meter && !last.empty())
    meter->requireRoom(std::min<uint64_t>(elementCount(shape), INT64_MAX / last.size()) *
                       last.size());

  Tensor tensor = Tensor::allocate(DType::String, shape);
  std::span strings = tensor.elements<std::string>();
  std::fill(std::ranges::copy(listed, strings.begin()).out, strings.end(), last);
  return tensor;
}

/// Decodes the `tensor_content` of strings: all the lengths as varints, and then all the bytes.
Tensor decodeStringContent(std::string_view content, const Shape &shape) {
  if (static_cast<uint64_t>(elementCount(shape)) > content.size())
    fail(Fault::Model, "{} bytes cannot hold strings of shape {}", content.size(), describe(shape));
  std::vector<uint64_t> lengths(elementCount(shape));
  for (uint64_t &length : lengths)
    length = takeVarint(content);
  Tensor tensor = Tensor::allocate(DType::String, shape);
  auto *string = static_cast<std::string *>(tensor.data);
  for (uint64_t length : lengths)
    *string++ = takeBytes(content, length);
  if (!content.empty())
    fail(Fault::Model, "{} bytes are left over after a constant's strings", content.size());
  return tensor;
}

} // namespace

size_t countListed(std::string_view message, DType dtype, size_t limit) {
  ElementField values = elementFieldOf(dtype);
  size_t count = 0;
  if (dtype == DType::String) {
    for (Fields field(message); count < limit && field.next();)
      count += field.number() == StringVal;
  } else {
    forEachListedNumber(message, values, limit * values.valuesPerElement, [&](auto) { ++count; });
  }
  return count / values.valuesPerElement;
}

Tensor decodeListed(std::string_view message, DType dtype, const Shape &shape) {
  return dtype == DType::String ? decodeListedStrings(message, shape)
                                : decodeListedNumbers(message, dtype, shape);
}

Tensor decodeElements(std::string_view message, DType dtype, const Shape &shape,
                      std::shared_ptr<const void> owner) {
  std::string_view content = bytesField(message, Content);
  if (content.empty())
    return decodeListed(message, dtype, shape);
  if (dtype == DType::String)
    return decodeStringContent(content, shape);
  return decodeNumbers(dtype, shape, content, std::move(owner));
}

std::string encodeTensor(const Tensor &tensor, bool listsStrings) {
  enum { ShapeDims = 2, DimSize = 1 };
  // Nested messages are added as bytes, since a nested writer drops one that stays empty.
  std::string message, shape, packed;
  for (int64_t size : tensor.shape) {
    std::string dim;
    if (size != 0)
      protozero::pbf_writer(dim).add_int64(DimSize, size);
    protozero::pbf_writer(shape).add_message(ShapeDims, dim);
  }
  protozero::pbf_writer writer(message);
  writer.add_int64(Type, static_cast<int64_t>(tensor.dtype));
  writer.add_message(TensorShape, shape);
  if (tensor.size() == 0)
    return message;
  if (tensor.dtype != DType::String) {
    writer.add_bytes(Content, static_cast<const char *>(tensor.data), tensor.byteSize());
  } else if (listsStrings) {
    for (const std::string &text : tensor.elements<std::string>())
      writer.add_bytes(StringVal, text);
  } else {
    for (const std::string &text : tensor.elements<std::string>())
      appendVarint(packed, text.size());
    for (const std::string &text : tensor.elements<std::string>())
      packed += text;
    writer.add_bytes(Content, packed);
  }
  return message;
}

} // namespace headrace::wire
