#include "runtime/model/TensorBytes.h"

#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"

namespace headrace {

void appendText(std::string &bytes, std::string_view text) {
  wire::appendVarint(bytes, text.size());
  bytes += text;
}

std::string_view takeText(std::string_view &bytes) {
  uint64_t size = wire::takeVarint(bytes);
  return wire::takeBytes(bytes, size);
}

void appendTensor(std::string &bytes, const Tensor &tensor) {
  wire::appendVarint(bytes, static_cast<uint64_t>(tensor.dtype));
  wire::appendVarint(bytes, tensor.rank());
  for (int64_t size : tensor.shape)
    wire::appendVarint(bytes, size);
  if (tensor.dtype != DType::String)
    return appendText(bytes, {static_cast<const char *>(tensor.data), tensor.byteSize()});
  for (const std::string &element : tensor.elements<std::string>())
    appendText(bytes, element);
}

Tensor takeTensor(std::string_view &bytes) {
  std::optional<DType> dtype = dtypeFromCode(static_cast<int64_t>(wire::takeVarint(bytes)));
  Shape shape;
  for (uint64_t rank = wire::takeVarint(bytes); rank > 0; --rank)
    shape.push_back(static_cast<int64_t>(wire::takeVarint(bytes)));
  if (!dtype || !isIn(*dtype, Values) || elementCount(shape) > std::ssize(bytes))
    fail(Fault::Input, "a tensor is damaged");
  if (dtype != DType::String)
    return wire::decodeNumbers(*dtype, shape, takeText(bytes), nullptr);
  Tensor strings = Tensor::allocate(DType::String, shape);
  for (std::string &element : strings.elements<std::string>())
    element = takeText(bytes);
  return strings;
}

} // namespace headrace
