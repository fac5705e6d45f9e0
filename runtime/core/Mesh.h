#pragma once

#include "runtime/core/Tensor.h"

namespace headrace {

/// Devices in a grid whose axes have names.
///
/// Several axes in a row, written "a+b", are a *joint* axis, along which the first varies slowest.
/// Joint axes are numbered after the plain ones, and whatever takes an axis takes one of them too.
struct Mesh {
  struct Axis {
    std::string name;
    int64_t size = 1;
    bool operator==(const Axis &) const = default;
  };

  /// Reads "batch=2,model=2", or one of DTensor's forms: "name|x=2|*CPU", "name|x=2|4,5|...".
  static Mesh parse(std::string_view text);
  /// "name|x=2|4,5"
  std::string toString() const;
  bool operator==(const Mesh &) const = default;

  /// Fails, and lists the axes, if there is none of that name.
  int32_t axisNamed(std::string_view axis) const;
  std::string nameOf(int32_t axis) const;
  int64_t sizeAlong(int32_t axis) const;
  /// The plain axes that make up `axis`, from the slowest.
  std::vector<int32_t> partsOf(int32_t axis) const;
  /// The inverse of `partsOf`. Its number is below `mostAxes`.
  int32_t join(std::span<const int32_t> parts) const;
  static constexpr int32_t mostAxes = 100'000'000;

  bool contains(int64_t device) const;
  /// 0 for a device that is not in the mesh.
  int64_t coordinateOf(int64_t device, int32_t axis) const;
  /// The devices that differ from `device` only along `along`, in row-major order of those.
  std::vector<int64_t> groupOf(int64_t device, std::span<const int32_t> along) const;

  std::string name;
  std::vector<Axis> axes;
  std::vector<int64_t> devices; ///< Row-major.
};

/// One more than the highest device of any mesh, and at least 1.
int64_t deviceCountOf(std::span<const Mesh> meshes);

/// How a tensor lies on one of a model's meshes.
struct Layout {
  static constexpr int32_t unsharded = -1;
  /// Lets the compiler choose. It occurs only in layouts that a user asks for.
  static constexpr int32_t any = -2;

  /// Reads "unsharded,model" or "x+y,unsharded", which has an entry for each dimension.
  static Layout parse(std::string_view text, std::span<const Mesh> meshes, int32_t mesh = 0);
  std::string toString(std::span<const Mesh> meshes) const;
  bool operator==(const Layout &) const = default;

  bool isSharded() const;
  /// The shape of each device's block, with its padding.
  Shape blockShape(const Shape &whole, const Mesh &on) const;

  int32_t mesh = 0;
  std::vector<int32_t> axes; ///< For each dimension, a mesh axis, `unsharded` or `any`.
};

} // namespace headrace
