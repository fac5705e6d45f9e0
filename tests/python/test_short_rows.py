"""Rows and features that are too few to fill a vector."""

import numpy as np
import pytest
import tensorflow as tf

from differential import compare, frozen, kinds, sample, weights

COMPILED = ("exact", "symbolic", "narrow")


def of_rows(length, function):
    """Only the number of rows is left unknown."""
    return lambda x: function(tf.ensure_shape(x, [None, length]))


@pytest.mark.parametrize("length, rows", [(2, 1), (3, 301), (4, 7), (5, 64), (7, 139), (8, 275)])
def test_reductions_and_broadcasts(length, rows, tmp_path):
    def function(x):
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (
            tf.nn.softmax(x),
            (x - mean) * tf.math.rsqrt(variance + 1) * frozen(length),
            tf.argmax(x, 1),
            tf.reduce_min(x[:, 1:], 1),
            tf.reduce_any(x > 2.5, 1),
            x[:, :1] * frozen(length) + tf.cast(tf.range(length), "float32"),
            tf.where(x[:, -1:] > 0, x, tf.cast(tf.range(tf.shape(x)[0]), "float32")[:, None]),
        )

    x = sample("float32", rows, length)
    x[5::11, 1], x[6::13, 0], x[9::17] = np.nan, np.inf, 1
    compare(of_rows(length, function), [x], tmp_path, modes=COMPILED)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float64", "complex64"])
def test_every_width_of_element(dtype, tmp_path):
    def function(x):
        scaled = x * sample(dtype, 6, seed=1) + x[:, :1]
        return scaled, tf.reduce_sum(scaled, 1), x[:, ::2] + x[:, 3:], tf.reshape(x, [-1])[1::3]

    compare(of_rows(6, function), [sample(dtype, 83, 6)], tmp_path, modes=COMPILED, tolerance=3)


def test_the_channels_of_an_image(tmp_path):
    def function(image):
        x = (tf.cast(tf.ensure_shape(image, [None, None, None, 3]), "float32") - frozen(3)) / 9
        mixed = tf.nn.conv2d(x, frozen(1, 1, 3, 4), 1, "SAME")
        return tf.nn.softmax(mixed), tf.transpose(x, [0, 3, 1, 2]), tf.nn.depth_to_space(mixed, 2)

    compare(function, [sample("uint8", 2, 99, 101, 3, high=9)], tmp_path, modes=COMPILED)


@pytest.mark.parametrize(
    "filter_shape, strides, padding",
    [
        ((1, 1, 70, 1), 1, "SAME"),
        ((1, 1, 256, 2), 2, "VALID"),
        ((7, 7, 35, 3), 1, "SAME"),
        ((4, 5, 64, 1), 2, "SAME"),
    ],
)
def test_a_convolution_of_few_features_runs_along_its_channels(
    filter_shape, strides, padding, tmp_path
):
    def function(image):
        return tf.tanh(tf.nn.conv2d(image, weights(*filter_shape), strides, padding) + 1)

    image = sample("float32", 2, 19, 23, filter_shape[2])
    image[1, 4, 4, 5] = np.nan
    traced = compare(function, [image], tmp_path, modes=COMPILED, tolerance=3)
    assert "convolution" not in kinds(traced, image, cpu="avx2")
