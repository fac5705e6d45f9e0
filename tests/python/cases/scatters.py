"""Scatters and segments. Those that update a variable are in test_variable_scatters.py."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import TESTED_ELSEWHERE, Call, case, failure, ops, positional

TESTED_ELSEWHERE |= dict.fromkeys(
    [
        *(f"ResourceScatter{how}" for how in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]),
        *(f"ResourceScatterNd{how}" for how in ["Update", "Add", "Sub", "Min", "Max"]),
        *(f"ResourceSparseApply{how}" for how in ["Adagrad", "AdagradV2", "Ftrl", "FtrlV2"]),
        *["ResourceGatherNd", "ScatterUpdate", "ScatterAdd", "ScatterSub"],
    ],
    "test_variable_scatters.py",
)


def indices(dtype, *shape, high=2, low=0):
    return sample(dtype, *shape, low=low, high=high)


@case("ScatterNd", ["float32", "int64", "bool", "complex64"])
def _(op, dtype):
    yield Call(
        lambda i, u: op(indices=i, updates=u, shape=[3, 4, 19]),
        [indices("int32", 2, 5, 2), sample(dtype, 2, 5, 19)],
    )
    if dtype == "float32":
        yield Call(positional(op), [indices("int64", 9, 2), sample(dtype, 9), np.int64([5, 3])])


@case(
    "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax",
    ["float32", "int64", "bfloat16", "bool", "string"],
)
def _(op, dtype):
    if op is not ops.TensorScatterUpdate and dtype in ("bool", "string"):
        return

    # The tensor is also a result, so it must not be updated in place.
    def both(x, i, u):
        return [positional(op)(x, i, u), x, positional(op)(x[:, :, 0], i, u[:, 0])]

    yield Call(both, [sample(dtype, 3, 4, 19), indices("int64", 11, 2), sample(dtype, 11, 19)])
    if dtype == "float32":
        x = sample(dtype, 3, 1100)
        yield Call(positional(op), [x, indices("int32", 7, 1), sample(dtype, 7, 1100)])
        yield Call(positional(op), [x, indices("int32", 0, 2), sample(dtype, 0)])
        yield Call(
            positional(op, bad_indices_policy="IGNORE"),
            [x[:, :4].copy(), indices("int32", 30, 2, low=-1, high=4), sample(dtype, 30)],
        )


@case(
    "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
    ["float32", "float16", "int64", "uint8"],
)
def _(op, dtype):
    yield Call(
        lambda x, i: [positional(op)(x, i, 7), positional(op)(x[:, 0], i[:, 0], 5)],
        [sample(dtype, 4, 3, 19), indices("int32", 4, 3, low=-1, high=4)],
        tolerance=2,
    )
    if dtype == "float32":
        for count in (0, 50):
            data, ids = sample(dtype, count), indices("int64", count, high=8)
            yield Call(positional(op), [data, ids, np.array(10, "int64")])


SORTED_IDS = [1, 1, 1, 2, 5, 5, 6]


@case("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean", ["float32", "float16", "int32"])
def _(op, dtype):
    yield Call(positional(op), [sample(dtype, 7, 2, 19), np.int32(SORTED_IDS)], tolerance=2)
    if dtype == "float32":
        yield Call(positional(op), [np.float32([1, 2, 3, -np.inf, 4, 5, 6]), np.int64(SORTED_IDS)])
        yield Call(positional(op), [sample(dtype, 0, 3), np.int32([])])


@case("SegmentSumV2 SegmentProdV2 SegmentMaxV2 SegmentMinV2", ["float32", "int32"])
def _(op, dtype):
    # Only XLA has these.
    def function(x, i):
        return op(data=x, segment_ids=i, num_segments=9)

    unsorted = getattr(tf.math, "unsorted_" + op.__name__.removesuffix("_v2"))
    yield Call(
        function,
        [sample(dtype, 7, 5), np.int32(SORTED_IDS)],
        lambda x, i: unsorted(x, i, 9),
    )


@case("DynamicStitch ParallelDynamicStitch", ["float32", "int64", "string"])
def _(op, dtype):
    last = 4 if op is ops.DynamicStitch else 6
    yield Call(
        lambda i, j, k, a, b, c: op(indices=[i, j, k], data=[a, b, c]),
        [
            np.int32([[4, 1], [0, 5]]),
            np.array(2, "int32"),
            np.int32([3, last]),
            *(sample(dtype, *shape, 5) for shape in [(2, 2), (), (2,)]),
        ],
    )
    if op is ops.DynamicStitch and dtype == "float32":
        # As the gradient of a sum finds the shape to stretch.
        def kept_shape(x):
            return op(indices=[tf.range(3), [1]], data=[tf.shape(x), [1]])

        yield Call(
            lambda x: tf.reshape(tf.reduce_sum(x, 1), kept_shape(x)), [sample(dtype, 2, 3, 4)]
        )


@case("Bincount", ["float32", "int64"])
def _(op, dtype):
    values = indices("int32", 5, 13, high=11)
    for weights in [sample(dtype, 5, 13), sample(dtype, 0)]:
        yield Call(positional(op), [values, np.array(9, "int32"), weights])


@case("DenseBincount", ["float32", "int32"])
def _(op, dtype):
    def every_way(x, weights):
        none = tf.constant([], dtype)
        return [
            op(input=x, size=tf.constant(9, x.dtype), weights=w, binary_output=binary)
            for w, binary in [(weights, False), (none, False), (none, True)]
        ]

    yield Call(every_way, [indices("int64", 5, 13, high=11), sample(dtype, 5, 13)])
    yield Call(every_way, [indices("int32", 20, high=11), sample(dtype, 20)])


@failure("place", sample("float32", 3, 2), np.int32([[0, 1], [1, 2]]))
def scatter_past_the_end(x, i):
    return tf.tensor_scatter_nd_update(x, i, [1.0, 2.0], name="place")


@failure("place", np.int32([[-1]]))
def scatter_at_a_negative_index(i):
    return tf.scatter_nd(i, [1.0], [4], name="place")


@failure("total", sample("float32", 3, 2), np.int32([0, 4, 1]))
def segment_past_the_last(x, i):
    return tf.math.unsorted_segment_sum(x, i, 4, name="total")


@failure("total", sample("float32", 3, 2), np.int32([0, 2, 1]))
def segments_out_of_order(x, i):
    return tf.math.segment_sum(x, i, name="total")


@failure("count", np.int32([1, -1]))
def negative_value_to_count(x):
    return ops.Bincount(arr=x, size=3, weights=tf.zeros([0]), name="count")
