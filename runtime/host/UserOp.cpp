#include "runtime/host/UserOp.h"

#include "runtime/host/Rows.h"
#include "runtime/host/Tables.h"

#include <algorithm>
#include <mutex>

namespace headrace::host {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, UserOp, std::less<>> ops;
};

/// Never destroyed, since threads may still run its ops while the process ends.
Registry &registry() {
  static auto *instance = new Registry;
  return *instance;
}

std::vector<Tensor> runUserOp(const UserOp &op, const UserOp::Node &node, const Call &call) {
  // A .hrx file may have been compiled for another declaration.
  if (!std::ranges::equal(node.inputTypes, call.inputs, {}, storedTypeOf, &Tensor::dtype))
    fail(Fault::Model, "its inputs are not those that the op '{}' is registered with", op.name);
  std::vector<const UserResource *> resources(call.inputs.size());
  for (size_t index = 0; index < resources.size(); ++index) {
    if (node.inputTypes[index] != DType::Resource)
      continue;
    resources[index] = call.tables.resources->find(scalarOf<std::string>(call[index]));
    if (!resources[index])
      fail(Fault::Run, "its input {} is not a resource that an op of one's own has made", index);
    if (op.isStateful)
      call.tables.resources->noteChange(op.name);
  }
  return op.run(node, call.inputs, resources);
}

} // namespace

void registerUserOp(UserOp op) {
  if (op.makesResource() && (op.outputs.size() > 1 || op.outputs[0].isList))
    fail(Fault::Input, "the op '{}' gives a resource, so it can have no other output", op.name);
  std::lock_guard lock(registry().mutex);
  std::string name = op.name;
  if (registry().ops.contains(name))
    fail(Fault::Input, "the op '{}' is registered already", name);
  registry().ops[name] = std::move(op);
}

const UserOp *findUserOp(std::string_view name) {
  std::lock_guard lock(registry().mutex);
  auto found = registry().ops.find(name);
  return found == registry().ops.end() ? nullptr : &found->second;
}

Kernel makeUserKernel(std::string_view name, const Attributes &attributes) {
  const UserOp *op = findUserOp(name);
  if (!op)
    fail(Fault::Unsupported, "the model needs the op '{}'; register it first", name);
  UserOp::Node node = op->bind(attributes);
  if (!op->makesResource())
    return [op, node](const Call &call) { return runUserOp(*op, node, call); };
  return [op, node, handle = attributes.text(handleAttribute)](const Call &call) {
    if (UserResources &resources = *call.tables.resources; !resources.find(handle))
      resources.add(handle, {op->name, std::const_pointer_cast<void>(
                                           runUserOp(*op, node, call).front().owner)});
    Tensor name = Tensor::allocate(DType::String, {});
    name.elements<std::string>()[0] = handle;
    return std::vector{name};
  };
}

} // namespace headrace::host
