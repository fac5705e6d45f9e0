#include "compiler/graphdef/Graph.h"
#include "runtime/checkpoint/QuantizedTypes.h"
#include "runtime/checkpoint/TensorMessage.h"
#include "runtime/core/Error.h"

namespace headrace::formats {
namespace {

using enum wire::TensorFields::Number;
using wire::countListed;

DType valueType(TypeCode type) {
  DType dtype = type.dtype();
  if (!isIn(dtype, Values))
    fail(Fault::Unsupported, "constants of type {} are not supported", nameOf(dtype));
  return dtype;
}

} // namespace

TensorProto TensorProto::parse(std::string_view message, std::shared_ptr<const void> owner) {
  TensorProto tensor{.message = message, .owner = std::move(owner)};
  tensor.shape = wire::decodeShape(wire::messageField(message, TensorShape));
  bool hasContent = false;
  for (wire::Fields field(message); field.next();) {
    if (field.number() == Type)
      tensor.type = TypeCode::fromEnum(field.integer());
    else if (field.number() == Content)
      hasContent = !field.bytes().empty();
  }
  std::optional<DType> dtype = storageTypeOf(tensor.type.code);
  tensor.isSplat =
      !hasContent && dtype && isIn(*dtype, Values) && countListed(message, *dtype, 2) < 2;
  return tensor;
}

uint64_t TensorProto::repeatedBytes() const {
  DType dtype = valueType(type);
  if (readFromFile || !wire::bytesField(message, Content).empty())
    return 0;
  uint64_t count = elementCount(shape), bytes = 0;
  uint64_t each =
      sizeOf(dtype) + (dtype == DType::String ? wire::bytesField(message, StringVal).size() : 0);
  return __builtin_mul_overflow(count - countListed(message, dtype, count), each, &bytes)
             ? UINT64_MAX
             : bytes;
}

Tensor TensorProto::decode(uint64_t mostRepeatedBytes) const {
  if (readFromFile)
    return readFromFile().decode(mostRepeatedBytes);
  if (repeatedBytes() > mostRepeatedBytes)
    fail(Fault::Unsupported, "a constant of shape {} that repeats a value is too large to expand",
         describe(shape));
  return wire::decodeElements(message, valueType(type), shape, owner);
}

Tensor TensorProto::decodeFirst() const {
  if (readFromFile)
    return readFromFile().decodeFirst();
  DType dtype = valueType(type);
  if (wire::bytesField(message, Content).empty())
    return wire::decodeListed(message, dtype, {});
  Tensor all = decode();
  Tensor first = Tensor::allocate(dtype, {});
  first.copyFrom(all.data);
  return first;
}

} // namespace headrace::formats
