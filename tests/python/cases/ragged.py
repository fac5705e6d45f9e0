"""Ops on ragged tensors."""

import numpy as np
import tensorflow as tf

from cases.sparse import typed
from differential import sample
from op_cases import MOVED, Call, case, failure, ops

OUTER, INNER = np.int64([0, 2, 2, 5]), np.int64([0, 3, 3, 4, 6, 7])
ROW_IDS = np.int64([0, 0, 0, 2, 3, 3, 4])


@case("RaggedTensorToTensor", MOVED)
def _(op, dtype):
    def dense(shape, values, default, **partitions):
        kinds = [name.rstrip("_").upper() for name in partitions]
        return op(
            shape=shape,
            values=values,
            default_value=default,
            row_partition_tensors=list(partitions.values()),
            row_partition_types=kinds,
        )

    def function(outer, inner, rows, values, shape):
        column, count = values[:, 0, 0], tf.size(inner, tf.int64)
        return [
            dense(-1, column, column[1], row_splits=inner),
            dense(-1, column[:0], column[1], row_splits=inner[:1]),
            dense([-1, 2], column, column[1], first_dim_size=count, value_rowids=rows),
            dense(shape, column, column[1], row_splits=inner),
            dense([4, 2, -1, 2, -1], values, values[0, :, :1], row_splits=outer, row_splits_=inner),
            dense(-1, values, values[0], row_splits=outer, value_rowids=rows),
        ]

    yield typed(dtype, function, OUTER, INNER, ROW_IDS, sample(dtype, 7, 2, 3), np.int32([3, 5]))


@case("RaggedTensorToSparse", ["float32", "string", "bool"])
def _(op, dtype):
    def function(outer, inner, values):
        return [
            op(rt_nested_splits=[outer, inner], rt_dense_values=values),
            op(rt_nested_splits=[tf.cast(inner, tf.int32)], rt_dense_values=values[:, 0, 0]),
            op(rt_nested_splits=[inner * 0], rt_dense_values=values[:0]),
        ]

    yield typed(dtype, function, OUTER, INNER, sample(dtype, 7, 2, 3))


@case("RaggedRange", ["float32", "float64", "int32", "int64"])
def _(op, dtype):
    def function(starts, limits, deltas):
        return [
            op(starts=starts, limits=limits, deltas=deltas),
            op(starts=starts[0], limits=limits, deltas=deltas[0], Tsplits=tf.int32),
            op(starts=starts[0], limits=limits[0], deltas=deltas[0]),
        ]

    columns = [[0, 5, 9, 3, -2], [7, 2, -3, 3, 20], [1.1, 1, -4, 2, 7.3]]
    yield typed(dtype, function, *(np.array(column).astype(dtype) for column in columns))


@case("RaggedGather", ["float32", "string", "uint8"])
def _(op, dtype):
    def function(outer, inner, values, rows):
        return [
            op(
                params_nested_splits=splits,
                params_dense_values=values,
                indices=indices,
                OUTPUT_RAGGED_RANK=len(splits) + len(indices.shape) - 1,
            )
            for splits in ([inner], [outer, inner])
            for indices in (rows, rows[0], rows[0, 0], rows[0, :0])
        ]

    yield typed(
        dtype, function, OUTER, INNER, sample(dtype, 7, 2), np.int32([[2, 0, 2], [1, 1, 0]])
    )


@case("RaggedTensorToVariant RaggedTensorFromVariant", ["float32", "string"])
def _(op, dtype):
    def encode(splits, values, batched):
        return ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=values, batched_input=batched
        )

    def decode(variants, own, total):
        return ops.RaggedTensorFromVariant(
            encoded_ragged=variants, input_ragged_rank=own, output_ragged_rank=total, Tvalues=dtype
        )

    def function(outer, inner, values):
        rows = encode([inner], values, True)
        return [
            decode(encode([outer, inner], values, False), 2, 2),
            decode(encode([outer, inner], values, True), -1, 2),
            decode(encode([], values, False), 0, 0),
            decode(rows, 0, 1),
            decode(rows[3], 0, 0),
            decode(tf.reshape(rows[:4], [2, 2]), 0, 2),
        ]

    yield typed(dtype, function, OUTER, INNER, sample(dtype, 7, 2))


@failure("pick", INNER, sample("float32", 7), np.int32([5]))
def ragged_row_is_outside(splits, values, rows):
    return ops.RaggedGather(
        params_nested_splits=[splits],
        params_dense_values=values,
        indices=rows,
        OUTPUT_RAGGED_RANK=1,
        name="pick",
    )


@failure("convert", INNER, sample("float32", 6))
def ragged_splits_pass_the_values(splits, values):
    return ops.RaggedTensorToSparse(
        rt_nested_splits=[splits], rt_dense_values=values, name="convert"
    )


@failure("count", np.int32([1, 0]))
def ragged_range_has_no_step(deltas):
    return ops.RaggedRange(starts=0, limits=3, deltas=deltas, name="count")


@failure("convert", np.int64([1, 0, 1]))
def ragged_row_ids_out_of_order(rows):
    return ops.RaggedTensorToTensor(
        shape=np.int64(-1),
        values=[1.0, 2.0, 3.0],
        default_value=0.0,
        row_partition_tensors=[np.int64(2), rows],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
        name="convert",
    )


@case("RaggedTensorToVariantGradient", ["float32"])
def _(op, dtype):
    def function(splits, values):
        rows = ops.RaggedTensorToVariant(
            rt_nested_splits=[splits], rt_dense_values=values, batched_input=True
        )
        shape = tf.shape(values)
        return op(
            encoded_ragged_grad=rows, row_splits=splits, dense_values_shape=shape, Tvalues=dtype
        )

    yield Call(function, [np.int64([0, 2, 2, 5]), sample(dtype, 5, 3)], modes=["exact", "symbolic"])

    def through_rows(splits, values):
        with tf.GradientTape() as tape:
            tape.watch(values)
            spec = tf.RaggedTensorSpec([None, 3], dtype, ragged_rank=0)
            rows = tf.RaggedTensor.from_row_splits(tf.ensure_shape(values, [None, 3]), splits)
            mapped = tf.map_fn(lambda row: row * tf.reduce_sum(row), rows, fn_output_signature=spec)
            loss = tf.reduce_sum(tf.sin(mapped.flat_values))
        return tape.gradient(loss, values)

    def used_twice(splits, values):
        with tf.GradientTape() as tape:
            tape.watch(values)
            whole = ops.RaggedTensorToVariant(
                rt_nested_splits=[splits], rt_dense_values=values, batched_input=False
            )
            ranks = {"input_ragged_rank": 1, "output_ragged_rank": 1, "Tvalues": dtype}
            a, b = (ops.RaggedTensorFromVariant(encoded_ragged=whole, **ranks)[1] for _ in "ab")
            loss = tf.sin(a) * b
        return tape.gradient(loss, values)

    inputs = [np.int64([0, 2, 2, 5]), sample(dtype, 5, 3, low=-1, high=1)]
    for gradient in (through_rows, used_twice):
        yield Call(gradient, inputs, tf.function(gradient, autograph=False), 4, ["symbolic"])
