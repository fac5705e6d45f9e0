#include "runtime/executor/MeshExecutor.h"

#include "runtime/core/Fork.h"
#include "runtime/core/Hash.h"
#include "runtime/mesh/Ranks.h"
#include "runtime/program/Blocks.h"

#include <algorithm>

namespace headrace {
namespace {

void addToHash(uint64_t &hash, const void *data, size_t bytes) {
  std::array<uint64_t, 2> both = {hash, checksum({static_cast<const char *>(data), bytes})};
  hash = checksum({reinterpret_cast<const char *>(both.data()), sizeof(both)});
}

uint64_t hashOf(const format::VariantT &variant) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(format::Variant::Pack(builder, &variant));
  return checksum({reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()});
}

Ranks::Identity identityOf(uint64_t program, std::span<const Input> inputs) {
  Ranks::Identity identity{program};
  for (const auto &[known, tensor] : inputs) {
    if (known != Input::Known::Value)
      continue;
    addToHash(identity.shapes, tensor.shape.data(), tensor.shape.size() * sizeof(int64_t));
    if (tensor.dtype != DType::String)
      addToHash(identity.values, tensor.data, tensor.byteSize());
    else
      for (const std::string &text : tensor.elements<std::string>())
        addToHash(identity.values, text.data(), text.size());
  }
  return identity;
}

DType outputType(const format::VariantT &variant, size_t index) {
  return static_cast<DType>(variant.buffers[variant.outputs[index]->buffer]->dtype);
}

} // namespace

Devices::Devices(const World &world, bool hasMesh, uint64_t memoryLimit) : world(world) {
  if (hasMesh && !world.hasRanks())
    team = std::make_unique<Team>(std::ssize(world.localDevices()));
  for (size_t count = world.localDevices().size(); count > 0; --count)
    memories.emplace_back(memoryLimit);
}

Transport *Devices::transportOf(int64_t device) {
  return team ? &team->transportOf(device) : world.hasRanks() ? &world.ranks() : nullptr;
}

void Devices::announceCompile(size_t signature, std::span<const Input> inputs) const {
  world.ranks().announceCompile(identityOf(signature, inputs), world.rankTimeout());
}

MeshExecutor::MeshExecutor(Devices &devices, std::span<const Part> parts,
                           std::string_view modelFingerprint)
    : devices(devices) {
  members.reserve(parts.size());
  for (const Part &part : parts) {
    Transport *transport = devices.transportOf(std::ssize(members));
    members.emplace_back(part.executable, part.pool, part.state, devices.memories[members.size()],
                         transport);
  }
  const format::VariantT &variant = first().variant();
  if (devices.team && variant.local_io)
    threadBlocks.emplace(variant, std::ssize(members));
  if (!devices.world.hasRanks())
    return;
  programHash = hashOf(variant);
  addToHash(programHash, modelFingerprint.data(), modelFingerprint.size());
  std::vector<Mesh> meshes = meshesOf(variant);
  for (const auto &layout : variant.output_layouts)
    isElsewhere.push_back(!meshes.at(std::max(layout->mesh, 0)).contains(devices.world.rank()));
}

void MeshExecutor::readOutputShape(size_t index, Shape &shape) const {
  if (threadBlocks) {
    shape = threadBlocks->shapeOf(index);
    return;
  }
  const format::VariantT &variant = first().variant();
  first().readShape(*variant.outputs[index], shape);
  if (isElsewhere.empty() || !isElsewhere[index])
    return;
  for (size_t dim = 0; int32_t axis : variant.output_layouts[index]->axes)
    shape[dim++] *= axis < 0;
}

void MeshExecutor::bind(std::span<const Input> inputs) {
  for (Executor &member : members)
    member.bind(inputs);
}

void MeshExecutor::run(const Executor::Frame &frame) {
  if (devices.team)
    runOnThreads(frame);
  else if (devices.world.hasRanks())
    runAsRank(frame);
  else
    members.front().run(frame);
}

void MeshExecutor::runAsRank(const Executor::Frame &frame) {
  devices.world.ranks().run(
      identityOf(programHash, frame.inputs), [&] { members.front().run(frame); },
      devices.world.rankTimeout());
}

void MeshExecutor::runOnThreads(const Executor::Frame &frame) {
  ForkDelay delay;
  // Lock all devices here, in order. If each device's thread took its own lock, two calls could
  // each get some of the locks and deadlock.
  size_t locked = 0;
  auto unlock = [&](Executor *all) {
    for (Executor &member : std::span(all, locked))
      member.unlock();
  };
  std::unique_ptr<Executor, decltype(unlock)> locks(members.data(), unlock);
  for (; locked < members.size(); ++locked)
    members[locked].lock(frame.stop);
  if (frame.whenLocked)
    frame.whenLocked();

  unreadStrings.resize(members.size());
  devices.team->run([&](int64_t device) {
    Executor &member = members[device];
    if (device == 0 && !threadBlocks)
      return member.runLocked(frame);
    // No caller takes these outputs as they are.
    unreadStrings[device].clear();
    auto placeOutput = [this, device](size_t index, int64_t elements) {
      return placeUnread(device, index, elements);
    };
    member.runLocked({threadBlocks ? threadBlocks->cutInputs(device, frame.inputs) : frame.inputs,
                      placeOutput, frame.stop, device == 0 ? frame.timings : std::span<Timing>(),
                      frame.traces.subspan(frame.traces.empty() ? 0 : device)});
  });
  if (threadBlocks)
    threadBlocks->joinOutputs(members, frame);
  for (std::vector<Tensor> &tensors : unreadStrings)
    tensors.clear();
}

void *MeshExecutor::placeUnread(int64_t device, size_t index, int64_t elements) {
  const format::VariantT &variant = first().variant();
  DType dtype = outputType(variant, index);
  // The caller's own outputs take the first places of device 0.
  size_t place = index + (device == 0 ? variant.outputs.size() : 0);
  void *data = dtype == DType::String
                   ? unreadStrings[device].emplace_back(Tensor::allocate(dtype, {elements})).data
                   : devices.memories[device].reserveOutput(place, elements * sizeOf(dtype)).get();
  if (threadBlocks)
    threadBlocks->blockOf(device, index) = data;
  return data;
}

} // namespace headrace
