"""Operands that are sizes, with values that are found only while the model runs."""

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import Traced, assert_same, compare, eager, sample

ops = tf.raw_ops


def late(function):
    """Gives `function` integers that are computed from data, so that none can be specialized on."""
    return lambda x, numbers: function(x, *tf.unstack(tf.cast(tf.floor(numbers), "int32"), 2))


def summed_down(x, rows, columns):
    """What the gradient of a broadcast does."""
    shape = tf.stack([rows, columns])
    axes, _ = ops.BroadcastGradientArgs(s0=shape, s1=tf.shape(x))
    return tf.reshape(tf.reduce_sum(x, axes), shape)


def range_of_floats(x, limit, step):
    return tf.range(0.25, tf.cast(limit, "float32"), tf.cast(step, "float32") / 2)


def resized(x, height, width):
    return ops.ResizeBilinear(images=x[None, ..., None], size=[height, width], align_corners=True)


# A function of a [4, 6] matrix and two integers, pairs that it takes, and pairs that it refuses.
FUNCTIONS = {
    "index": (lambda x, i, j: (x[i], x[i, j]), [(0, 5), (-1, -6), (3, 0)], [(4, 0), (0, -7)]),
    "range of indices": (
        lambda x, i, j: (x[:, i:j], x[:i], x[:, j:i:-2]),
        [(1, 4), (-5, -1), (4, 1), (-100, 100), (0, 0)],
        [],
    ),
    "update": (
        lambda x, i, j: ops.TensorStridedSliceUpdate(
            input=x, begin=[i, j], end=[4, 6], strides=[1, 2], value=-x[i:, j::2]
        ),
        [(1, 1), (-1, -4), (4, 6)],
        [],
    ),
    "slice": (
        lambda x, i, n: tf.slice(x, [1, i], [-1, n]),
        [(2, 3), (2, -1), (6, 0)],
        [(2, 5), (0, -2)],
    ),
    "reshape": (
        lambda x, a, b: tf.reshape(x, [a, b]),
        [(3, 8), (-1, 2), (24, -1)],
        [(-1, -1), (5, -1), (0, -1), (-2, -12)],
    ),
    "reshape with numbers": (
        lambda x, a, b: (
            tf.reshape(x, [a, 3]),
            tf.reshape(x, [b, -1]),
            tf.reshape(x[:0], [b - 2, -1]),
        ),
        [(8, 3), (-1, 2)],
        [(7, 3), (8, 5), (8, -1)],
    ),
    "split": (
        lambda x, a, b: tf.split(x, tf.stack([a, b, 1]), 1, num=3),
        [(2, 3), (-1, 5), (1, -1)],
        [(-1, -1), (2, 2), (9, -1)],
    ),
    "range": (
        lambda x, limit, step: tf.range(1, limit, step),
        [(9, 3), (-7, -2), (1, 5)],
        [(9, 0), (9, -1)],
    ),
    "range of floats": (range_of_floats, [(9, 3), (-7, -2)], [(9, 0), (9, -1)]),
    "tile": (lambda x, a, b: tf.tile(x, [a, b]), [(2, 3), (0, 1), (1, 1)], [(-1, 1)]),
    "pad": (lambda x, a, b: tf.pad(x, [[a, 1], [b, a]]), [(2, 3), (0, 0)], [(-1, 1)]),
    "fill": (lambda x, a, b: tf.fill([a, b], x[0, 0]), [(2, 19), (0, 3)], [(-1, 1)]),
    "one hot": (lambda x, i, depth: tf.one_hot([i, 1], depth), [(2, 19), (3, 0)], [(0, -1)]),
    "linspace": (
        lambda x, n, _: ops.LinSpace(start=x[0, 0], stop=x[0, 1], num=n),
        [(1, 0), (19, 0)],
        [(0, 0)],
    ),
    "resize": (resized, [(9, 3), (1, 6)], [(0, 3)]),
    "gradient of a broadcast": (summed_down, [(4, 6), (1, 6), (4, 1), (1, 1)], [(2, 6)]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(4, 6), (None, None)])
def test_one_variant_takes_every_value(name, shape, tmp_path):
    function, taken, refused = FUNCTIONS[name]
    x = sample("float32", 4, 6)
    traced = Traced(late(function), [x, np.float32([0, 0])], tmp_path)
    model = traced.load()
    model.prepare(
        **{name: size for name, size in [("x0", shape), ("x1", (2,))] if name in model.inputs}
    )

    def run(numbers):
        inputs = {"x0": x, "x1": np.float32(numbers)}
        outputs = model(**{name: inputs[name] for name in model.inputs})
        return [outputs[name] for name in traced.fetch]

    for numbers in taken:
        wanted = eager(late(function), [x, np.float32(numbers)])
        for ours, theirs in zip(run(numbers), wanted, strict=True):
            assert_same(ours, theirs, str(numbers))
    for numbers in refused:
        with pytest.raises(tf.errors.OpError):
            eager(late(function), [x, np.float32(numbers)])
        with pytest.raises((headrace.RunError, headrace.InputError)):
            run(numbers)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_filter_whose_size_is_late(padding, tmp_path):
    def function(image, weights, sizes):
        height, width = tf.unstack(tf.cast(sizes, "int32"), 2)
        weights = tf.ensure_shape(weights, [5, 5, 3, 2])[:height, :width]
        return (
            tf.nn.conv2d(image, weights, [2, 1], padding),
            tf.nn.conv2d(image, weights, 1, padding, dilations=2),
            tf.nn.depthwise_conv2d(image, weights, [1, 1, 1, 1], padding),
        )

    inputs = [sample("float32", 2, 9, 8, 3), sample("float32", 5, 5, 3, 2), np.float32([4, 3])]
    compare(function, inputs, tmp_path, tolerance=4)
