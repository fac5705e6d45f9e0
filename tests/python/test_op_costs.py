"""Ops whose work and memory must follow what they need, and not the size of what they are given."""

import numpy as np
import pytest
import tensorflow as tf

from differential import Traced, compare, kernels, sample

COMPILED = ["exact", "symbolic"]


def arena_bytes(traced, *inputs):
    return traced.load().explain(**{f"x{i}": x for i, x in enumerate(inputs)})["arena_bytes"]


def test_shrinking_a_photo_reads_only_a_part_of_it(tmp_path):
    def shrink(photo):
        scaled = tf.cast(photo, "float32") / 255 - 0.5
        methods = ["bilinear", "nearest", "bicubic", "lanczos3"]
        return [
            *(tf.image.resize(photo, [7, 9], method) for method in methods),
            tf.image.resize(scaled, [7, 9]),
            tf.image.crop_and_resize(scaled, [[0.1, 0.2, 0.9, 0.7]], [0], [5, 6]),
        ]

    photo = sample("uint8", 1, 1400, 500, 3, high=255)
    traced = compare(shrink, [photo], tmp_path, modes=COMPILED, tolerance=10)
    assert arena_bytes(traced, photo) < photo.nbytes / 2


def test_slices_of_an_elementwise_value_compute_only_their_part(tmp_path):
    def ends(x):
        y = tf.exp(x) * x
        return y[:2], y[-3:, 1:], tf.gather(y, [5, 900], axis=0)

    x = sample("float32", 1000, 64)
    traced = compare(ends, [x], tmp_path, modes=COMPILED)
    assert sum(kernel["flops"] for kernel in kernels(traced, x)) < x.size / 10


@pytest.mark.parametrize(
    ("pool", "shape", "size"),
    [
        (tf.nn.max_pool2d, (2, 20, 21, 16), 13),
        (tf.nn.max_pool2d, (1, 50, 40, 1), 35),
        (tf.nn.avg_pool2d, (1, 50, 40, 3), 35),
        (tf.nn.avg_pool3d, (1, 9, 8, 10, 8), 5),
        (tf.nn.max_pool3d, (1, 9, 8, 10, 8), 4),
    ],
)
def test_a_pools_gradient_keeps_no_copy_for_each_tap(pool, shape, size, tmp_path):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = pool(x, size, 1, "SAME")
        return tape.gradient(y, x, y)

    x = sample("int32", *shape, low=0, high=200).astype("float32")
    traced = compare(gradient, [x], tmp_path, modes=COMPILED, tolerance=4)
    assert arena_bytes(traced, x) < 12 * x.nbytes


def test_complex64_is_compiled(tmp_path):
    def filtered(z, w):
        y = tf.concat([z[:, ::-1] * w + (1 - 2j), tf.exp(z) / tf.math.conj(w)], 1)
        y = tf.where(tf.equal(y, y[:1]), -y, y)
        return y, abs(y), tf.reduce_sum(y, 0), tf.matmul(y, y, transpose_b=True)

    inputs = [sample("complex64", 5, 19, seed=seed) for seed in range(2)]
    assert kernels(compare(filtered, inputs, tmp_path, tolerance=10), *inputs)


def test_functions_of_complex64_are_compiled(tmp_path):
    names = ["sqrt", "log", "log1p", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh"]

    def ours(z, w):
        results = [getattr(tf.math, name)(z) for name in names]
        return *results, tf.math.rsqrt(z), tf.sigmoid(z), tf.pow(z, w)

    def exact(z, w):
        z = z.astype("c16")
        results = [getattr(np, name)(z) for name in names]
        return *results, 1 / np.sqrt(z), 1 / (1 + np.exp(-z)), z**w

    parts = np.float32([0, 1e-30, 1e-4, 0.3, 1, 1.0001, 3, 40, 80])
    parts = np.concatenate([parts, -parts])
    z = np.stack(np.meshgrid(parts, parts), -1).view("c8").ravel()
    z = z[(z != 0) & (z != -1)]
    w = sample("complex64", z.size, low=-1, high=1)
    traced = Traced(ours, [z, w], tmp_path)
    assert kernels(traced, z, w)
    for index, (got, wanted) in enumerate(zip(traced.run([z, w]), exact(z, w), strict=True)):
        np.testing.assert_allclose(got, wanted, 2e-7, 1e-15, err_msg=f"output {index}")
    zeros = np.zeros(3, "c8")
    compare(lambda z, w: (tf.sqrt(z), z**w), [zeros, np.complex64([0, 2, 0.5 + 1j])], tmp_path)


def test_complex64_at_the_ends_of_its_range(tmp_path):
    z = np.complex64([3e38 + 1e38j, 3e-30 - 4e-30j, 1 + 1j, 2 - 1j, complex(np.inf, np.nan)])
    w = np.complex64([1e38 - 2e38j, 1e-30j, np.inf, 2, 1])
    wanted = np.complex64([0.2 + 1.4j, -4 - 3j, 0, 1 - 0.5j]), np.abs(z)
    compare(
        lambda z, w: ((z / w)[:4], abs(z)),
        [z, w],
        tmp_path,
        lambda z, w: [tf.constant(part) for part in wanted],
    )
