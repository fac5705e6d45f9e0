// How a device of a mesh runs instructions: the collectives, and what it leaves to other meshes.

#include "runtime/core/Error.h"
#include "runtime/executor/Executor.h"
#include "runtime/mesh/BlockPlace.h"
#include "runtime/mesh/Collectives.h"
#include "runtime/program/Blocks.h"
#include "runtime/program/DeviceActions.h"

#include <algorithm>
#include <numeric>

namespace headrace {
namespace {

using format::CollectiveKind;

/// Whether the instruction could fail on some devices and not on others.
bool mayFail(const format::VariantT &variant, const format::ActionUnion &action) {
  // A caller's buffer may be too small.
  if (const format::AllocateT *allocate = action.AsAllocate())
    return variant.buffers[allocate->buffer]->storage == format::Storage::Output;
  if (const format::LaunchT *launch = action.AsLaunch())
    return !launch->failures.empty();
  if (const format::JumpT *jump = action.AsJump())
    return jump->kind == format::JumpKind::Repeat;
  return action.AsEvaluate() || action.AsHost() || action.AsCheck() || isDeviceAction(action);
}

/// Whether the state may change from this instruction on.
bool changesState(const format::VariantT &variant, const format::ActionUnion &action) {
  if (const format::AllocateT *allocate = action.AsAllocate())
    return allocate->variable >= 0;
  if (const format::DeviceExecuteT *execute = action.AsDeviceExecute())
    return !execute->updates.empty();
  return action.AsWriteVariable() || action.AsDeviceWrite() ||
         (variant.writes_tables && action.AsHost());
}

Function reductionOf(const format::CollectiveT &action) {
  if (action.kind != CollectiveKind::AllReduce && action.kind != CollectiveKind::ReduceScatter)
    return Function::Add;
  std::optional<Function> function = functionNamed(action.function);
  if (!function)
    fail(Fault::Unsupported, "devices cannot combine values with '{}'", action.function);
  return *function;
}

/// Copies a local input, whose shape is given as that of the whole, into a padded block.
void takeOwnBlock(const BlockPlace &place, Tensor &input, const Tensor &block, Shape &start) {
  place.locate(input.shape, start, input.shape);
  if (input.shape != block.shape && block.dtype == DType::String)
    std::ranges::fill(block.elements<std::string>(), "");
  else if (input.shape != block.shape)
    std::fill_n(static_cast<char *>(block.data), block.byteSize(), 0);
  writePart(block, {}, input);
}

} // namespace

struct Executor::MeshContext {
  /// This device's part in an instruction that communicates.
  struct Exchange {
    explicit Exchange(Transport &transport) : collectives(transport) {}

    Collectives collectives;
    Group group;
    std::optional<Crossing> crossing; ///< For a transfer.
    std::optional<BlockPlace> place;  ///< For an `OwnBlock`.
    Function function = Function::Add;
    // These are reused, so that a run allocates no shapes.
    std::vector<Tensor> operands, results;
    Shape start;
  };

  struct Role {
    bool isOurs = true, mayFail = false, changesState = false;
    std::unique_ptr<Exchange> exchange;
  };

  MeshContext(const format::VariantT &variant, Transport &transport)
      : transport(transport), meshes(meshesOf(variant)), barriers(transport),
        everyone(everyoneFrom(0)) {}

  /// All devices, with `first` first.
  Group everyoneFrom(int64_t first) const {
    std::vector<int64_t> members(transport.deviceCount());
    std::iota(members.begin(), members.end(), 0);
    std::ranges::rotate(members, members.begin() + first);
    return Group::of(std::move(members), transport.device());
  }

  bool isIn(int32_t mesh) const { return mesh < 0 || meshes.at(mesh).contains(transport.device()); }

  /// Returns whether this device takes part.
  bool plan(const format::CollectiveT &action, int32_t mesh, Exchange &exchange) const {
    int64_t device = transport.device();
    auto wantsResult = [&](int64_t other) { return !action.fetches || transport.hasCaller(other); };
    exchange.operands.resize(action.operands.size());
    exchange.results.resize(action.results.size());
    exchange.function = reductionOf(action);
    if (action.kind == CollectiveKind::Transfer) {
      std::vector<int64_t> targets =
          action.target_mesh < 0 ? everyone.members : meshes.at(action.target_mesh).devices;
      std::erase_if(targets, std::not_fn(wantsResult));
      return exchange.crossing
          .emplace(layoutOf(action.source_layout.get(), action.source_mesh),
                   layoutOf(action.target_layout.get()), targets, meshes, device)
          .takesPart();
    }
    if (!isIn(mesh))
      return false;
    if (action.kind == CollectiveKind::OwnBlock) {
      // The layout is on the instruction's own mesh.
      exchange.place.emplace(Layout{mesh, layoutOf(action.target_layout.get()).axes}, meshes,
                             device);
      return true;
    }
    exchange.group = Group::of(meshes[mesh].groupOf(device, action.axes), device);
    return std::ranges::any_of(exchange.group.members, wantsResult);
  }

  Transport &transport;
  std::vector<Mesh> meshes;
  Collectives barriers;
  Group everyone;
  std::vector<Role> roles; ///< One for each instruction.
  /// Whether another device may have failed since the last barrier. If so, this device must meet
  /// the others before it changes the state.
  bool isInDoubt = false;
  int64_t overlapping = 0; ///< How many collectives have started, and not come to their `Await`.
};

void Executor::joinMesh(Transport &transport) {
  device = transport.device();
  meshContext = std::make_shared<MeshContext>(variant(), transport);
  const std::vector<Mesh> &meshes = meshContext->meshes;
  if (deviceCountOf(meshes) > transport.deviceCount())
    fail(Fault::Internal, "code for {} devices has been given {}", deviceCountOf(meshes),
         transport.deviceCount());
  for (const format::SizeStep &step : variant().sizes)
    if (step.op() == format::SizeOp::Coordinate)
      coordinates.push_back(
          meshes.at(step.a()).coordinateOf(device, static_cast<int32_t>(step.b())));

  for (const auto &instruction : variant().instructions) {
    const format::ActionUnion &action = instruction->action;
    MeshContext::Role &role = meshContext->roles.emplace_back();
    role.isOurs = action.AsJump() || meshContext->isIn(instruction->mesh);
    role.mayFail = mayFail(variant(), action);
    role.changesState = changesState(variant(), action);
    if (action.AsCollective() || action.AsShareSizes())
      role.exchange = std::make_unique<MeshContext::Exchange>(transport);
    if (const format::CollectiveT *collective = action.AsCollective())
      role.isOurs = meshContext->plan(*collective, std::max(instruction->mesh, 0), *role.exchange);
    else if (const format::ShareSizesT *sizes = action.AsShareSizes())
      role.exchange->group = meshContext->everyoneFrom(meshes.at(sizes->mesh).devices.front());
  }
}

void Executor::startOnMesh() {
  // Another device may have failed to place the outputs.
  meshContext->isInDoubt = true;
  meshContext->overlapping = 0;
}

void Executor::abandonOnMesh() {
  // The devices that this one waits for may need its core.
  turn->pause();
  meshContext->transport.abandon();
}

size_t Executor::executeOnMesh(size_t index, const Frame &frame) {
  const format::InstructionT &instruction = *variant().instructions[index];
  const format::ActionUnion &action = instruction.action;
  const MeshContext::Role &role = meshContext->roles[index];
  for (int32_t step : instruction.steps) {
    // A data-dependent size that only another mesh computes stays unknown here.
    const format::SizeStep &how = variant().sizes[step];
    bool isKnown = registers[how.a()] != lateSize && registers[how.b()] != lateSize;
    registers[step] = isKnown ? computeStep(how, registers) : lateSize;
  }

  // Wait until all devices get here before changing the state, so that a failed call leaves every
  // device with the same updates.
  bool meetsFirst = role.changesState && std::exchange(meshContext->isInDoubt, false);
  // The devices that this one waits for may need its core.
  if (meetsFirst || action.AsAwait() || (role.exchange && !role.exchange->place))
    turn->pause();
  if (meetsFirst) {
    meshContext->barriers.barrier(meshContext->everyone);
    meshContext->barriers.finish();
  }
  meshContext->isInDoubt |= role.mayFail;
  if (role.mayFail && action.AsJump())
    meshContext->transport.poll();

  if (const format::CollectiveT *collective = action.AsCollective()) {
    startCollective(index, *collective);
    if (collective->overlaps)
      ++meshContext->overlapping;
    else
      role.exchange->collectives.finish();
  } else if (const format::AwaitT *wait = action.AsAwait()) {
    meshContext->roles.at(wait->instruction).exchange->collectives.finish();
    --meshContext->overlapping;
  } else if (const format::ShareSizesT *sizes = action.AsShareSizes()) {
    shareSizes(index, *sizes);
  } else if (role.isOurs) {
    size_t next = act(index, frame);
    if (meshContext->overlapping > 0 && (action.AsLaunch() || role.mayFail))
      meshContext->transport.progress();
    return next;
  }
  for (int32_t buffer : instruction.releases)
    release(buffer);
  return index + 1;
}

void Executor::startCollective(size_t index, const format::CollectiveT &action) {
  const MeshContext::Role &role = meshContext->roles[index];
  auto &[collectives, group, crossing, place, function, operands, results, start] = *role.exchange;
  if (!role.isOurs)
    return collectives.skip();
  auto refresh = [&](const auto &views, std::vector<Tensor> &tensors) {
    for (size_t i = 0; i < views.size(); ++i) {
      tensors[i].dtype = dtypeOf(views[i]->buffer);
      tensors[i].data = blocks[views[i]->buffer].data;
      readShape(*views[i], tensors[i].shape);
    }
  };
  refresh(action.operands, operands);
  refresh(action.results, results);

  Redistribution how{.sourceDim = action.source_dim, .targetDim = action.target_dim};
  if (!action.range.empty()) {
    how.size = registers[action.range.at(0)];
    how.step = registers[action.range.at(1)];
    how.offset = registers[action.range.at(2)];
  }
  switch (action.kind) {
  case CollectiveKind::AllReduce:
    return collectives.allReduce(group, function, operands, results, action.fetches);
  case CollectiveKind::ReduceScatter:
    return collectives.reduceScatter(group, function, operands.at(0), results.at(0), how);
  case CollectiveKind::AllGather:
  case CollectiveKind::AllToAll:
  case CollectiveKind::Halo:
    return collectives.exchangeBlocks(group, operands.at(0), results.at(0), how, action.fetches);
  case CollectiveKind::Transfer:
    return collectives.transfer(*crossing, operands.at(0), results.at(0));
  case CollectiveKind::Lookup:
    return collectives.lookUp(group, how.step, operands.at(0), operands.at(1), results.at(0));
  case CollectiveKind::Route:
    return collectives.route(group, how.step, operands.at(0), operands.at(1), results.at(0),
                             results.at(1));
  case CollectiveKind::OwnBlock:
    takeOwnBlock(*place, operands.at(0), results.at(0), start);
    return collectives.skip();
  }
  fail(Fault::Unsupported, "a collective needs a newer Headrace");
}

void Executor::shareSizes(size_t index, const format::ShareSizesT &action) {
  MeshContext::Exchange &exchange = *meshContext->roles[index].exchange;
  stagedSizes.clear();
  for (int32_t size : action.registers)
    stagedSizes.push_back(registers[size]);
  exchange.collectives.share(exchange.group, stagedSizes);
  exchange.collectives.finish();
  for (size_t i = 0; i < stagedSizes.size(); ++i)
    registers[action.registers[i]] = stagedSizes[i];
}

} // namespace headrace
