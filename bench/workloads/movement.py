"""Ops that move, pick, sort and scatter elements, and ops on shapes."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from workloads import Graph, Op, add

ROWS, IMAGES = (1024, 256), (2, 56, 56, 32)


def computed(g: Graph, *shape: int) -> Any:
    """For an op that only passes its operand on. Given an input itself, TensorFlow would return
    the caller's own array, and Headrace a copy that the caller may write."""
    return -g.floats(*(shape or ROWS))


add("Identity Snapshot StopGradient PreventGradient", lambda op, g: op(computed(g)))
add("IdentityN", lambda op, g: op([computed(g), computed(g)]))
add("Shape Size Rank", lambda op, g: op(g.floats(*ROWS)))
add("ShapeN", lambda op, g: op([g.floats(*ROWS), g.floats(*ROWS)]))
add("Placeholder", lambda op, g: computed(g))
add("Const", lambda op, g: g.weights(128 * g.scale, 256) + g.floats())
add("PlaceholderWithDefault EnsureShape", lambda op, g: op(computed(g), [None, 256]))
add("Reshape", lambda op, g: op(computed(g), [-1, 8, 32]))
add("ExpandDims", lambda op, g: op(computed(g), 1))
add("Squeeze", lambda op, g: op(computed(g, 1024, 1, 256), axis=[1]))
add("Bitcast", lambda op, g: op(computed(g), tf.int32))
add("Bitcast", lambda op, g: op(computed(g), tf.uint8), "bytes")
add("BroadcastTo", lambda op, g: op(g.fixed.floats(256), g.shape(*ROWS)))
add("Fill", lambda op, g: op(g.shape(*ROWS), g.floats()))
add("Empty", lambda op, g: op(g.shape(*ROWS), tf.float32, init=True))
add("Range", lambda op, g: op(0, g.shape(262144)[0], 1))
add("LinSpace", lambda op, g: op(0.0, g.floats(low=1), g.shape(131072)[0]))
add("BroadcastArgs BroadcastGradientArgs", lambda op, g: op(g.shape(*ROWS), [256]))
add("ConcatOffset", lambda op, g: op(0, [g.shape(*ROWS), g.shape(*ROWS)]))
add("Transpose", lambda op, g: op(g.floats(*ROWS), [1, 0]))
add("Transpose", lambda op, g: op(g.floats(2, 128, 12, 64), [0, 2, 1, 3]), "heads")
add("Transpose", lambda op, g: op(g.floats(1, 224, 224, 3), [0, 3, 1, 2]), "planes")
add("Concat", lambda op, g: op(1, [g.floats(512, 256), g.floats(512, 256)]))
add("ConcatV2", lambda op, g: op([g.floats(512, 256), g.floats(512, 256)], 1))
add("Pack", lambda op, g: op([g.floats(256, 256) for _ in range(4)], axis=1))
add("Pack", lambda op, g: op([g.floats(128, 256) for _ in range(3)], axis=2), "last")
add("Unpack", lambda op, g: op(g.floats(256, 256, 4), 4, axis=2))
add("Split", lambda op, g: op(1, g.floats(*ROWS), 4))
add("SplitV", lambda op, g: op(g.floats(*ROWS), [64, 192], 1, 2))
BORDER = [[0, 0], [2, 2], [2, 2], [0, 0]]
add("Pad", lambda op, g: op(g.floats(*IMAGES), BORDER))
add("PadV2", lambda op, g: op(g.floats(*IMAGES), BORDER, 1.0))
add("MirrorPad MirrorPadGrad", lambda op, g: op(g.floats(*IMAGES), BORDER, "REFLECT"))
add("MirrorPad", lambda op, g: op(g.floats(1, 224, 224, 3), BORDER, "REFLECT"), "photo")
add("Tile", lambda op, g: op(g.floats(256, 256), [2, 2]))
add("ReverseV2", lambda op, g: op(g.floats(*ROWS), [1]))
add("ReverseV2", lambda op, g: op(g.ints(2, 224, 224, 3, dtype="uint8"), [2]), "photo")
add("ReverseSequence", lambda op, g: op(g.floats(8, 100, 128), g.ints(8), 1))
add("Roll", lambda op, g: op(g.floats(*IMAGES), [3, 3], [1, 2]))
add("Roll", lambda op, g: op(g.floats(*ROWS), 3, 1), "last")
add("SpaceToDepth DepthToSpace", lambda op, g: op(g.floats(*IMAGES), 2))
add("SpaceToBatch BatchToSpace", lambda op, g: op(g.floats(4, 40, 40, 32), BORDER[1:3], 2))
add(
    "SpaceToBatchND BatchToSpaceND",
    lambda op, g: op(g.floats(4, 40, 40, 32), [2, 2], BORDER[1:3]),
)
add("Slice", lambda op, g: op(g.floats(*ROWS), [0, 16], [-1, 200]))
# Every second column of all rows.
COLUMNS: dict[str, Any] = {"begin": [0, 0], "end": [0, 256], "strides": [1, 2], "end_mask": 1}
add("StridedSlice", lambda op, g: op(g.floats(*ROWS), **COLUMNS))
add("StridedSliceGrad", lambda op, g: op(g.shape(*ROWS), dy=g.floats(1024, 128), **COLUMNS))
add(
    "TensorStridedSliceUpdate",
    lambda op, g: op(g.floats(*ROWS), value=g.floats(1024, 128), **COLUMNS),
)


def dynamic_slice(op: Op, g: Graph) -> Any:
    x, starts = g.floats(*ROWS), g.feed(np.array([0, 16], "int32"))
    g.instead(tf.slice(x, starts, [1024 * g.scale, 200]))
    return gen_xla_ops.xla_dynamic_slice(x, starts, [1024 * g.scale, 200])


def dynamic_update(op: Op, g: Graph) -> Any:
    x, block, starts = g.floats(*ROWS), g.floats(1024, 64), g.feed(np.array([0, 16], "int32"))
    g.instead(Op("TensorStridedSliceUpdate")(x, starts, starts + tf.shape(block), [1, 1], block))
    return gen_xla_ops.xla_dynamic_update_slice(x, block, starts)


add("XlaDynamicSlice", dynamic_slice)
add("XlaDynamicUpdateSlice", dynamic_update)

add("Gather", lambda op, g: op(g.fixed.floats(8192, 64), g.ints(4096, high=8192)))
add("GatherV2", lambda op, g: op(g.fixed.floats(8192, 64), g.ints(4096, high=8192), 0))
add("GatherV2", lambda op, g: op(g.floats(*ROWS), g.fixed.ints(64, high=256), 1), "columns")
add("GatherV2", lambda op, g: op(g.floats(*ROWS), g.ints(1024, 32), 1, batch_dims=1), "batched")
add("GatherNd", lambda op, g: op(g.fixed.floats(100, 100, 32), g.ints(4096, 2)))
add("OneHot", lambda op, g: op(g.ints(256, high=1000), 1000, 1.0, 0.0))
add("Where", lambda op, g: op(g.bools(128, 256)))
add("InvertPermutation", lambda op, g: op(g.distinct(65536, 65536)))
add("TopKV2", lambda op, g: op(g.floats(64, 1000), 5))
add("TopKV2", lambda op, g: op(g.fixed.floats(1, 50000 * g.scale), 50), "long")
add("TopKV2", lambda op, g: op(g.distinct(8192, 8192), 8192 * g.scale), "sort")


def old_top_k(op: Op, g: Graph) -> Any:
    """TensorFlow no longer builds this op, so the node is renamed once it is out of its hands."""
    results = tf.math.top_k(g.floats(64, 1000), 5, name="top")

    def rewrite(node: Any) -> None:
        if node.name == "top":
            node.op, node.attr["k"].i = "TopK", 5
            del node.input[1], node.attr["Tk"], node.attr["index_type"]

    g.rewrite = rewrite
    return results


add("TopK", old_top_k)
add("InTopK InTopKV2", lambda op, g: op(g.floats(128, 1000), g.ints(128), 5), "untrained")


def in_top_k(op: Op, g: Graph) -> Any:
    """A classifier that is right four times in five."""
    scores = g.uniform(128, 1000)
    targets = np.where(g.uniform(128) < 0.8, scores.argmax(1), 0)
    return op(g.feed(scores), g.feed(targets), 5)


add("InTopK InTopKV2", in_top_k)
add(
    "LowerBound UpperBound",
    lambda op, g: op(g.feed(np.linspace(-3, 3, 1000 * g.scale)[None].astype("f")), values(g)),
)


def values(g: Graph) -> Any:
    return g.fixed.floats(1, 8192 * g.scale)


def ids(g: Graph) -> Any:
    return g.ints(16384, high=4096 * g.scale, dtype="int64")


add("Unique UniqueWithCounts", lambda op, g: op(ids(g)))
add("UniqueV2 UniqueWithCountsV2", lambda op, g: op(g.ints(4096, 2), [0]))
add("ListDiff", lambda op, g: op(ids(g), g.ints(1024, high=4096 * g.scale, dtype="int64")))
add("Bincount DenseBincount", lambda op, g: op(g.ints(65536, high=1000), 1000, tf.zeros(0)))
add("DynamicPartition", lambda op, g: op(g.floats(4096, 32), g.ints(4096, high=4), 4))


def stitch(op: Op, g: Graph) -> Any:
    order = np.random.default_rng(0).permutation(4096 * g.scale).astype("int32")
    return op([*map(g.feed, np.split(order, 2))], [g.floats(2048, 32), g.floats(2048, 32)])


add("DynamicStitch ParallelDynamicStitch", stitch)

MATRICES, DIAGONALS = (16, 128, 128), (16, 128)
add("Diag", lambda op, g: op(g.fixed.floats(int(512 * g.scale**0.5))))
add("DiagPart", lambda op, g: op(g.fixed.floats(*[int(512 * g.scale**0.5)] * 2)))
add("MatrixDiag", lambda op, g: op(g.floats(*DIAGONALS)))
add("MatrixDiagV2 MatrixDiagV3", lambda op, g: op(g.floats(*DIAGONALS), 1, -1, -1, 0.0))
add("MatrixDiagPart", lambda op, g: op(g.floats(*MATRICES)))
add("MatrixDiagPartV2 MatrixDiagPartV3", lambda op, g: op(g.floats(*MATRICES), [-2, 2], 0.0))
add("MatrixSetDiag", lambda op, g: op(g.floats(*MATRICES), g.floats(*DIAGONALS)))
add(
    "MatrixSetDiagV2 MatrixSetDiagV3",
    lambda op, g: op(g.floats(*MATRICES), g.floats(*DIAGONALS), 0),
)
add("MatrixBandPart", lambda op, g: op(g.floats(*MATRICES), -1, 0))

add(
    "ScatterNd",
    lambda op, g: op(g.ints(2048, 1, high=4096 * g.scale), g.floats(2048, 64), g.shape(4096, 64)),
)
add(
    "TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin TensorScatterUpdate",
    lambda op, g: op(g.floats(4096, 64), g.distinct(2048, 4096)[:, None], g.floats(2048, 64)),
)
add(
    "TensorScatterAdd",
    lambda op, g: op(g.floats(256, 256), g.ints(16384, 2, high=256), g.floats(16384)),
    "elements",
)


def factors(g: Graph) -> Any:
    return g.floats(4096, 64, low=0.5, high=1.5)


add(
    "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin",
    lambda op, g: op(factors(g), g.sorted_ids(4096, 8)),
)


def counted_segments(op: Op, g: Graph) -> Any:
    inputs = factors(g), g.sorted_ids(4096, 8), g.shape(512)[0]
    g.instead(Op("Unsorted" + op.name.removesuffix("V2"))(*inputs))
    return op(*inputs)


add("SegmentSumV2 SegmentProdV2 SegmentMaxV2 SegmentMinV2", counted_segments)
add(
    "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
    lambda op, g: op(factors(g), g.ints(4096, high=512 * g.scale), g.shape(512)[0]),
)
add("UnsortedSegmentSum", lambda op, g: op(g.floats(65536), g.ints(65536), 100), "elements")

add("GatherV2", lambda op, g: op(g.fixed.words(1000), g.ints(4096, high=1000), 0), "string")
add("ConcatV2", lambda op, g: op([g.words(256, 8), g.words(256, 8)], 1), "string")
add("SelectV2", lambda op, g: op(g.bools(4096), g.words(4096), "unknown"), "string")
add("Equal", lambda op, g: op(g.words(8192), "the"), "string")
add("Add", lambda op, g: op(g.words(4096), g.words(4096)), "string")
add("StridedSlice", lambda op, g: op(g.floats(256, 256, dtype="complex64"), **COLUMNS), "complex64")


add("GuaranteeConst DeepCopy", lambda op, g: op(g.floats(1024, 256)) + 1)
add("Reverse", lambda op, g: op(g.floats(1024, 256), [True, False]))
add(
    "AccumulateNV2",
    lambda op, g: op([g.floats(1024, 256) for _ in range(3)], [1024 * g.scale, 256]),
)
add(
    "ParallelConcat",
    lambda op, g: op(
        [tf.reshape(g.floats(65536), [1, 65536 * g.scale]) for _ in range(4)], [4, 65536 * g.scale]
    ),
)
add(
    "InplaceAdd InplaceSub InplaceUpdate",
    lambda op, g: op(g.floats(4096, 64) + 1, g.distinct(1024, 4096), g.floats(1024, 64)),
)
add("DataFormatDimMap", lambda op, g: op(g.ints(16384, low=-4, high=4)))
add("UnravelIndex", lambda op, g: op(g.ints(16384, high=6000), [10, 20, 30]))
