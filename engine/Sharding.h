/// What the options `mesh` and `layout` mean for one model.
#pragma once

#include "compiler/driver/Compiler.h"
#include "runtime/model/Code.h"

namespace headrace {

/// The meshes to run on: those that the graph has `named`, with the option `mesh` applied to them.
std::vector<Mesh> chooseMeshes(std::vector<Mesh> named, const Options &options);

/// Whether the compiler is to choose the layouts that `options` do not give, for a graph that has
/// `named` those meshes.
bool plansLayouts(const std::vector<Mesh> &named, const Options &options);

/// Layouts by the names of inputs and variables.
struct Layouts {
  /// Reads the option `layout`. Fails if a layout does not fit a tensor that its pattern matches.
  static Layouts given(const Code &code);

  /// That of an input with `rank` dimensions, if it has one. With `local-io` each has, and no
  /// `any`, since a rank must know which block to pass before anything is compiled.
  std::optional<Layout> ofInput(const std::string &name, size_t rank) const;

  /// Gives `job`, whose shapes are final, the meshes and these layouts.
  void applyTo(Job &job) const;

  /// Records the layouts that `variant` gives the mutable variables, and those that the planner
  /// gave to any. Later variants share those variables, so they must be compiled for the same
  /// layouts.
  void pin(const format::VariantT &variant);
  /// Whether `variant` has the pinned layout for each of its mutable variables that has one.
  bool agreeWith(const format::VariantT &variant) const;

  std::vector<Mesh> meshes;
  std::map<std::string, Layout> inputs, variables;
  std::set<std::string> pinned;
  bool isLocal = false;
  std::optional<LayoutPlanning> planning;
};

/// Whether `name` is `pattern`, or matches it as in the shell.
bool matchesName(const std::string &pattern, const std::string &name);

} // namespace headrace
