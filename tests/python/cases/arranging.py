"""Ops on shapes, slices and diagonals."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from differential import sample
from op_cases import Call, case, failure, moves, name_of, ops, positional

FEW = ["float32", "int64"]


def ints(*values):
    return np.array(values, "int32")


@case("BroadcastArgs BroadcastGradientArgs", ["int32", "int64"])
def _(op, dtype):
    def function(*xs):
        shapes = [tf.shape(x, dtype) for x in xs]
        return [op(s0=a, s1=b) for a in shapes for b in shapes]

    shapes = [(), (3,), (1, 3), (2, 1, 1), (2, 4, 3)]
    yield Call(function, [sample("float32", *shape) for shape in shapes])


@case("ConcatOffset", ["int32"])
def _(op, dtype):
    yield Call(
        lambda *xs: op(concat_dim=-2, shape=[tf.shape(x) for x in xs]),
        [sample(dtype, 2, size, 4) for size in (3, 0, 5, 1)],
    )


@case("Empty", ["float32", "string"])
def _(op, dtype):
    yield Call(lambda x: op(shape=tf.shape(x), dtype=dtype, init=True), [sample("int32", 2, 19)])


@case("LinSpace", ["float32", "float64"])
def _(op, dtype):
    yield Call(
        lambda a, b, n: [op(start=a, stop=b, num=num) for num in (1, 2, n)],
        [sample(dtype), sample(dtype, seed=1), np.array(19, "int32")],
    )


moves("ConjugateTranspose", [(3, 5, 19)], lambda op, x: op(x=x, perm=[2, 0, 1]))


@case("MirrorPadGrad", ["float32"])
def _(op, dtype):
    paddings = [[0, 0], [3, 1], [2, 5]]
    yield Call(
        lambda x: [op(input=x, paddings=paddings, mode=m) for m in ("REFLECT", "SYMMETRIC")],
        [sample(dtype, 2, 8, 26)],
        tolerance=2,
    )


@case("ReverseSequence", [*FEW, "string"])
def _(op, dtype):
    def function(x, lengths):
        return [
            op(input=x, seq_lengths=lengths, seq_dim=1),
            op(input=x, seq_lengths=tf.cast(lengths, "int64"), seq_dim=0, batch_dim=2),
        ]

    yield Call(function, [sample(dtype, 4, 19, 4), ints(0, 4, 1, 3)])


@failure("turn", sample("float32", 2, 3), ints(1, 4))
def sequence_too_long(x, lengths):
    return tf.reverse_sequence(x, lengths, 1, name="turn")


def slice_operands(index):
    """The operands and masks of the StridedSlice that `x[index]` makes."""
    with tf.Graph().as_default():
        op = tf.compat.v1.placeholder("float32")[index].op
    masks = ["begin", "end", "ellipsis", "new_axis", "shrink_axis"]
    return dict(
        zip(["begin", "end", "strides"], map(tf.get_static_value, op.inputs[1:]), strict=True)
    ) | {f"{mask}_mask": op.get_attr(f"{mask}_mask") for mask in masks}


INDICES = [
    np.s_[1:, ..., :4],
    np.s_[None, -1, ..., None, ::-2],
    np.s_[:, 3:0:-1, -2],
    np.s_[..., 4:1],
    np.s_[-100:100:3, :-1, 2::5],
    np.s_[:, 4:1:2],
]


@case("StridedSliceGrad", [*FEW, "string"])
def _(op, dtype):
    yield Call(
        lambda x: [op(shape=tf.shape(x), dy=x[i], **slice_operands(i)) for i in INDICES],
        [sample(dtype, 4, 5, 19)],
    )


@case("TensorStridedSliceUpdate", [*FEW, "string"])
def _(op, dtype):
    def function(x, y):
        updates = [(i, y[i]) for i in INDICES] + [
            (INDICES[0], y[0, 0, :4]),
            (INDICES[4], y[0, 0, 1]),
        ]
        return [op(input=x, value=value, **slice_operands(i)) for i, value in updates]

    yield Call(function, [sample(dtype, 4, 5, 19), sample(dtype, 4, 5, 19, seed=1)[::-1].copy()])


@case("XlaDynamicSlice XlaDynamicUpdateSlice", ["float32"])
def _(op, dtype):
    def function(x, block, starts):
        if op == "XlaDynamicSlice":
            return [xla.dynamic_slice(x, start, [2, 17]) for start in (starts, -starts, starts * 9)]
        return [
            xla.dynamic_update_slice(x, block, start) for start in (starts, -starts, starts * 9)
        ]

    inputs = [sample(dtype, 5, 30), sample(dtype, 2, 17), ints(1, 3)]
    yield Call(function, inputs, tf.function(function, jit_compile=True))


BANDS = [0, 2, -1, (-2, 1), (1, 2), (-3, -1)]


def versions(op):
    if name_of(op).endswith("V2"):
        return [(k, {}) for k in BANDS[2:4]]
    aligns = ["LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]
    return [(k, {}) for k in BANDS] + [((-2, 3), {"align": align}) for align in aligns]


def diagonals(x, k):
    # TensorFlow's shape inference refuses diagonals of unknown length.
    x = tf.ensure_shape(x, [2, 4, 6])
    return ops.MatrixDiagPartV3(input=x, k=k, padding_value=x[0, 0, 0])


@case("MatrixDiagPartV2 MatrixDiagPartV3", FEW)
def _(op, dtype):
    yield Call(
        lambda x: [op(input=x, k=k, padding_value=x[0, 0, 1], **a) for k, a in versions(op)],
        [sample(dtype, 2, 4, 6)],
    )


@case("MatrixSetDiagV2 MatrixSetDiagV3", FEW)
def _(op, dtype):
    yield Call(
        lambda x, y: [
            op(input=tf.ensure_shape(x, [2, 4, 6]), diagonal=diagonals(y, k), k=k, **a)
            for k, a in versions(op)
        ],
        [sample(dtype, 2, 4, 6), sample(dtype, 2, 4, 6, seed=1)],
    )


@case("MatrixDiagV2 MatrixDiagV3", FEW)
def _(op, dtype):
    def function(x):
        def make(k, rows, columns, **attrs):
            return positional(op, **attrs)(diagonals(x, k), k, rows, columns, x[0, 0, 1])

        sized = [make(1, *sizes) for sizes in [(4, 9), (-1, 7), (6, -1)]]
        return [*sized, *(make(k, -1, -1, **attrs) for k, attrs in versions(op))]

    yield Call(function, [sample(dtype, 2, 4, 6)])


@case("Diag DiagPart MatrixDiag MatrixDiagPart MatrixSetDiag", FEW)
def _(op, dtype):
    shapes = {ops.DiagPart: [(2, 3, 2, 3)], ops.MatrixSetDiag: [(2, 5, 3), (2, 3)]}
    yield Call(positional(op), [sample(dtype, *shape) for shape in shapes.get(op, [(3, 5)])])
    if op in (ops.MatrixDiag, ops.MatrixDiagPart):
        yield Call(positional(op), [sample(dtype, 2, 0)])


@failure("band", sample("float32", 3, 4))
def no_such_diagonal(x):
    return ops.MatrixDiagPartV3(input=x, k=4, padding_value=0.0, name="band")
