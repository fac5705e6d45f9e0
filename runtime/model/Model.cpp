#include "runtime/model/Model.h"

#include "runtime/core/Error.h"
#include "runtime/model/Code.h"

#include <algorithm>

namespace headrace {

void Snapshot::copyTo(State &state) const {
  for (const auto &[name, value] : variables)
    state.variables[name] = value;
  state.tables = tables;
}

Model::Model(std::shared_ptr<Code> code, std::shared_ptr<Weights> weights)
    : shared(std::move(code)), about(shared->info()), frozen(std::move(weights)) {}

std::shared_ptr<Model> Model::clone() {
  Snapshot now = snapshot();
  now.variables.erase(std::string(entropyVariable));
  auto other = std::make_shared<Model>(shared, now.weights);
  now.copyTo(other->live);
  other->isStarted = true;
  return other;
}

ThreadPool &Model::pool() const { return shared->pool(); }

size_t Model::findSignature(std::string_view name) const {
  const std::vector<Signature> &all = about.signatures;
  if (name.empty())
    name = all.size() == 1 ? std::string_view(all[0].name) : "serving_default";
  auto found = std::ranges::find(all, name, &Signature::name);
  if (found == all.end())
    fail(Fault::Input, "the model has no signature '{}'; it has {}", name, listNames(all));
  if (auto problem = about.problems.find(found->name); problem != about.problems.end())
    fail(Fault::Unsupported, "signature '{}' cannot run: {}", name, problem->second);
  return found - all.begin();
}

std::shared_ptr<const format::VariantT> Model::variantFor(const Request &request) const {
  return shared->variantFor(request);
}

std::shared_ptr<const Executable> Model::executableFor(const Request &request) {
  return weights()->executableOf(variantFor(request), pool());
}

std::shared_ptr<const Executable> Model::executableFor(const Request &request, int64_t) {
  return executableFor(request);
}

State &Model::state(int64_t, const std::atomic<bool> *cancelled) { return state(cancelled); }

std::shared_ptr<Weights> Model::weights() {
  std::lock_guard lock(weightsMutex);
  return frozen;
}

State &Model::state(const std::atomic<bool> *cancelled) {
  if (isStarted)
    return live;
  std::lock_guard lock(changeMutex);
  if (!isStarted) {
    // A start that fails leaves nothing behind, so that the next one fails in the same way.
    State fresh;
    start(fresh, cancelled);
    live.variables = std::move(fresh.variables);
    live.tables = std::move(fresh.tables);
    isStarted = true;
  }
  return live;
}

void Model::start(State &state, const std::atomic<bool> *cancelled) {
  const SavedState &saved = shared->saved();
  for (const checkpoint::SavedTensor &variable : saved.variables)
    if (about.mutableVariables.contains(variable.name))
      state.variables[variable.name] =
          variable.read ? variable.read().copy() : Tensor::zeros(variable.dtype, variable.shape);
  state.tables.folder = saved.file.parent_path();
  state.tables.checkpointFolder = shared->options().checkpointDir;
  for (const checkpoint::SavedTable &table : saved.tables)
    withContext([&] { state.tables.import(table.name, {table.keys.read(), table.values.read()}); },
                "table '{}'", table.name);

  auto initialize = [&] {
    std::shared_ptr<const format::VariantT> variant = shared->initializer();
    if (!variant)
      return;
    Executor executor(std::make_shared<Executable>(variant, *weights()->scratchStore(), pool()),
                      pool(), state);
    executor.bind({});
    executor.run({{}, nullptr, cancelled});
  };
  withContext(initialize, "the model's initializer");
}

Snapshot Model::snapshot() {
  State &source = state();
  std::shared_lock lock(source.mutex);
  return {source.variables, source.tables, weights()};
}

void Model::change(const Changes &changes) {
  State &target = state();
  std::lock_guard changing(changeMutex);
  std::shared_ptr<Weights> next =
      changes.frozen.empty() ? nullptr : weights()->with(changes.frozen);

  std::lock_guard lock(target.mutex);
  host::Tables tables = target.tables;
  for (const auto &[name, contents] : changes.tables)
    withContext([&] { tables.import(name, contents); }, "table '{}'", name);
  target.tables = std::move(tables);
  for (const auto &[name, value] : changes.variables)
    target.variables[name] = value;
  if (next) {
    std::lock_guard replacing(weightsMutex);
    frozen = std::move(next);
    ++assignments;
  }
}

} // namespace headrace
