"""Float32 sums of many terms of one sign stay within the documented bound of the exact sum."""

import numpy as np
import pytest
import tensorflow as tf

from differential import Traced, eager, sample

BOUND = 1e-5
LONG = 1_000_003


def like_values(*shape):
    """These round the same way at each step, so a running sum drifts as fast as it can."""
    return np.full(shape, 0.7301, np.float32)


def one_large_value(*shape):
    """Each of the others is too small to change a running sum that has the first."""
    values = np.full(shape, 5.9e-8, np.float32)
    values.flat[0] = 1
    return values


def attention(scores, values):
    return tf.nn.softmax(scores) @ values


def layer_norm(x):
    return (x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True)))[:, :4]


def filter_gradient(x, y):
    return tf.compat.v1.nn.conv2d_backprop_filter(x, [3, 3, 2, 2], y, [1] * 4, "SAME")


def depthwise_filter_gradient(x, y):
    return tf.nn.depthwise_conv2d_backprop_filter(x, [2, 2, 2, 1], y, [1] * 4, "SAME")


def ones(x, *shape):
    return tf.ones(shape, x.dtype)


def positions(x):
    return tf.range(tf.shape(x)[0])


SUMS = {
    "vector": (tf.reduce_sum, [4 * LONG]),
    "rows": (lambda x: tf.reduce_mean(x, 1), [3, LONG]),
    "columns": (lambda x: tf.reduce_sum(x, 0), [100_003, 37]),
    "short_rows_of_a_batch": (lambda x: tf.reduce_sum(x, [0, 2]), [300_001, 3, 5]),
    "image": (lambda x: tf.reduce_mean(x, [0, 1, 2]), [500, 31, 33, 3]),
    "softmax": (lambda x: tf.nn.softmax(tf.concat([x[:, :1] + 1, x], 1))[:, :4], [2, LONG]),
    "norm": (layer_norm, [2, LONG]),
    "product": (lambda a, b: tf.matmul(a, b, True), [300_007, 7], [300_007, 18]),
    "frozen_product": (lambda x: x @ ones(x, 100_000, 20), [15, 100_000]),
    "short_frozen_product": (lambda x: x @ ones(x, 10_002, 20), [1, 10_002]),
    "attention": (attention, [2, 8, 100_003], [2, 100_003, 8]),
    "convolution": (lambda x: tf.nn.conv2d(x, ones(x, 3, 3, 2000, 9), 1, "SAME"), [1, 8, 8, 2000]),
    "long_filter": (lambda x: tf.nn.conv1d(x, ones(x, 30_000, 1, 2), 1, "VALID"), [1, 30_003, 1]),
    "filter_gradient": (filter_gradient, [8, 150, 150, 2], [8, 150, 150, 2]),
    "filter_gradient_of_one_image": (filter_gradient, [1, 400, 400, 2], [1, 400, 400, 2]),
    "depthwise_filter_gradient": (depthwise_filter_gradient, *[[2, 300, 300, 2]] * 2),
    "pool": (lambda x: tf.nn.avg_pool2d(x, 200, 1, "VALID"), [1, 201, 202, 3]),
    "segments": (lambda x: tf.math.segment_sum(x, positions(x) // 400_000 * 2), [LONG]),
    "unsorted_segments": (
        lambda x: tf.math.unsorted_segment_sum(x, positions(x) % 3 - 1, 1000),
        [30_000, 520],
    ),
    "many_rising_runs": (
        lambda x: tf.math.unsorted_segment_sum(x, positions(x) % 500, 500),
        [LONG],
    ),
    "few_rising_runs": (
        lambda x: tf.math.unsorted_segment_sum(x, positions(x) % 50_000, 50_000),
        [LONG],
    ),
    "sparse_segments": (
        lambda x: tf.sparse.segment_mean(x, positions(x), positions(x) // 400_000),
        [LONG, 2],
    ),
    "bins": (lambda x: tf.math.bincount(positions(x) % 2, x), [LONG]),
}


@pytest.mark.parametrize("name", SUMS)
def test_the_error_is_within_the_bound(name, tmp_path):
    function, *shapes = SUMS[name]
    spread = [sample("float32", *shape, low=100, high=101) for shape in shapes]
    traced = Traced(function, spread, tmp_path)
    exact, symbolic = traced.load(), traced.load()
    symbolic.prepare(**{f"x{i}": (None,) * len(shape) for i, shape in enumerate(shapes)})
    alike = [like_values(*shape) for shape in shapes]
    for inputs in (spread, alike, [one_large_value(*shapes[0]), *alike[1:]]):
        (wanted,) = eager(function, [np.float64(x) for x in inputs])
        for model in (exact, symbolic):
            got = model({f"x{i}": x for i, x in enumerate(inputs)})["y0:0"]
            np.testing.assert_allclose(got, wanted, BOUND)


@pytest.mark.parametrize("name", ["rows", "columns", "product", "segments"])
def test_an_infinity_in_an_early_block_stays_one(name, tmp_path):
    function, *shapes = SUMS[name]
    inputs = [like_values(*shape) for shape in shapes]
    inputs[0].flat[0] = np.inf
    (got,) = Traced(function, inputs, tmp_path).run(inputs)
    np.testing.assert_allclose(got, eager(function, [np.float64(x) for x in inputs])[0], BOUND)


def test_one_variant_is_right_on_both_sides_of_each_block(tmp_path):
    def sums(x):
        by_parity = tf.math.unsorted_segment_sum(x, positions(x) % 2, 2)
        return tf.reduce_sum(x, 0), tf.reduce_sum(x[:, 0]), tf.matmul(x, x, True), by_parity

    model = Traced(sums, [np.zeros((1, 9), np.float32)], tmp_path).load()
    model.prepare(x0=(None, 9))
    for length in [0, *(2**power + more for power in range(1, 15) for more in (-1, 0, 1))]:
        # Small integers add up exactly, so a term that is lost or doubled shows.
        x = np.float32(sample("int32", length, 9))
        for got, wanted in zip(model(x).values(), eager(sums, [x]), strict=True):
            np.testing.assert_array_equal(got, wanted)
