// Ops that take some of a tensor's elements.

#include "compiler/builder/Indexing.h"
#include "compiler/ops/OpTable.h"

namespace headrace {
namespace {

using format::Relation;

/// A position that may count back from the end, as one that does not.
Size fromStart(GraphBuilder &builder, const Size &position, const Size &size) {
  // Graphs say "to the end" with the largest integer, which must not overflow later.
  constexpr int64_t far = int64_t{1} << 56;
  if (std::optional<int64_t> number = position.number())
    return *number < 0 ? size + std::max(*number, -far) : std::min(*number, far);
  if (provablyAtMost(position, -1))
    return size + position;
  builder.assume(Relation::AtMost, 0, position, "the position {1} counts from the start");
  return position;
}

/// What a StridedSlice takes from each axis, and the shape that it then gives that.
struct StridedSlice {
  explicit StridedSlice(const TfOp &op) : builder(op.builder()), x(op[0]) {
    Sizes begins = op.sizes(1), ends = op.sizes(2);
    Axes steps = op.numbers(3);
    int64_t count = std::ssize(steps);
    if (std::ssize(begins) != count || std::ssize(ends) != count || count > 32)
      fail(Fault::Input, "there are {} begins, {} ends and {} strides", begins.size(), ends.size(),
           count);
    auto has = [&](StringRef mask, int64_t item) { return (op.integer(mask) >> item & 1) != 0; };
    int64_t ellipses = 0, consumed = 0;
    for (int64_t item = 0; item < count; ++item) {
      ellipses += has("ellipsis_mask", item);
      consumed += !has("ellipsis_mask", item) && !has("new_axis_mask", item);
    }
    if (ellipses > 1 || consumed > x.rank())
      fail(Fault::Input, "cannot apply {} indices and {} ellipses to shape {}", consumed, ellipses,
           describe(x.shape()));

    for (int64_t item = 0; item < count; ++item) {
      auto bound = [&](StringRef mask, const Sizes &values) {
        return has(mask, item) ? std::nullopt : std::optional(values[item]);
      };
      if (has("ellipsis_mask", item))
        takeWhole(x.rank() - consumed);
      else if (has("new_axis_mask", item))
        resultShape.push_back(1);
      else if (steps[item] == 0 || steps[item] == INT64_MIN)
        fail(Fault::Input, "stride {} is {}", item, steps[item]);
      else if (has("shrink_axis_mask", item))
        takeOne(begins[item]);
      else
        takeRange(bound("begin_mask", begins), bound("end_mask", ends), steps[item]);
    }
    takeWhole(x.rank() - std::ssize(starts));
  }

  const Size &nextSize() const { return x.shape()[starts.size()]; }

  void take(const Size &start, const Size &size, int64_t stride) {
    starts.push_back(start);
    sizes.push_back(size);
    strides.push_back(stride);
  }

  void takeWhole(int64_t axes) {
    for (; axes > 0; --axes)
      takeRange(std::nullopt, std::nullopt, 1);
  }

  void takeOne(const Size &index) {
    Size position = fromStart(builder, index, nextSize());
    std::string message =
        "the slice's index is out of range in dimension " + std::to_string(starts.size());
    builder.require(Relation::AtMost, 0, position, message);
    builder.require(Relation::AtMost, position + 1, nextSize(), message + ", of size {1}");
    take(position, 1, 1);
  }

  void takeRange(const std::optional<Size> &begin, const std::optional<Size> &end, int64_t step) {
    int64_t sign = step > 0 ? 1 : -1;
    Size lowest = step > 0 ? 0 : -1, highest = lowest + nextSize();
    auto clamp = [&](const Size &position) {
      return min(max(fromStart(builder, position, nextSize()), lowest), highest);
    };
    Size first = begin ? clamp(*begin) : step > 0 ? lowest : highest;
    Size last = end ? clamp(*end) : step > 0 ? highest : lowest;
    Size length = ceilDiv(max((last - first) * sign, 0), std::min(step * sign, int64_t{1} << 56));
    resultShape.push_back(length);
    take(first, length, step);
  }

  GraphBuilder &builder;
  Array x;
  Sizes starts, sizes, resultShape;
  Axes strides;
};

Array stridedSlice(const TfOp &op) {
  StridedSlice parts(op);
  return reshape(slice(op[0], parts.starts, parts.sizes, parts.strides), parts.resultShape);
}

Array sliceChecked(const TfOp &op) {
  Array x = op[0];
  Sizes starts = op.shape(1), shape = op.sizes(2);
  if (std::ssize(starts) != x.rank() || std::ssize(shape) != x.rank())
    fail(Fault::Input, "there are {} begins and {} sizes for shape {}", starts.size(), shape.size(),
         describe(x.shape()));
  for (auto [start, size, whole] : llvm::zip(starts, shape, x.shape())) {
    if (size == -1)
      size = whole - start;
    op.builder().require(Relation::AtMost, 0, size, "the slice has the size {1}");
    op.builder().require(Relation::AtMost, start + size, whole,
                         "the slice ends at {0} in a dimension of size {1}");
  }
  return slice(x, starts, shape);
}

Results splitInto(const Array &x, int64_t axis, ArrayRef<Size> sizes) {
  Size total;
  for (const Size &size : sizes) {
    x.builder().require(Relation::AtMost, 0, size, "a part has the size {1}");
    total += size;
  }
  x.builder().require(Relation::Equal, x.size(axis), total,
                      "a dimension of size {0} does not split into these " + Twine(sizes.size()) +
                          " parts");
  Results parts;
  Size start;
  for (const Size &size : sizes) {
    parts.push_back(sliceAxis(x, x.axis(axis), start, size));
    start += size;
  }
  return parts;
}

Results splitEvenly(const TfOp &op) {
  Size part = floorDiv(op[1].size(op.number(0)), static_cast<int64_t>(op.resultCount()));
  return splitInto(op[1], op.number(0), Sizes(op.resultCount(), part));
}

Results splitUnevenly(const TfOp &op) {
  Sizes sizes = op.sizes(1);
  if (Size *inferred = llvm::find(sizes, -1); inferred != sizes.end())
    *inferred = op[0].size(op.number(2)) - dot(sizes, Sizes(sizes.size(), 1)) - 1;
  return splitInto(op[0], op.number(2), sizes);
}

Results unstack(const TfOp &op) {
  Array x = op[0];
  int64_t axis = x.axis(op.integer("axis"));
  Results parts = splitInto(x, axis, Sizes(op.resultCount(), 1));
  for (Array &part : parts)
    part = reshape(part, pick(x.shape(), axesBelow(x.rank(), axis)));
  return parts;
}

int64_t batchAxesOf(const TfOp &op) {
  int64_t count = op.integer("batch_dims");
  return count < 0 ? count + op[1].rank() : count;
}

Array gatherNd(const TfOp &op) {
  Array x = op[0];
  int64_t depth = op[1].size(-1).number().value_or(-1);
  if (depth < 0)
    fail(Fault::Unsupported, "the last size of the indices must be known when compiling");
  if (depth > x.rank())
    fail(Fault::Input, "the indices have {} parts, for shape {}", depth, describe(x.shape()));
  return gather(mergeLeading(x, depth), offsetsOf(op[1], ArrayRef(x.shape()).take_front(depth)), 0);
}

Array bandPart(const TfOp &op) {
  Array x = op[0], lower = convert(op[1], DType::Int64), upper = convert(op[2], DType::Int64);
  requireRank(lower, 0, "num_lower");
  requireRank(upper, 0, "num_upper");
  Array below = reshape(iota(op.builder(), DType::Int64, x.size(-2)), {x.size(-2), 1}) -
                iota(op.builder(), DType::Int64, x.size(-1));
  return select(((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper)), x, 0);
}

Array oneHot(const TfOp &op) {
  requireRank(op[2], 0, "the on value");
  requireRank(op[3], 0, "the off value");
  Array indices = convert(op[0], op[0].dtype() == DType::Int64 ? DType::Int64 : DType::Int32);
  int64_t axis = Array::normalizeAxis(op.integer("axis"), indices.rank() + 1);
  Sizes shape = indices.shape();
  op.builder().require(Relation::AtMost, 0, op.size(1), "the depth is {1}");
  shape.insert(shape.begin() + axis, op.size(1));
  Array positions = broadcast(iota(op.builder(), indices.dtype(), shape[axis]), shape, axis);
  return select(equal(broadcast(indices, shape, axesBelow(indices.rank() + 1, axis)), positions),
                op[2], op[3]);
}

OpDefs slicingOps() {
  return {
      {"StridedSlice",
       "input, begin!, end!, strides! -> output:T",
       stridedSlice,
       {{"begin_mask", 0},
        {"end_mask", 0},
        {"ellipsis_mask", 0},
        {"new_axis_mask", 0},
        {"shrink_axis_mask", 0}}},
      {"Slice", "input, begin!, size! -> output:T", sliceChecked},
      {"Split", "split_dim!, value -> output*num_split:T", splitEvenly},
      {"SplitV", "value, size_splits!, split_dim! -> output*num_split:T", splitUnevenly},
      {"Unpack", "value -> output*num:T", unstack, {{"axis", 0}}},
      {"Gather", "params, indices -> output:Tparams",
       [](const TfOp &op) { return gather(op[0], op[1], op[0].axis(0)); }},
      {"GatherV2",
       "params, indices, axis! -> output:Tparams",
       [](const TfOp &op) {
         return gather(op[0], op[1], op[0].axis(op.number(2)), batchAxesOf(op));
       },
       {{"batch_dims", 0}}},
      {"ResourceGather",
       "resource, indices -> output:dtype",
       [](const TfOp &op) {
         return gather(op[0], op[1], op[0].axis(batchAxesOf(op)), batchAxesOf(op));
       },
       {{"batch_dims", 0}},
       Effect::Reads},
      {"GatherNd", "params, indices -> output:Tparams", gatherNd},
      {"ResourceGatherNd", "resource^, indices -> output:dtype", gatherNd, {}, Effect::Reads},
      {"MatrixBandPart", "input, num_lower, num_upper -> band:T", bandPart},
      {"OneHot", "indices, depth!, on_value, off_value -> output:T", oneHot, {{"axis", -1}}},
  };
}

const OpFamily family(Tier::ReductionsAndLayout, slicingOps);

} // namespace
} // namespace headrace
