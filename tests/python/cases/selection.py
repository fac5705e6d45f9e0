"""Ops whose results' sizes depend on the data."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import HOST_MODES, Call, awkward, case, failure, ops, positional


def on_host(function, *inputs, **options):
    return Call(function, list(inputs), modes=HOST_MODES, **options)


def with_repeats(dtype, *shape, seed=0):
    pool = sample(dtype, 4)
    return pool[sample("int32", *shape, seed=seed, low=0)]


@case("Where", ["bool", "float32", "int64"])
def _(op, dtype):
    x = sample(dtype, 3, 4, 5) if dtype == "bool" else awkward(dtype)[None]
    yield on_host(lambda x: [op(condition=part) for part in (x, x[0], x[0, 0])], x)
    if dtype == "bool":
        for flags in [np.zeros((2, 3), bool), np.ones((2, 3), bool), np.ones((2, 0), bool)]:
            yield on_host(positional(op), flags)


@case("Unique UniqueWithCounts", ["int32", "int64", "float32", "string", "bool"])
def _(op, dtype):
    yield on_host(positional(op), with_repeats(dtype, 30))
    if dtype == "float32":
        yield on_host(positional(op, out_idx=tf.int64), np.tile(awkward(dtype).ravel(), 2))
        yield on_host(positional(op), sample(dtype, 0))
    if dtype == "int64":
        yield on_host(positional(op), sample(dtype, 5000, high=3000) << 32)


@case("UniqueV2 UniqueWithCountsV2", ["int64", "float32", "string"])
def _(op, dtype):
    def every_axis(x):
        flat = op(x=x[0, :, 0], axis=tf.constant([], tf.int32))
        return [flat, op(x=x, axis=[0]), op(x=x, axis=[-2])]

    yield on_host(every_axis, with_repeats(dtype, 2, 40, 1))


@case("ListDiff", ["int32", "float32", "string"])
def _(op, dtype):
    yield on_host(
        lambda x, y: [op(x=x, y=y), op(x=x, y=y[:0], out_idx=tf.int64), op(x=x, y=x)],
        with_repeats(dtype, 20),
        with_repeats(dtype, 2, seed=1),
    )


@case("DynamicPartition", ["float32", "uint8", "string"])
def _(op, dtype):
    def every_rank(x, parts):
        return [
            op(data=x, partitions=p, num_partitions=5) for p in (parts, parts[:, 0], parts[0, 0])
        ]

    yield on_host(every_rank, sample(dtype, 4, 3, 2), sample("int32", 4, 3, low=0))


def boxes(*shape):
    """Corners in either order, with some boxes that have no area."""
    corners = sample("float32", *shape, 4, low=-0.2, high=1.2)
    corners.reshape(-1, 4)[::11, 0] = corners.reshape(-1, 4)[::11, 2]
    return corners


@case(" ".join(f"NonMaxSuppression{v}" for v in ["", "V2", "V3", "V4", "V5"]), ["float32"])
def _(op, dtype):
    def every_way(b, s):
        if op is ops.NonMaxSuppression:
            return [positional(op)(b, s, 9), positional(op, iou_threshold=0.1)(b, s, 99)]
        count = {ops.NonMaxSuppressionV2: 2, ops.NonMaxSuppressionV5: 4}.get(op, 3)
        settings = [
            (9, 0.5, -1.0, 0.0),
            (99, 0.1, 0.3, 0.0),
            (0, 0.5, 0.0, 0.0),
            (99, 1.0, 0.2, 0.3),
        ]
        results = [positional(op)(b, s, *each[:count]) for each in settings]
        if op in (ops.NonMaxSuppressionV4, ops.NonMaxSuppressionV5):
            results.append(positional(op, pad_to_max_output_size=True)(b, s, *settings[1][:count]))
        return results

    for count in (70, 0):
        yield on_host(every_way, boxes(count), np.round(sample(dtype, count, low=0, high=1), 1))


@case("CombinedNonMaxSuppression", ["float32"])
def _(op, dtype):
    def every_way(b, s):
        return [
            positional(op)(b, s, 4, 9, 0.4, 0.1),
            positional(op, clip_boxes=False)(b[:, :, :1], s, 30, 80, 0.2, 0.5),
            positional(op, pad_per_class=True)(b, s, 2, 9, 0.4, 0.95),
        ]

    yield on_host(every_way, boxes(2, 30, 3), sample(dtype, 2, 30, 3, low=0, high=1))


@case("CTCGreedyDecoder", ["float32", "float64"])
def _(op, dtype):
    yield on_host(
        lambda x, n: [
            positional(op)(x, n),
            positional(op, merge_repeated=True, blank_index=0)(x, n),
        ],
        sample(dtype, 20, 3, 4),
        np.int32([20, 0, 13]),
    )


@case("CTCBeamSearchDecoder", ["float32", "float64"])
def _(op, dtype):
    yield on_host(
        lambda x, n: [
            positional(op, beam_width=width, top_paths=paths, merge_repeated=merges)(x, n)
            for width, paths, merges in [(1, 1, False), (3, 3, True), (40, 2, False)]
        ],
        sample(dtype, 20, 9, 5),
        np.int32([20, 2, 13, *[20] * 6]),
        # TensorFlow adds probabilities in float32, whatever the type.
        tolerance=1e5 if dtype == "float64" else 1,
    )


@failure("split", sample("float32", 3), np.int32([0, 2, 1]))
def partition_past_the_last(x, parts):
    return tf.dynamic_partition(x, parts, 2, name="split")


@failure("keep", boxes(3), sample("float32", 3), np.array(1.5, "float32"))
def overlap_above_one(b, s, overlap):
    return positional(ops.NonMaxSuppressionV2, name="keep")(b, s, 2, overlap)


@failure("decode", sample("float32", 4, 1, 3), np.int32([5]))
def sequence_longer_than_its_scores(x, lengths):
    return ops.CTCGreedyDecoder(inputs=x, sequence_length=lengths, name="decode")
