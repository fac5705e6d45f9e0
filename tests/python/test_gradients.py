"""The graphs that TensorFlow derives for gradients, whose shapes and axes are computed."""

import pytest
import tensorflow as tf

from differential import Traced, assert_same, compare, eager, sample

IMAGES = (8, 6, 7, 4)


def normalized(x, scale):
    return tf.compat.v1.nn.fused_batch_norm(x, scale, -scale)[0]


FUNCTIONS = {
    "broadcasting": (lambda x, y, z: (x * y - z) / (y * y + 1), (4, 1, 5), (3, 5), (5,)),
    "equal shapes": (
        lambda x, y: tf.maximum(x, y) + tf.math.squared_difference(x, y),
        (4, 5),
        (4, 5),
    ),
    "select": (lambda x, y: tf.where(x > 0, x, y), (4, 5), (5,)),
    "broadcast to": (lambda x, y: tf.broadcast_to(x, tf.shape(y)) * y, (1, 5), (2, 4, 5)),
    "batched product": (tf.matmul, (2, 3, 4, 5), (1, 5, 6)),
    "einsum": (lambda x, y: tf.einsum("...ij,jk->...ik", x, y), (2, 4, 5), (5, 6)),
    "sums": (lambda x: tf.reduce_sum(x, 1) * tf.reduce_mean(x) + tf.reduce_max(x, [-2]), (3, 4, 5)),
    "product": (lambda x: tf.reduce_prod(x, [0, 2]), (2, 4, 3)),
    "moments": (
        lambda x: tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, None, 1.0)[0],
        (4, 5),
    ),
    "softmax": (lambda x: tf.nn.softmax(x, 0) * tf.nn.log_softmax(x), (4, 5)),
    "joining": (lambda x, y: tf.stack(tf.split(tf.concat([x, y, x], -1), 3, -1)), (2, 4), (2, 1)),
    "slicing": (lambda x: x[1:, ::-2] * tf.slice(x, [0, 1], [3, 3]) + x[-1, 0], (4, 5)),
    "padding": (lambda x: tf.pad(tf.pad(x, [[1, 2], [0, 3]], "REFLECT"), [[1, 0], [2, 2]]), (4, 5)),
    "tiling": (lambda x: tf.transpose(tf.tile(x, [2, 3])), (4, 5)),
    "gathering": (lambda x: tf.gather(x, [[1, 1], [3, 0]], axis=1), (4, 5)),
    "convolution": (
        lambda x, w: tf.nn.max_pool2d(tf.nn.conv2d(x, w, 1, "SAME"), 2, 2, "SAME"),
        IMAGES,
        (3, 3, 4, 5),
    ),
    "separable": (
        lambda x, d, p: tf.nn.separable_conv2d(x, d, p, [1, 2, 2, 1], "VALID"),
        IMAGES,
        (3, 3, 4, 2),
        (1, 1, 8, 5),
    ),
    "transposed": (
        lambda x, w: tf.nn.conv2d_transpose(x, w, [8, 12, 14, 5], 2),
        IMAGES,
        (3, 3, 5, 4),
    ),
    "batch normalization": (normalized, IMAGES, (4,)),
    "resizing": (lambda x: tf.image.resize(tf.nn.avg_pool2d(x, 3, 2, "SAME"), [5, 9]), IMAGES),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients(name, tmp_path):
    function, *shapes = FUNCTIONS[name]

    def gradients(*xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            loss = tf.reduce_sum(tf.sin(function(*xs)))
        return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, xs)]

    inputs = [sample("float32", *shape, seed=i, low=-1, high=1) for i, shape in enumerate(shapes)]
    compare(gradients, inputs, tmp_path, modes=["exact", "symbolic"], tolerance=10)


def test_filter_gradient_for_any_batch(tmp_path):
    def function(x, g):
        x, g = tf.ensure_shape(x, [None, 6, 7, 4]), tf.ensure_shape(g, [None, 6, 7, 5])
        return tf.compat.v1.nn.conv2d_backprop_filter(x, [3, 3, 4, 5], g, [1] * 4, "SAME")

    for batch in (0, 1, 19):
        inputs = [sample("float32", batch, 6, 7, channels) for channels in (4, 5)]
        traced = Traced(function, inputs, tmp_path)
        model = traced.load()
        model.prepare(x0=(None, 6, 7, 4), x1=(None, 6, 7, 5))
        got = model(x0=inputs[0], x1=inputs[1])[traced.fetch[0]]
        assert_same(got, eager(function, inputs)[0], f"batch {batch}", 30)
