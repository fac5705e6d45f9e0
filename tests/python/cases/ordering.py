"""Running totals, ranks and searches."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import TESTED_ELSEWHERE, Call, awkward, case, failure, ops, positional


@case("Cumsum Cumprod", ["float32", "float16", "uint8", "int64", "complex64"])
def _(op, dtype):
    def every_way(x):
        return [
            op(x=x, axis=axis, exclusive=exclusive, reverse=reverse)
            for axis, exclusive, reverse in [(0, False, False), (1, True, True), (-1, True, False)]
        ]

    yield Call(every_way, [sample(dtype, 3, 5, 19, low=-1, high=2)], tolerance=4)
    if dtype == "float32":
        for x in [sample(dtype, 2, 0, 3), sample(dtype, 1, 3, 1), awkward(dtype)[None, :, :9]]:
            yield Call(every_way, [x])
        yield Call(lambda x: op(x=x, axis=0, reverse=True), [sample(dtype, 4, 1100)])


@case("CumulativeLogsumexp", ["float32", "float64"])
def _(op, dtype):
    x = sample(dtype, 3, 7) * 400
    x[1, :2] = -np.inf
    yield Call(lambda x: [op(x=x, axis=1), op(x=x[::2], axis=0, exclusive=True, reverse=True)], [x])


@case("TopKV2", ["float32", "float64", "bfloat16", "int64", "uint8", "uint32"])
def _(op, dtype):
    # TensorFlow leaves the place of NaN open.
    x = awkward(dtype)
    x[x != x] = 2
    yield Call(lambda x: [op(input=x, k=k) for k in (5, 37)], [x])
    if dtype == "float32":
        long = np.round(sample(dtype, 2, 2, 1003) * 40)
        yield Call(lambda x: [op(input=x, k=k, index_type=tf.int64) for k in (0, 1, 100)], [long])
        yield Call(positional(op), [np.arange(70, dtype=dtype), np.array(9, "int32")])
        yield Call(lambda x: [op(input=x, k=2), tf.argsort(x)], [sample(dtype, 0, 4)])


TESTED_ELSEWHERE["TopK"] = "test_sorting.py"


@case("InTopK InTopKV2", ["int32", "int64"])
def _(op, dtype):
    x = np.round(sample("float32", 40, 9))
    x[3, 0], x[4, 8], x[5, 0] = np.nan, np.inf, -np.inf
    targets = sample(dtype, 40, low=-1, high=9)
    targets[3:6] = 8
    yield Call(lambda x, t: [op(predictions=x, targets=t, k=k) for k in (0, 1, 4)], [x, targets])


@case("Bucketize", ["float32", "float64", "int32", "int64"])
def _(op, dtype):
    edges = [[], [-1, 0, 0, 1.5], list(np.linspace(-3, 3, 201))]
    yield Call(lambda x: [op(input=x, boundaries=each) for each in edges], [awkward(dtype)])


@case("LowerBound UpperBound", ["float32", "int64", "uint8"])
def _(op, dtype):
    for length, count in [(0, 3), (21, 37), (300, 37)]:
        rows = np.sort(np.round(sample(dtype, 3, length)))
        yield Call(positional(op, out_type=tf.int64), [rows, awkward(dtype)[:, :count].copy()])


@case("InvertPermutation", ["int32", "int64"])
def _(op, dtype):
    yield Call(positional(op), [np.random.default_rng(0).permutation(70).astype(dtype)])
    yield Call(lambda x: tf.transpose(x, op(x=[2, 0, 1])), [sample(dtype, 2, 3, 4)])


@failure("best", sample("float32", 2, 3))
def top_k_of_too_few(x):
    return tf.math.top_k(x, 4, name="best")


@failure("invert", np.int32([0, 2, 2]))
def permutation_with_a_repeat(x):
    return ops.InvertPermutation(x=x, name="invert")
