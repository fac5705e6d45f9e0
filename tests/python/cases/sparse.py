"""Ops on sparse tensors, and feature crosses."""

import numpy as np
import tensorflow as tf

from cases.strings import STRING, call
from differential import sample
from op_cases import FLOATS, MOVED, Call, case, failure, ops

INDICES = np.int64([[0, 1], [0, 4], [2, 0], [2, 2], [2, 3], [3, 4]])
SHUFFLED = INDICES[[4, 0, 5, 2, 1, 3]]
SHAPE = np.int64([5, 6])


def typed(dtype, function, *inputs):
    """Sizes stay unknown for one element type, since the shapes do not depend on it."""
    return (
        call(function, *inputs)
        if dtype == "float32"
        else Call(function, list(inputs), modes=["exact"])
    )


@case("SparseToDense", MOVED)
def _(op, dtype):
    def dense(indices, shape, values, fill, **attrs):
        return op(
            sparse_indices=indices,
            output_shape=shape,
            sparse_values=values,
            default_value=fill,
            **attrs,
        )

    def function(indices, shape, values):
        return [
            dense(indices, shape, values, values[1]),
            dense(indices[:0], shape, values[:0], values[1]),
            dense(tf.cast(indices[:, 1], tf.int32), [7], values, values[2], validate_indices=False),
            dense(indices[2, 0], shape[:1], values[0], values[3]),
        ]

    yield typed(dtype, function, INDICES, SHAPE, sample(dtype, 6))


@case("SparseReshape", ["float32"])
def _(op, dtype):
    def function(indices, shape, asked):
        return [
            *(
                op(input_indices=indices, input_shape=shape, new_shape=new)
                for new in (asked, shape, [-1], [3, -1], [2, 5, 3])
            ),
            op(input_indices=indices[:0], input_shape=[0, 3], new_shape=[-1, 2]),
            op(input_indices=indices, input_shape=[5, 1 << 60], new_shape=[10, -1]),
        ]

    yield call(function, SHUFFLED, SHAPE, np.int64([2, -1, 5]))


@case("SparseReorder", MOVED)
def _(op, dtype):
    yield typed(
        dtype,
        lambda i, v, s: op(input_indices=i, input_values=v, input_shape=s),
        SHUFFLED,
        sample(dtype, 6),
        SHAPE,
    )


@case("SparseFillEmptyRows RaggedFillEmptyRows", MOVED)
def _(op, dtype):
    def fill(indices, values, shape, default):
        if op is ops.SparseFillEmptyRows:
            return op(indices=indices, values=values, dense_shape=shape, default_value=default)
        return op(value_rowids=indices[:, 0], values=values, nrows=shape[0], default_value=default)

    def function(indices, values, shape):
        return [
            fill(indices, values, shape, values[2]),
            fill(indices[:0], values[:0], shape, values[2]),
            # With no rows, TensorFlow's ragged op gives its row ids as a matrix.
            fill(indices[:0], values[:0], shape * int(op is ops.RaggedFillEmptyRows), values[2]),
        ]

    indices = SHUFFLED if op is ops.SparseFillEmptyRows else INDICES
    yield typed(dtype, function, indices, sample(dtype, 6), SHAPE)


@case("SparseFillEmptyRowsGrad", ["float32", "float64", "int32"])
def _(op, dtype):
    yield typed(
        dtype,
        lambda targets, g: op(reverse_index_map=targets, grad_values=g),
        np.int64([4, 0, 2]),
        sample(dtype, 6),
    )


@case("SparseSlice", ["float32", "string"])
def _(op, dtype):
    parts = [([0, 0], [9, 9]), ([1, 2], [2, 2]), ([2, 3], [7, 1]), ([6, 0], [1, 0])]
    yield typed(
        dtype,
        lambda i, v, s: [op(indices=i, values=v, shape=s, start=a, size=b) for a, b in parts],
        INDICES,
        sample(dtype, 6),
        SHAPE,
    )


@case("SparseConcat", ["float32", "string"])
def _(op, dtype):
    yield typed(
        dtype,
        lambda i, v, s: [
            op(indices=[i, i[:0], i[2:]], values=[v, v[:0], v[:4]], shapes=[s] * 3, concat_dim=axis)
            for axis in (0, -1)
        ],
        INDICES,
        sample(dtype, 6),
        SHAPE,
    )


@case(
    "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments "
    "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
    [*FLOATS, "int32", "uint8"],
)
def _(op, dtype):
    count = {"num_segments": 7} if "num_segments" in op.__name__ else {}

    def function(data, indices, segments):
        return [
            op(data=data, indices=indices, segment_ids=segments, **count),
            op(data=data[:, 0, 0], indices=indices, segment_ids=segments, **count),
            op(data=data, indices=indices[:0], segment_ids=segments[:0], **count),
        ]

    data = sample(dtype, 5, 3, 7, low=0, high=200 if dtype == "uint8" else 3)
    yield typed(dtype, function, data, np.int64([4, 0, 0, 2, 1, 3]), np.int32([1, 1, 1, 2, 4, 4]))


@case("SparseSegmentSumGrad SparseSegmentMeanGrad SparseSegmentSqrtNGrad", FLOATS)
def _(op, dtype):
    yield typed(
        dtype,
        lambda g, i, s, n: op(grad=g, indices=i, segment_ids=s, output_dim0=n),
        sample(dtype, 5, 19, low=0),
        np.int32([4, 0, 0, 2, 4, 3]),
        np.int64([1, 1, 1, 2, 4, 4]),
        np.array(6, "int32"),
    )


@case("SparseTensorDenseMatMul", [*FLOATS, "int32", "complex64", "complex128"])
def _(op, dtype):
    def function(indices, values, shape, b):
        def product(b, indices=indices, **attrs):
            return op(a_indices=indices, a_values=values, a_shape=shape, b=b, **attrs)

        return [
            product(b),
            product(b[:5], tf.cast(indices, tf.int32), adjoint_a=True),
            product(b[:, :6], adjoint_b=True),
            product(b[:, :0]),
        ]

    yield typed(
        dtype, function, SHUFFLED, sample(dtype, 6, low=0), SHAPE, sample(dtype, 6, 37, low=0)
    )


@case("SparseBincount RaggedBincount", ["float32", "float64", "int32", "int64"])
def _(op, dtype):
    def function(indices, values, weights):
        layouts = [{"splits": np.int64([0, 2, 2, 5, 6])}]
        if op is ops.SparseBincount:
            layouts = [
                {"indices": indices, "dense_shape": SHAPE},
                {"indices": indices[:, :1], "dense_shape": SHAPE[:1]},
            ]
        return [
            op(values=values, size=4, weights=given, binary_output=binary, **layout)
            for layout in layouts
            for given, binary in [(weights, False), (weights[:0], False), (weights[:0], True)]
        ]

    yield typed(dtype, function, INDICES, np.int32([1, 1, 3, 9, 3, 0]), sample(dtype, 6))


COLUMNS = [INDICES, sample("string", 6), np.int64([-1, 7, 1 << 40, 0, 5, 9]), SHAPE]
COLUMNS += [sample("string", 5, 2), sample("int64", 5, 1, low=-(1 << 50), high=1 << 50)]


@case("SparseCross SparseCrossV2 SparseCrossHashed", STRING)
def _(op, dtype):
    hashed = {"hashed_output": True, "out_type": tf.int64, "internal_type": tf.int64}
    plain = {"hashed_output": False, "out_type": tf.string, "internal_type": tf.int64}
    forms = {
        ops.SparseCross: [
            {"num_buckets": 0, "hash_key": 956888297470, **hashed},
            {"num_buckets": 1000, "hash_key": -1, **hashed},
            {"num_buckets": 0, "hash_key": 0, **plain},
        ],
        ops.SparseCrossV2: [{"sep": "+"}],
        ops.SparseCrossHashed: [
            {"num_buckets": 0, "strong_hash": True, "salt": [137, -173]},
            {"num_buckets": 1000, "strong_hash": False, "salt": [0, 0]},
        ],
    }[op]

    def function(indices, words, numbers, shape, *dense):
        columns = [([words, numbers], dense), ([numbers], []), ([], dense)]
        return [
            op(
                indices=[indices] * len(values),
                values=values,
                shapes=[shape] * len(values),
                # TensorFlow crashes on a strong hash of dense integers.
                dense_inputs=others[:1] if form.get("strong_hash") else others,
                **form,
            )
            for values, others in columns
            for form in forms
        ]

    yield call(function, *COLUMNS)


@case("RaggedCross", STRING)
def _(op, dtype):
    def function(indices, words, numbers, shape, *dense):
        ragged = tf.RaggedTensor.from_row_splits(numbers, [0, 1, 2, 5, 5, 6], validate=False)
        columns = [dense[0], ragged, tf.SparseTensor(indices, words, shape), dense[1]]
        crosses = [
            tf.ragged.cross(columns),
            tf.ragged.cross_hashed(columns),
            tf.ragged.cross_hashed([ragged.with_row_splits_dtype(tf.int32)] * 2, 100, 7),
        ]
        return tf.nest.flatten(crosses, expand_composites=True)

    yield call(function, *COLUMNS)


def densify(indices):
    return ops.SparseToDense(
        sparse_indices=indices, output_shape=SHAPE, sparse_values=1, default_value=0, name="dense"
    )


@failure("dense", SHUFFLED)
def sparse_indices_are_out_of_order(indices):
    return densify(indices)


@failure("dense", INDICES + 2)
def sparse_index_is_outside(indices):
    return densify(indices)


@failure("fold", INDICES, SHAPE)
def sparse_shape_does_not_divide(indices, shape):
    return ops.SparseReshape(
        input_indices=indices, input_shape=shape, new_shape=[4, -1], name="fold"
    )


@failure("fill", INDICES - 1)
def sparse_row_is_negative(indices):
    return ops.SparseFillEmptyRows(
        indices=indices, values=indices[:, 0], dense_shape=SHAPE, default_value=0, name="fill"
    )


@failure("pool", sample("float32", 3, 2), np.int32([0, 3]))
def pooled_row_is_outside(data, indices):
    return ops.SparseSegmentSum(data=data, indices=indices, segment_ids=[0, 0], name="pool")


@failure("pool", sample("float32", 3, 2), np.int32([1, 0]))
def pooled_segments_descend(data, segments):
    return ops.SparseSegmentMean(data=data, indices=[0, 1], segment_ids=segments, name="pool")


@failure("dot", INDICES + 2, sample("float32", 6), sample("float32", 6, 2))
def multiplied_index_is_outside(indices, values, b):
    return ops.SparseTensorDenseMatMul(
        a_indices=indices, a_values=values, a_shape=SHAPE, b=b, name="dot"
    )
