// What follows from a user op's declaration for one of its nodes.

#include "runtime/host/UserOp.h"

#include <algorithm>

namespace headrace::host {
namespace {

template <typename T, typename From>
Tensor vectorOf(DType dtype, const std::vector<From> &values) {
  Tensor tensor = Tensor::allocate(dtype, {std::ssize(values)});
  std::ranges::transform(values, tensor.elements<T>().begin(),
                         [](const From &value) { return static_cast<T>(value); });
  return tensor;
}

Tensor elementsOf(const UserOp::Attribute &attribute, const Attributes &values) {
  using enum UserOp::Attribute::Kind;
  const std::string &name = attribute.name;
  switch (attribute.kind) {
  case Text:
    return vectorOf<std::string>(DType::String, values.texts(name));
  case Integer:
    return vectorOf<int64_t>(DType::Int64, values.integers(name));
  case Real:
    return vectorOf<float>(DType::Float32, values.reals(name));
  case Flag:
    return vectorOf<bool>(DType::Bool, values.integers(name));
  case Type:
    return vectorOf<int32_t>(DType::Int32, values.integers(name));
  case Shape:
    break;
  }
  std::vector<PartialShape> shapes = values.shapes(name);
  PartialShape shape = shapes.size() == 1 ? shapes[0] : std::nullopt;
  if (!shape)
    fail(Fault::Unsupported, "its attribute '{}' is not a shape of known rank", name);
  return vectorOf<int64_t>(DType::Int64, *shape);
}

std::vector<DType> typesOf(std::span<const UserOp::Port> ports, const Attributes &values) {
  constexpr int64_t longestList = 1 << 16;
  std::vector<DType> types;
  for (const UserOp::Port &port : ports) {
    int64_t count = port.count.empty() ? 1 : values.integer(port.count);
    if (count < 0 || count > longestList)
      fail(Fault::Model, "its attribute '{}' is {}; expected 0 to {}", port.count, count,
           longestList);
    std::optional<DType> literal = dtypeNamed(port.type);
    for (DType dtype : literal ? std::vector{*literal} : values.dtypes(port.type)) {
      if (!isIn(dtype, Values) && literal != DType::Resource)
        fail(Fault::Unsupported, "an op of one's own takes and gives only numbers, bools, strings "
                                 "and the resources that it declares");
      types.insert(types.end(), count, dtype);
    }
  }
  return types;
}

bool hasResource(std::span<const UserOp::Port> ports) {
  return std::ranges::count(ports, nameOf(DType::Resource), &UserOp::Port::type) > 0;
}

} // namespace

UserOp::Node UserOp::bind(const Attributes &values) const {
  Node node{{}, typesOf(inputs, values), typesOf(outputs, values)};
  for (const Attribute &attribute : attributes) {
    Tensor &tensor = node.attributes[attribute.name] = elementsOf(attribute, values);
    if (attribute.isList || attribute.kind == Attribute::Kind::Shape)
      continue;
    if (tensor.size() != 1)
      fail(Fault::Model, "its attribute '{}' has the wrong kind of value", attribute.name);
    tensor.shape.clear();
  }
  return node;
}

bool UserOp::makesResource() const { return hasResource(outputs); }
bool UserOp::takesResource() const { return hasResource(inputs); }

} // namespace headrace::host
