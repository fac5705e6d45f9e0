"""A decoder's steps: products of one row, and a cache that is read and updated where it lies."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import dynamic_update_slice

from differential import compare, kernels, sample, weights

COMPILED = ("exact", "symbolic", "narrow")


@pytest.mark.parametrize("rows, depth", [(1, 771), (2, 512), (1, 9001), (5, 1400), (49, 300)])
def test_few_rows_and_long_panels(rows, depth, tmp_path):
    def function(x):
        return tf.nn.relu(tf.matmul(x, weights(depth, 100)) + 1)

    compare(function, [sample("float32", rows, depth)], tmp_path, modes=COMPILED, tolerance=3)


def decode(update, queries):
    """As Hugging Face's `generate` does it, with keys and values stacked in one tensor."""

    def step(position, x, cache):
        keys, values = (
            tf.concat([old, new], 2) for old, new in zip(tf.unstack(cache), (x, -x), strict=True)
        )
        scores = tf.matmul(tf.tile(x, [1, 1, queries, 1]) / 8, keys, transpose_b=True)
        x = x + tf.reduce_mean(tf.matmul(tf.nn.softmax(scores), values), 2, keepdims=True)
        both = tf.stack([keys, values])
        return position + 1, x, update(both[:, :, :, :-1], both[:, :, :, -1:], position)

    def function(x, cache):
        x, cache = (
            tf.ensure_shape(x, [None, 3, 1, 16]),
            tf.ensure_shape(cache, [2, None, 3, 200, 16]),
        )
        shapes = [
            tf.TensorShape([]),
            tf.TensorShape([None, 3, 1, 16]),
            tf.TensorShape([2, None, 3, 200, 16]),
        ]
        return tf.while_loop(lambda i, *_: i < 9, step, [4, x, cache], shapes)[1:]

    return function


@pytest.mark.parametrize("batch, queries", [(1, 1), (3, 1), (2, 3)])
def test_a_step_does_not_copy_its_cache(batch, queries, tmp_path):
    def in_place(cache, row, position):
        return dynamic_update_slice(cache, row, tf.stack([0, 0, 0, position, 0]))

    def plain(cache, row, position):
        return tf.where(tf.range(200)[:, None] == position, row, cache)

    inputs = [sample("float32", batch, 3, 1, 16), sample("float32", 2, batch, 3, 200, 16)]
    traced = compare(decode(in_place, queries), inputs, tmp_path, decode(plain, queries), COMPILED)
    copies = [it for it in kernels(traced, *inputs) if it["kind"] in ("concat", "elementwise")]
    assert max(it["bytes"] for it in copies) < inputs[1].nbytes / 4


def test_slices_and_products_of_any_concatenation(tmp_path):
    def function(a, b, q):
        def joined(axis):
            return tf.concat([a, b * (axis + 2), a + axis], axis)

        wide = tf.concat([a, b], 1)
        return (
            joined(0)[1:-1],
            joined(1)[:, -2:],
            tf.reshape(joined(2), [-1, 3 * tf.shape(a)[2]])[3:5, 1:],
            tf.matmul(q, tf.concat([b, a], 1), transpose_b=True),
            tf.matmul(q[:, :, :1] * tf.ones_like(wide)[:, None, :, 0], tf.concat([a, -b], 1)),
            tf.matmul(tf.concat([q, q + 1], 0), tf.concat([a, b], 0), transpose_b=True),
            tf.concat(tf.unstack(tf.ensure_shape(a, [2, None, None]))[::-1], 0),
        )

    a, b = sample("float32", 2, 5, 7), sample("float32", 2, 5, 7, seed=1)
    b[1, 2, 3] = np.nan
    compare(function, [a, b, sample("float32", 2, 1, 7)], tmp_path)
