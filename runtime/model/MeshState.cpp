#include "runtime/model/MeshState.h"

#include "runtime/core/Error.h"
#include "runtime/mesh/BlockPlace.h"
#include "runtime/program/Blocks.h"

#include <algorithm>

namespace headrace {
namespace {

/// Zeros for a variable that has no saved value. `shape` is that of one device's block, from which
/// the whole shape is worked out.
checkpoint::SavedTensor zerosFor(DType dtype, Shape shape, const Layout &layout,
                                 std::span<const Mesh> meshes) {
  std::ranges::replace(shape, unknownSize, 0);
  for (size_t dim = 0; dim < layout.axes.size(); ++dim)
    if (layout.axes[dim] >= 0)
      shape[dim] *= meshes[layout.mesh].sizeAlong(layout.axes[dim]);
  return {.dtype = dtype, .shape = shape, .readBox = [dtype](const checkpoint::Slice &box) {
            return Tensor::zeros(dtype, checkpoint::shapeOf(box));
          }};
}

} // namespace

bool holds(int64_t device, const Layout &layout, std::span<const Mesh> meshes) {
  return layout.mesh < 0 || meshes[layout.mesh].contains(device);
}

bool isFirstHolder(int64_t device, const Layout &layout, std::span<const Mesh> meshes) {
  return BlockPlace(layout, meshes, device).isFirstHolder();
}

MeshState::MeshState(std::span<const Mesh> meshes, const World &world)
    : meshes(meshes), world(world), randomBits(State().variables.at(std::string(entropyVariable))) {
  randomBits.copyFrom(
      world.gather({static_cast<char *>(randomBits.data), randomBits.byteSize()}).front().data());
}

template <typename Lock>
std::vector<Lock> MeshState::lockStates(Lock (FairMutex::*lock)(const Stop &), const Stop &stop) {
  std::vector<Lock> locks;
  locks.reserve(states.size());
  for (auto &[device, state] : states)
    locks.push_back((state.mutex.*lock)(stop));
  return locks;
}

void MeshState::start(const Snapshot &snapshot) {
  std::lock_guard lock(mutex);
  tables = snapshot.tables;
  tablesDevice = std::max(tablesDevice, snapshot.tablesDevice);
  for (const auto &[name, value] : snapshot.variables) {
    if (name == entropyVariable)
      randomBits = value;
    else
      variables[name] = {checkpoint::held(value)};
  }
  for (const auto &[name, variable] : snapshot.spread) {
    variables[name] = {variable.whole};
    if (!variable.layout)
      continue;
    makeStates();
    install(name, *variable.layout, variable.blocks);
  }
  isStarted = true;
}

void MeshState::prepareFor(const format::VariantT &variant, const Stop &stop) {
  std::unique_lock lock = mutex.forWriting(stop);
  for (const auto &use : variant.variables) {
    if (use->name == entropyVariable)
      continue;
    Layout layout = use->layout ? Layout{use->layout->mesh, use->layout->axes} : Layout{-1};
    auto found = variables.find(use->name);
    if (found == variables.end() || !found->second.layout)
      pending.try_emplace(use->name, layout, static_cast<DType>(use->dtype), use->shape);
    else if (const Layout &old = *found->second.layout;
             old != layout && (old.isSharded() || layout.isSharded()))
      fail(Fault::Internal, "the variable '{}' has the layout '{}', but new code needs '{}'",
           use->name, old.toString(meshes), layout.toString(meshes));
  }
  if (variant.writes_tables)
    for (const auto &instruction : variant.instructions)
      if (const format::HostT *op = instruction->action.AsHost();
          op && op->op.starts_with("LookupTable") && instruction->mesh >= 0)
        tablesDevice = meshes[instruction->mesh].devices.front();
  if (isStarted)
    layOutPending(stop);
}

State &MeshState::stateOf(int64_t device, const Stop &stop) {
  std::unique_lock lock = mutex.forWriting(stop);
  makeStates();
  layOutPending(stop);
  return states.at(device);
}

void MeshState::makeStates() {
  if (!states.empty())
    return;
  for (int64_t device : world.localDevices()) {
    states[device].variables[std::string(entropyVariable)] = randomBits.copy();
    states[device].tables = tables;
  }
  tables = {};
}

void MeshState::layOutPending(const Stop &stop) {
  for (; !pending.empty(); pending.erase(pending.begin())) {
    const auto &[name, use] = *pending.begin();
    if (!variables.contains(name))
      variables[name] = {zerosFor(use.dtype, use.block, use.layout, meshes)};
    const SpreadVariable &variable = variables[name];
    if (variable.layout)
      continue;
    Blocks blocks =
        withContext([&] { return cut(variable.whole, use.layout); }, "variable '{}'", name);
    makeStates();
    auto locks = lockStates(&FairMutex::forWriting, stop);
    install(name, use.layout, blocks);
  }
}

MeshState::Blocks MeshState::cut(const checkpoint::SavedTensor &whole, const Layout &layout) const {
  // Devices share equal blocks until a call writes to them.
  std::map<Shape, Tensor> byStart;
  Blocks blocks;
  for (int64_t device : world.localDevices()) {
    if (!holds(device, layout, meshes))
      continue;
    checkpoint::Slice box = boxOf(layout, whole.shape, meshes, device);
    Shape start;
    for (const checkpoint::Extent &extent : box)
      start.push_back(extent.start);
    auto [block, isNew] = byStart.try_emplace(start);
    if (isNew)
      block->second = readBlock(whole, box);
    blocks[device] = block->second;
  }
  return blocks;
}

void MeshState::install(const std::string &name, const Layout &layout, const Blocks &blocks) {
  SpreadVariable &variable = variables.at(name);
  variable = {{.dtype = variable.whole.dtype, .shape = variable.whole.shape}, layout};
  for (auto &[device, state] : states) {
    state.onDevice.forget(name);
    auto block = blocks.find(device);
    // A device that has no block gets an empty tensor. If the variable were missing, an executor
    // would allocate a whole block for it.
    state.variables[name] =
        block == blocks.end() ? Tensor::zeros(variable.whole.dtype, {0}) : block->second;
  }
}

Snapshot MeshState::snapshot() {
  std::lock_guard lock(mutex);
  Snapshot now{.variables = {{std::string(entropyVariable), randomBits}},
               .tables = tables,
               .spread = variables,
               .tablesDevice = tablesDevice};
  auto locks = lockStates(&FairMutex::forReading);
  for (auto &[device, state] : states) {
    state.onDevice.fetchAll(state.variables);
    if (device == states.begin()->first || device == tablesDevice) {
      now.tables = state.tables;
      now.variables.begin()->second = state.variables.find(entropyVariable)->second;
    }
    for (auto &[name, variable] : now.spread)
      if (variable.layout && holds(device, *variable.layout, meshes))
        variable.blocks[device] = state.variables.at(name);
  }
  return now;
}

void MeshState::change(const Changes &changes, const std::function<void()> &alongside) {
  std::lock_guard lock(mutex);
  LazyTensors values = changes.spread;
  for (const auto &[name, value] : changes.variables)
    values[name] = checkpoint::held(value);
  std::map<std::string, Blocks> blocks;
  host::Tables next;
  auto locks = lockStates(&FairMutex::forWriting);
  world.together([&] {
    for (const auto &[name, value] : values)
      if (auto old = variables.find(name); old != variables.end() && old->second.layout)
        blocks[name] =
            withContext([&] { return cut(value, *old->second.layout); }, "variable '{}'", name);
    if (!changes.tables.empty())
      next = changes.appliedTo(states.empty()                  ? tables
                               : states.contains(tablesDevice) ? states.at(tablesDevice).tables
                                                               : states.begin()->second.tables);
  });
  alongside();

  for (const auto &[name, value] : values) {
    SpreadVariable &variable = variables[name];
    variable.whole = value;
    if (std::optional<Layout> layout = variable.layout)
      install(name, *layout, blocks.at(name));
  }
  if (changes.tables.empty())
    return;
  if (states.empty())
    tables = next;
  for (auto &[device, state] : states)
    state.tables = next;
}

} // namespace headrace
