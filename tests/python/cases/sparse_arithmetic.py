"""Arithmetic on sparse tensors, their rows as sets and as sequences, and counts."""

import numpy as np
import tensorflow as tf

from cases.sparse import INDICES, SHAPE, SHUFFLED
from cases.strings import call
from differential import sample
from op_cases import case, failure, ops, positional

FLOAT = ["float32"]
OTHERS = np.int64([[0, 0], [0, 4], [2, 2], [3, 4], [4, 5]])


def first(dtype, indices=INDICES):
    return [indices, sample(dtype, 6), SHAPE]


def second(dtype):
    return [OTHERS, sample(dtype, 5, seed=1), SHAPE]


def nothing(parts):
    return [parts[0][:0], parts[1][:0], parts[2]]


@case("SparseAdd", ["float32", "int8", "complex64"])
def _(op, dtype):
    def function(*xs):
        real = tf.as_dtype(dtype).real_dtype
        sums = [positional(op)(*xs, tf.constant(least, real)) for least in (0, 2)]
        return sums, positional(op)(*nothing(xs), *xs[3:], tf.zeros([], real))

    yield call(function, *first(dtype), *second(dtype))


@failure("add", *first("float32"))
def sparse_sum_of_other_shapes(*xs):
    return positional(ops.SparseAdd, name="add")(*xs, *xs[:2], xs[2] + 1, 0.0)


@case("SparseSparseMaximum SparseSparseMinimum", ["float32", "uint8"])
def _(op, dtype):
    yield call(positional(op), *first(dtype), *second(dtype))


@case("SparseAddGrad", FLOAT)
def _(op, dtype):
    kept = np.unique(np.r_[INDICES, OTHERS], axis=0)[[0, 1, 2, 3, 5, 7]]
    yield call(positional(op), sample(dtype, 6), INDICES, OTHERS, kept)


@case("SparseSliceGrad", FLOAT)
def _(op, dtype):
    start = np.int64([2, 2])
    yield call(positional(op), sample(dtype, 3), INDICES, start, INDICES[3:] - start)


@case("SparseTensorDenseAdd", FLOAT)
def _(op, dtype):
    yield call(positional(op), *first(dtype, SHUFFLED), sample(dtype, 5, 6))


@case("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", FLOAT)
def _(op, dtype):
    def function(*xs):
        return [positional(op)(*xs[:3], it) for it in (xs[3], xs[3][0], xs[3][:, :1], xs[3][0, 0])]

    yield call(function, *first(dtype, SHUFFLED), sample(dtype, 5, 6))


@failure("scale", *first("float32"), sample("float32", 5))
def dense_operand_of_another_shape(*xs):
    return positional(ops.SparseDenseCwiseMul, name="scale")(*xs)


@case("SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse", FLOAT)
def _(op, dtype):
    def function(indices, values, shape):
        parts = [indices, values, tf.ensure_shape(shape, [2])]
        choices = [([0], False), (-1, True), ([0, 1], True), ([1, 0], False), ([], False)]
        found = [positional(op, keep_dims=keeps)(*parts, axes) for axes, keeps in choices]
        return found, positional(op)(*nothing(parts), [1])

    yield call(function, *first(dtype, SHUFFLED))


@case("SparseSoftmax", FLOAT)
def _(op, dtype):
    yield call(positional(op), *first(dtype, SHUFFLED))


@case("SparseSplit", ["float32", "string"])
def _(op, dtype):
    def function(*xs):
        return [positional(op, num_split=parts)(axis, *xs) for axis, parts in [(0, 3), (-1, 4)]]

    yield call(function, *first(dtype, SHUFFLED))


@case("SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2", FLOAT)
def _(op, dtype):
    inputs = [sample(dtype, 4, 3), np.int64([7, 2, 7, 0, 2]), np.int32([0, 0, 1, 3, 3])]
    yield call(lambda *xs: positional(op)(*xs, 9), *inputs)


@case("RaggedFillEmptyRowsGrad", FLOAT)
def _(op, dtype):
    yield call(positional(op), np.int64([0, 3, 4]), sample(dtype, 6))


@case("DenseCountSparseOutput SparseCountSparseOutput RaggedCountSparseOutput", ["int32"])
def _(op, dtype):
    def function(values, weights):
        forms = {
            ops.DenseCountSparseOutput: [
                lambda w: [values, w],
                lambda w: [tf.reshape(values, [2, -1]), tf.reshape(w, [2, tf.size(w) // 2])],
            ],
            ops.SparseCountSparseOutput: [
                lambda w: [INDICES, values, SHAPE, w],
                lambda w: [np.c_[range(6)], values, [6], w],
            ],
            ops.RaggedCountSparseOutput: [lambda w: [[0, 4, 4, 6], values, w]],
        }[op]
        return [
            positional(op, **attrs)(*form(w))
            for form in forms
            for w, attrs in [
                (weights, {"binary_output": False, "minlength": 9}),
                (tf.zeros(0, tf.int64), {"binary_output": False, "maxlength": 3}),
                (weights[:0], {"binary_output": True}),
            ]
        ]

    yield call(function, np.array([2, 2, 5, 0, 2, 1], dtype), sample("float32", 6))


def members(dtype, *shape, seed=0):
    numbers = sample("int32", *shape, seed=seed) * 5
    return numbers.astype("S").astype(object) if dtype == "string" else numbers.astype(dtype)


@case(
    "DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation",
    ["int64", "string"],
)
def _(op, dtype):
    def function(*xs):
        return [
            positional(op, set_operation=how)(*xs)
            for how in ["a-b", "b-a", "intersection", "union"]
        ]

    rows = [OTHERS, members(dtype, 5, seed=1), SHAPE]
    inputs = {
        ops.DenseToDenseSetOperation: [members(dtype, 2, 3, 4), members(dtype, 2, 3, 6)],
        ops.DenseToSparseSetOperation: [members(dtype, 5, 4), *rows],
        ops.SparseToSparseSetOperation: [INDICES, members(dtype, 6), SHAPE, *rows],
    }
    yield call(function, *inputs[op])


@case("SetSize", ["int32"])
def _(op, dtype):
    yield call(lambda *xs: positional(op)(*xs, SHAPE), INDICES, np.int32([1, 1, 2, 3, 2, 0]))
    # Short rows and long ones are sorted in different ways.
    indices = np.argwhere(np.tri(40)[::3])
    values = sample(dtype, len(indices), low=-9, high=9)
    yield call(lambda *xs: positional(op)(*xs, [14, 40]), indices, values)


@failure("sizes", SHUFFLED, sample("int32", 6))
def sets_out_of_order(*xs):
    return positional(ops.SetSize, name="sizes")(*xs, SHAPE)


@case("EditDistance", ["int32", "string"])
def _(op, dtype):
    def function(guesses, truths):
        parts = [INDICES, guesses, [4, 6], OTHERS[1:], truths, [6, 6]]
        swapped = [*parts[3:], *parts[:3]]
        return [
            positional(op, normalize=flag)(*xs) for flag in (True, False) for xs in (parts, swapped)
        ]

    yield call(function, members(dtype, 6), members(dtype, 6)[[1, 3, 0, 2]])
