#pragma once

#include "compiler/backend/cpu/Target.h"
#include "runtime/core/Mesh.h"
#include "runtime/model/Options.h"

#include <map>
#include <set>

namespace headrace {

/// What is added to each layer that would run in low precision, so as to measure it.
enum class LayerProbes : uint8_t {
  None,
  Observers, ///< It stays in float, and a host op sees its operands.
  Switches,  ///< It is computed both ways, and a host op chooses.
};

/// What the compiler goes by when it chooses layouts.
struct LayoutPlanning {
  /// For each input, sizes near those that calls will have. It may be empty, or have unknown sizes.
  std::vector<Shape> typicalShapes;
  /// The bytes that a device should hold at most; 0 for no limit.
  uint64_t memory = 0;
};

/// Everything that decides the code for a signature, besides the model itself.
///
/// The compile cache makes its key by walking over all the fields (see engine/CacheKey.h), so a
/// new field is in the key with no further work. Whatever leaves the code's behaviour alone, such
/// as the number of threads, belongs in `Job` instead.
struct CompileOptions {
  /// For each input, whether calls feed it. One that is not fed has its default.
  std::vector<bool> fed;
  /// For each input, the shape to compile for. The code takes any size for an `unknownSize`.
  std::vector<Shape> shapes;
  /// The variables that each call reads anew. The others are frozen into the code.
  std::set<std::string> mutableVariables;
  Target target = Target::named("native");
  CodegenOptions codegen;
  CalibrationText calibration;
  LayerProbes probes = LayerProbes::None;

  /// With meshes, the code is for one device. A layout that is not given is inferred.
  std::vector<Mesh> meshes;
  std::map<std::string, Layout> inputLayouts, variableLayouts;
  /// With this, layouts are first chosen for the inputs and variables that were given none.
  std::optional<LayoutPlanning> planning;

  /// Guard that sizes which might broadcast are equal, and that a size which decides a rank is not
  /// 1, where that makes for better code.
  bool speculate = true;
  /// Leave every primitive, as the front end gives it, to the reference evaluator.
  bool reference = false;
  /// Stop after so many nodes, and return every tensor that later ones would need.
  std::optional<size_t> stopAfter;
};

} // namespace headrace
