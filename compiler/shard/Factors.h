/// Sharding rules: how the dimensions of an op's operands and results relate. Layout propagation
/// and partitioning share these rules. The matmul ik,kj->ij has three factors: i and j are
/// `Passed`, and k is `Reduced`.
#pragma once

#include "compiler/shard/Splits.h"

namespace headrace {

/// A set of dimensions that are sharded together, like those that share a letter in an einsum.
struct Factor {
  enum class Kind : uint8_t {
    Passed,   ///< A block of the result needs only the same block of each operand.
    Reduced,  ///< Each block gives a partial result, and those are combined.
    Compound, ///< Dimensions that a reshape merges or splits, as one.
    // The other kinds take only plain splits.
    Windowed, ///< A block of the result needs a range of the first operand, with a halo.
    Swept,    ///< A block of a filter needs a range of the image, and gives a partial result.
    Indexed,  ///< The second operand holds indices into this dimension.
    Ranked,   ///< The largest elements are among the largest of each block.
    Scanned,  ///< A block of the result also needs the total of the blocks before it.
  };

  /// Element i needs `reach` elements from i * `stride` + `offset` on.
  struct Window {
    int64_t stride = 1;
    Size offset, reach = 1;
  };

  /// Whether each device is left with a part of a sum, or the like.
  bool isPartial() const { return kind == Kind::Reduced || kind == Kind::Swept; }

  Kind kind = Kind::Passed;
  /// Pairs of (tensor, dimension). Tensors are numbered with the operands first and the results
  /// last.
  SmallVector<std::pair<size_t, size_t>, 3> dims;
  /// A compound factor's stride is how many elements the operand has for each of the result's.
  Window window;
};

/// All the factors of one op. A dimension that is in no factor cannot be sharded for this op.
struct Rule {
  /// For a primitive or a host op.
  static Rule of(Operation *op, const Splits &splits);
  /// Also has the factors that cannot be sharded, such as those of data-dependent size. `shapes`
  /// are those of the op's tensors, in whatever terms let the caller prove the most sizes equal.
  static Rule complete(hr::PrimitiveOp op, ArrayRef<Sizes> shapes);
  /// For two tensors that hold the values of `tensor`.
  static Rule identity(Value tensor, const Splits &splits);

  SmallVector<Sizes, 3> shapes; ///< Of the whole tensors.
  SmallVector<Factor, 4> factors;
  /// Whether the op picks or changes rows of a table. One axis may then shard both the table and
  /// the indices, and the devices send each other only the rows that those name.
  bool canRouteRows = false;
};

/// Only tensors have layouts; sizes do not.
inline bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

/// False for empty dimensions and those whose sizes depend on data.
bool canShard(const Size &size, DType dtype, const Splits &splits);

} // namespace headrace
