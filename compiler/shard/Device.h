#pragma once

#include "compiler/ir/builder/Array.h"
#include "compiler/shard/Splits.h"

namespace headrace {

/// Marks the pad and the slice that cut a device's block out of a whole dimension. Holds the mesh
/// axis and the dimension, so that optimize-collectives can form a reduce-scatter.
constexpr StringLiteral splitsAttr = "hr.splits";
/// Marks an all-reduce in which only one device contributes to each element. It cannot round, so it
/// needs no wider type.
constexpr StringLiteral exactAttr = "hr.exact";
/// Marks an all-reduce that `partition` has made. Unlike a graph's own sum over its replicas, its
/// result meets only floats that are alike on all members.
constexpr StringLiteral partialAttr = "hr.partial";

/// Builds the ops that one device of a mesh runs on its blocks (its shards of the tensors).
///
/// If some devices are outside the mesh, the destructor tags the primitives that were built during
/// this object's lifetime, so that they run only on this mesh.
class Device {
public:
  Device(GraphBuilder &builder, Splits &splits, int32_t mesh);
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  int64_t countAlong(int32_t axis) const { return splits.meshes[mesh].sizeAlong(axis); }
  Size coordinate(int32_t axis) const { return builder.coordinate(mesh, axis); }
  Size blockOf(const Part &part) const { return splits.blockOf(mesh, part); }
  /// A scalar that is true on one device of each group along `axes`.
  Array isFirstAlong(ArrayRef<int32_t> axes) const;
  /// How much of this device's block is not padding.
  Size ownSizeOf(const Part &part) const;
  /// For each element of this device's block of `parts`, its position in the whole dimension.
  Array positionsIn(ArrayRef<Part> parts, DType dtype) const;

  /// `x` with `fill` wherever `first` plus the position along `dim` is not in [0, size).
  static Array mask(const Array &x, size_t dim, const Size &first, const Size &size,
                    const Array &fill);
  /// Sets the padding of `block` along `dim` to `fill`. Blocks have padding, with arbitrary
  /// contents, when the number of devices does not divide a size.
  Array maskPadding(const Array &block, size_t dim, int32_t split, const Size &size,
                    const Array &fill) const;

  /// This device's block of `x` along a dimension that is whole.
  Array split(const Array &x, size_t dim, int32_t axis);
  Array allReduce(const Array &partial, Function function, AxisSet axes, StringRef cause);
  /// The whole of a dimension of `size` elements, of which `block` is a part.
  Array allGather(const Array &block, size_t dim, int32_t axis, const Size &size, StringRef cause);

  /// The range of a dimension that each device receives in an exchange. The device at coordinate m
  /// gets `length` elements, starting at m * `step` + `offset`.
  struct Run {
    Size step, offset, length;
  };
  Array exchange(format::CollectiveKind kind, const Array &block, int32_t axis, size_t sourceDim,
                 const Size &size, size_t targetDim, const Run &run, StringRef cause);

  /// Has a result for each of `shapes`, with the element types of the first `inputs`.
  hr::CollectiveOp create(format::CollectiveKind kind, ArrayRef<Array> inputs,
                          ArrayRef<Sizes> shapes, ArrayRef<int32_t> axes, StringRef cause);

  GraphBuilder &builder;
  Splits &splits;
  const int32_t mesh;

private:
  Operation *end, *previous;
};

/// The identity element of the reduction `function`, in the type of `like`.
Array identityOf(Function function, const Array &like);

} // namespace headrace
