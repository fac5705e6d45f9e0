#include "Sharding.h"

#include "runtime/core/Error.h"
#include "runtime/program/Blocks.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace headrace {
namespace {

/// One use of the option `layout`.
struct Rule {
  std::string pattern;
  Layout layout;
  bool isMatched = false;
};

/// Reads a layout, and puts it on the first mesh that has all of its axes.
Layout parseLayout(std::string_view text, std::span<const Mesh> meshes) {
  std::exception_ptr complaint;
  for (int32_t mesh = 0; mesh < std::ssize(meshes); ++mesh) {
    try {
      return Layout::parse(text, meshes, mesh);
    } catch (const Error &) {
      complaint = complaint ? complaint : std::current_exception();
    }
  }
  if (complaint)
    std::rethrow_exception(complaint);
  fail(Fault::Input, "there is no mesh; give one, such as --mesh batch=2,model=2");
}

void checkFit(const Layout &layout, std::span<const Mesh> meshes, const char *role,
              const std::string &name, const PartialShape &shape) {
  if (shape && shape->size() != layout.axes.size())
    fail(Fault::Input,
         "the layout '{}' is for rank {}, but the {} '{}' has rank {} (shape {}); give an axis or "
         "'unsharded' for each dimension",
         layout.toString(meshes), layout.axes.size(), role, name, shape->size(), describe(*shape));
}

std::string axesOf(const Mesh &mesh) {
  std::vector<std::string> items;
  items.reserve(mesh.axes.size());
  for (const Mesh::Axis &axis : mesh.axes)
    items.push_back(fmt::format("{}={}", axis.name, axis.size));
  return fmt::format("{}", fmt::join(items, ","));
}

} // namespace

bool matchesName(const std::string &pattern, const std::string &name) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::vector<Mesh> chooseMeshes(std::vector<Mesh> named, const Options &options) {
  if (options.mesh.empty())
    return named;
  Mesh given = Mesh::parse(options.mesh);
  if (named.empty())
    return {given};
  if (named.size() > 1)
    fail(Fault::Input, "the model names {} meshes of its own, which the mesh '{}' cannot replace",
         named.size(), options.mesh);
  Mesh &own = named.front();
  if (!std::ranges::is_permutation(own.axes, given.axes, {}, &Mesh::Axis::name, &Mesh::Axis::name))
    fail(Fault::Input,
         "the model names the mesh '{}'; the mesh '{}' can change its sizes only if it has the "
         "same axes",
         axesOf(own), options.mesh);
  for (Mesh::Axis &axis : own.axes)
    axis.size = given.axes[given.axisNamed(axis.name)].size;
  own.devices = given.devices;
  return named;
}

bool plansLayouts(const std::vector<Mesh> &named, const Options &options) {
  return options.autoLayout || (named.empty() && !options.mesh.empty() && options.layouts.empty());
}

Layouts Layouts::given(const Code &code) {
  const ModelInfo &info = code.info();
  const Options &options = code.options();
  if (info.meshes.empty() && (options.autoLayout || options.localIo))
    fail(Fault::Input, "{} needs a mesh; give one, such as --mesh batch=2,model=2",
         options.autoLayout ? "the layout 'auto'" : "the option 'local-io'");
  if (info.meshes.size() > 1 && options.autoLayout)
    fail(Fault::Input, "the layout 'auto' needs a single mesh, and the model names {}",
         info.meshes.size());
  std::vector<Rule> rules;
  for (const std::string &text : options.layouts) {
    size_t equals = text.rfind('=');
    rules.push_back({text.substr(0, equals),
                     withContext([&] { return parseLayout(text.substr(equals + 1), info.meshes); },
                                 "the layout '{}'", text)});
  }
  auto ruleFor = [&](const TensorSpec &spec, const char *role) {
    const Layout *last = nullptr;
    for (Rule &rule : rules) {
      if (matchesName(rule.pattern, spec.name)) {
        rule.isMatched = true;
        last = &rule.layout;
      }
    }
    if (last)
      checkFit(*last, info.meshes, role, spec.name, spec.shape);
    return last;
  };

  Layouts layouts{.meshes = info.meshes, .isLocal = options.localIo};
  if (options.autoLayout)
    layouts.planning = {.memory = code.givenMemoryLimit()};
  for (const Signature &signature : info.signatures)
    for (const TensorSpec &input : signature.inputs)
      if (const Layout *layout = ruleFor(input, "input"))
        layouts.inputs[input.name] = *layout;
  for (size_t index = 0; index < info.variables.size(); ++index) {
    const TensorSpec &variable = info.variables[index];
    const Layout *layout = ruleFor(variable, "variable");
    if (!layout)
      continue;
    if (layout->isSharded() && variable.dtype == DType::String)
      fail(Fault::Input, "the variable '{}' holds strings, which cannot be sharded as '{}'",
           variable.name, layout->toString(info.meshes));
    if (layout->isSharded() && code.saved().variables[index].isResizable &&
        info.mutableVariables.contains(variable.name))
      fail(Fault::Input, "the variable '{}' may change its shape, so it cannot be sharded",
           variable.name);
    layouts.variables[variable.name] = *layout;
  }
  for (const Rule &rule : rules)
    if (!rule.isMatched)
      fail(Fault::Input,
           "no input or variable matches the layout's pattern '{}'; `headrace inspect` lists "
           "their names",
           rule.pattern);
  return layouts;
}

std::optional<Layout> Layouts::ofInput(const std::string &name, size_t rank) const {
  auto found = inputs.find(name);
  if (!isLocal)
    return found == inputs.end() ? std::nullopt : std::optional(found->second);
  Layout layout =
      found == inputs.end() ? Layout{0, std::vector(rank, Layout::unsharded)} : found->second;
  std::ranges::replace(layout.axes, Layout::any, Layout::unsharded);
  if (inputs.empty() && rank > 0) {
    std::vector<int32_t> axes(meshes.front().axes.size());
    std::iota(axes.begin(), axes.end(), 0);
    layout.axes.front() = meshes.front().join(axes);
  }
  return layout;
}

void Layouts::applyTo(Job &job) const {
  if (meshes.empty())
    return;
  CompileOptions &options = job.options;
  options.meshes = meshes;
  options.variableLayouts = variables;
  options.planning = planning;
  for (size_t index = 0; index < job.inputs.size(); ++index) {
    const std::string &name = job.signature.inputs[index].name;
    Shape typical = options.shapes[index];
    // Rounding lets calls of about the same size share an entry of the cache.
    for (size_t dim = 0; dim < typical.size(); ++dim)
      if (int64_t size = job.inputs[index].tensor.shape[dim]; typical[dim] == unknownSize)
        typical[dim] = size > 0 ? static_cast<int64_t>(std::bit_ceil<uint64_t>(size)) : unknownSize;
    if (planning)
      options.planning->typicalShapes.push_back(typical);
    if (job.inputs[index].known == Input::Known::Nothing)
      continue;
    if (std::optional<Layout> layout = ofInput(name, typical.size())) {
      checkFit(*layout, meshes, "input", name, options.shapes[index]);
      options.inputLayouts[name] = *layout;
    }
  }
}

void Layouts::pin(const format::VariantT &variant) {
  for (const auto &given : variant.given_layouts)
    variables.try_emplace(given->node, layoutOf(given->layout.get()));
  for (const auto &use : variant.variables) {
    if (use->layout && use->name != entropyVariable) {
      variables[use->name] = layoutOf(use->layout.get());
      pinned.insert(use->name);
    }
  }
}

bool Layouts::agreeWith(const format::VariantT &variant) const {
  return std::ranges::all_of(variant.variables, [&](const auto &use) {
    return !use->layout || !pinned.contains(use->name) ||
           variables.at(use->name) == layoutOf(use->layout.get());
  });
}

} // namespace headrace
