#include "runtime/model/Model.h"

#include "runtime/core/Error.h"
#include "runtime/core/Spelling.h"
#include "runtime/executor/Flags.h"
#include "runtime/model/Code.h"
#include "runtime/model/MeshState.h"

#include <algorithm>

namespace headrace {

void Snapshot::copyTo(State &state) const {
  for (const auto &[name, value] : variables)
    state.variables[name] = value;
  state.tables = tables;
}

host::Tables Changes::appliedTo(host::Tables old) const {
  for (const host::Tables::Record &table : tables)
    old.import(table);
  return old;
}

Model::Model(std::shared_ptr<Code> code, std::shared_ptr<Weights> weights)
    : shared(std::move(code)), about(shared->info()), devices(world().localDevices()),
      frozen(std::move(weights)) {
  if (!about.meshes.empty())
    onMesh = std::make_unique<MeshState>(about.meshes, world());
}

Model::Model(std::shared_ptr<Code> code, const Snapshot &snapshot)
    : Model(std::move(code), snapshot.weights) {
  otherEntries = snapshot.otherEntries;
  if (onMesh)
    onMesh->start(snapshot);
  else
    snapshot.copyTo(live);
  isStarted = true;
}

Model::~Model() = default;

std::shared_ptr<Model> Model::clone() {
  Snapshot now = snapshot();
  now.variables.erase(std::string(entropyVariable));
  return std::make_shared<Model>(shared, now);
}

ThreadPool &Model::pool() const { return shared->pool(); }

const World &Model::world() const { return shared->world(); }

size_t Model::findSignature(std::string_view name) const {
  const std::vector<Signature> &all = about.signatures;
  if (name.empty())
    name = all.size() == 1 ? std::string_view(all[0].name) : "serving_default";
  auto found = std::ranges::find(all, name, &Signature::name);
  if (found == all.end())
    fail(Fault::Input, "the model has no signature '{}'; it has {}{}", name, listNames(all),
         didYouMean(name, all, &Signature::name));
  if (auto problem = about.problems.find(found->name); problem != about.problems.end())
    fail(Fault::Unsupported, "signature '{}' cannot run: {}", name, problem->second);
  return found - all.begin();
}

std::shared_ptr<HeldVariant> Model::variantFor(const Request &request, Purpose purpose,
                                               const std::shared_ptr<Weights> &values,
                                               const Stop &stop) {
  std::optional<Request> calibrated;
  if (GraphCompiler *compiler = shared->compiler())
    if (CalibrationText text = compiler->calibrationFor(*values, [&] { return snapshot(); }, stop))
      calibrated.emplace(request).calibration = std::move(text);
  return shared->variantFor({calibrated ? *calibrated : request, purpose, stop, values});
}

void Model::noteRuns(HeldVariant &held, const Request &request, Runs runs) {
  shared->noteRuns(held, {request, Purpose::Call, {}, weights()}, runs);
}

std::shared_ptr<const Executable> Model::executableOf(const HeldVariant &held, Weights &values,
                                                      int64_t device, const Stop &stop) {
  if (onMesh)
    onMesh->prepareFor(*held.variant, stop.within(shared->options().timeout));
  std::shared_ptr<const Executable> loaded = values.executableOf(held.variant, pool(), device);
  // Only now, so that no constant is freed which this variant would have to make again.
  releaseEvicted();
  return loaded;
}

void Model::releaseEvicted() {
  uint64_t evictions = shared->variants().evictions();
  if (evictionsSeen.exchange(evictions) == evictions)
    return;
  std::set<const format::VariantT *> kept;
  std::vector<std::shared_ptr<HeldVariant>> all = shared->variants().all();
  for (const std::shared_ptr<HeldVariant> &held : all)
    kept.insert(held->variant.get());
  weights()->keepOnly(kept);
}

std::shared_ptr<Weights> Model::weights() {
  std::lock_guard lock(weightsMutex);
  return frozen;
}

State &Model::state(int64_t device, const Stop &stop) {
  ensureStarted(stop);
  return onMesh ? onMesh->stateOf(device, stop.within(shared->options().timeout)) : live;
}

void Model::ensureStarted(const Stop &stop) {
  if (isStarted)
    return;
  std::unique_lock lock = changeMutex.forWriting(stop);
  if (isStarted)
    return;
  // Start in a separate state, so that a failure leaves nothing behind and the next try fails in
  // the same way.
  State fresh;
  start(fresh, stop);
  if (onMesh) {
    Snapshot first{std::move(fresh.variables), std::move(fresh.tables)};
    for (const checkpoint::SavedTensor &variable : shared->saved().variables)
      if (about.mutableVariables.contains(variable.name) &&
          !first.variables.contains(variable.name))
        first.spread[variable.name] = {variable};
    onMesh->start(first);
  } else {
    live.variables = std::move(fresh.variables);
    live.tables = std::move(fresh.tables);
  }
  isStarted = true;
}

void Model::start(State &state, const Stop &stop) {
  const SavedState &saved = shared->saved();
  std::shared_ptr<const format::VariantT> initializer =
      withContext([&] { return shared->initializer(); }, "the model's initializer");
  // On a mesh, only the initializer needs whole variables.
  auto isNeeded = [&](const checkpoint::SavedTensor &variable) {
    auto isIt = [&](const auto &use) { return use->name == variable.name; };
    return !onMesh || !variable.read ||
           (initializer && std::ranges::any_of(initializer->variables, isIt));
  };
  for (const checkpoint::SavedTensor &variable : saved.variables)
    if (about.mutableVariables.contains(variable.name) && isNeeded(variable))
      state.variables[variable.name] =
          variable.read ? variable.read().copy() : Tensor::zeros(variable.dtype, variable.shape);
  if (onMesh)
    state.variables[std::string(entropyVariable)] = onMesh->entropy().copy();
  state.tables.folder = saved.folder;
  state.tables.checkpointFolder = shared->options().checkpointDir;
  state.tables.filesFolder = shared->options().filesDir;
  for (const checkpoint::SavedTable &table : saved.tables) {
    auto read = [&] {
      return host::Tables::Record{table.spec, table.keys.read(), table.values.read()};
    };
    state.tables.import(withContext(read, "table '{}'", table.spec.label));
  }

  if (!initializer)
    return;
  auto initialize = [&] {
    WorkingMemory memory(shared->options().limits.callBytes);
    Executor executor(std::make_shared<Executable>(initializer, *weights()->scratchStore(), pool()),
                      pool(), state, memory);
    executor.bind({});
    executor.run({{}, nullptr, stop.within(shared->options().timeout)});
  };
  withContext(initialize, "the model's initializer");
}

Snapshot Model::snapshot() {
  ensureStarted();
  if (onMesh) {
    std::lock_guard changing(changeMutex);
    Snapshot now = onMesh->snapshot();
    now.weights = weights();
    now.otherEntries = otherEntries;
    return now;
  }
  std::shared_lock lock(live.mutex);
  live.onDevice.fetchAll(live.variables);
  return {live.variables, live.tables, weights(), otherEntries};
}

void Model::change(const Changes &wanted) {
  Changes changes = wanted;
  ensureStarted();
  // A GraphDef's variables start with no value, and each has a hidden flag that says whether it has
  // been assigned. Set the flags of those that get a value now.
  auto markAssigned = [&](const std::string &name) {
    if (about.format == "savedmodel" || !shared->variableNamed(name))
      return;
    Tensor &flag = changes.variables[flagNameOf(name)] = Tensor::allocate(DType::Bool, {});
    flag.elements<bool>().front() = true;
  };
  for (const auto &[name, value] : wanted.variables)
    markAssigned(name);
  for (const auto &[name, value] : wanted.spread)
    markAssigned(name);
  std::lock_guard changing(changeMutex);

  std::lock_guard lock(live.mutex);
  if (onMesh) {
    onMesh->change(changes, [&] { assignFrozen(changes); });
  } else {
    if (!changes.tables.empty())
      live.tables = changes.appliedTo(live.tables);
    for (const auto &[name, value] : changes.variables) {
      live.variables[name] = value;
      live.onDevice.forget(name);
    }
    assignFrozen(changes);
  }
  for (const auto &[key, value] : changes.otherEntries)
    otherEntries[key] = value;
}

void Model::assignFrozen(const Changes &changes) {
  if (changes.frozen.empty())
    return;
  std::lock_guard replacing(weightsMutex);
  // A clone, a snapshot or a call that is loading its code keeps the old values.
  std::shared_ptr<Weights> next = frozen.use_count() == 1 ? frozen : frozen->copy();
  next->assign(changes.frozen);
  frozen = std::move(next);
  ++assignments;
  if (!changes.variables.empty() || !changes.spread.empty() || !changes.tables.empty())
    lastJointChange = generation();
}

} // namespace headrace
