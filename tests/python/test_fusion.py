"""Rules that spare a model kernels or work. Each case also runs on the reference evaluator."""

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import Traced, assert_same, compare, frozen, kernels, kinds, sample, weights


@pytest.mark.parametrize("size", [12, 13])
def test_a_stride_moves_up_through_a_residual_block(size, tmp_path):
    def blocks(x):
        y = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 12, 10), 1, "SAME") + frozen(10))
        y = tf.nn.relu(tf.nn.conv2d(y, weights(1, 1, 10, 12), 1, "SAME") + x)
        return tf.nn.conv2d(y, weights(1, 1, 12, 5), 2, "VALID"), tf.nn.max_pool2d(y, 1, 2, "SAME")

    x = sample("float32", 2, size, size + 3, 12)
    first = kernels(compare(blocks, [x], tmp_path), x)[0]
    pixels = 2 * -(-size // 2) * -(-(size + 3) // 2)
    assert first["flops"] == pytest.approx(pixels * 10 * 2 * 9 * 12, rel=0.05)


def test_a_stride_stays_where_another_op_reads_every_pixel(tmp_path):
    def block(x):
        y = tf.nn.conv2d(x, weights(3, 3, 12, 10), 1, "SAME")
        return tf.nn.conv2d(y, weights(1, 1, 10, 5), 2, "VALID"), y[:, 1::2, ::2], y[:, ::3]

    compare(block, [sample("float32", 2, 9, 8, 12)], tmp_path)


def test_projections_of_different_widths_are_one_product(tmp_path):
    def function(x):
        query, key = x @ weights(20, 9) + frozen(9), x @ weights(20, 9, seed=1)
        return tf.matmul(query, key, transpose_b=True) @ (x @ weights(20, 35) + frozen(35))

    x = sample("float32", 2, 7, 20)
    assert kinds(compare(function, [x], tmp_path, tolerance=20), x) == ["contraction"] * 3


def test_a_product_reads_slices_where_they_lie(tmp_path):
    def function(x, y):
        return tf.reshape(x[:, ::-1, 2:14], [2, 5, 3, 4]) @ tf.transpose(y, [1, 0])[1:9:2]

    inputs = [sample("float32", 2, 5, 17), sample("float32", 19, 9)]
    assert "contraction" in kinds(compare(function, inputs, tmp_path), *inputs)
    traced = compare(lambda x, y: x[1, :, 3:12] @ tf.transpose(y[::2]), inputs, tmp_path)
    assert kinds(traced, *inputs) == ["contraction"]


def test_branches_write_their_parts_of_a_concatenation(tmp_path):
    def inception(x):
        parts = [tf.nn.conv2d(x, weights(n, n, 12, 3 + 7 * n), 1, "SAME") for n in (1, 2, 5)]
        pooled = tf.nn.max_pool2d(x, 3, 1, "SAME")
        return tf.concat([tf.nn.relu(parts[2]), pooled, parts[0], parts[1]], 3), pooled

    x = sample("float32", 2, 6, 7, 12)
    assert sorted(kinds(compare(inception, [x], tmp_path), x)) == ["convolution"] * 3 + ["pool"]


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("batch", [1, 3])
def test_a_concatenation_of_products_and_inputs(axis, batch, tmp_path):
    def function(x):
        y = x @ weights(70, 70)
        return tf.concat([y, x, tf.tanh(y @ weights(70, 70, seed=1))], axis)

    compare(function, [sample("float32", batch, 90, 70)], tmp_path)


def test_pointwise_ops_with_several_results_are_one_kernel(tmp_path):
    def cell(gates, state):
        keep, write, show = (tf.sigmoid(gates[:, n * 21 : n * 21 + 21]) for n in range(3))
        state = keep * state + write
        return state, show * tf.tanh(state)

    inputs = [sample("float32", 5, 63), sample("float32", 5, 21)]
    assert kinds(compare(cell, inputs, tmp_path), *inputs) == ["elementwise"]


def test_a_result_that_is_read_out_of_step_ends_its_kernel(tmp_path):
    def function(x):
        y = tf.exp(x)
        return y, tf.tanh(y + tf.transpose(y)), y - y[::-1]

    x = sample("float32", 40, 40)
    assert len(kinds(compare(function, [x], tmp_path), x)) > 1


class Trainer(tf.Module):
    def __init__(self, checks):
        self.checks = checks
        self.w, self.m, self.v = (
            tf.Variable(sample("float32", 30, 50, seed=n, low=0), name=name)
            for n, name in enumerate("wmv")
        )

    @tf.function(input_signature=[tf.TensorSpec([8, 30]), tf.TensorSpec([8, 50])])
    def step(self, x, error):
        gradient = tf.matmul(x, error, transpose_a=True)
        backward = tf.matmul(error, self.w, transpose_b=True)
        if self.checks:
            gradient = tf.debugging.check_numerics(gradient, "the gradient")
        self.m.assign(0.9 * self.m + 0.1 * gradient)
        self.v.assign(0.99 * self.v + 0.01 * gradient * gradient)
        self.w.assign_sub(0.01 * self.m / (tf.sqrt(self.v) + 1e-3))
        return {"backward": backward}


@pytest.mark.parametrize("checks", [False, True])
def test_an_optimizer_updates_in_one_pass(checks, tmp_path):
    trainer = Trainer(checks)
    tf.saved_model.save(trainer, tmp_path, trainer.step)
    model = headrace.load(tmp_path, cache_dir="")
    batch = {"x": sample("float32", 8, 30), "error": sample("float32", 8, 50)}
    for _ in range(3):
        wanted = trainer.step(**batch)["backward"]
        np.testing.assert_allclose(model(**batch)["backward"], wanted, 1e-4, 1e-4)
    report = model.explain(**batch)
    assert all(variable["updated_in_place"] for variable in report["variables"])
    if checks:
        with pytest.raises(headrace.InputError, match="the gradient"):
            model(x=batch["x"] * np.nan, error=batch["error"])
    else:
        assert [kernel["kind"] for kernel in report["kernels"]] == ["contraction"] * 2
    for name in "wmv":
        np.testing.assert_allclose(model.variables[name], getattr(trainer, name), 1e-4, 1e-5)


def dilated(x, rate, padding, taps=3, depthwise=False):
    """As TensorFlow's layers write it, between SpaceToBatchND and BatchToSpaceND."""
    if depthwise:
        kernel = weights(taps, taps, x.shape[-1], 1)
        return tf.nn.depthwise_conv2d(x, kernel, [1] * 4, padding, dilations=rate)
    kernel = weights(*[taps] * len(rate), x.shape[-1], 5)
    return tf.nn.with_space_to_batch(
        x,
        rate,
        padding,
        lambda x, _, padding: tf.nn.convolution(x, kernel, padding=padding),
        filter_shape=kernel.shape,
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("sizes", "rate", "depthwise"),
    [((50,), [4], False), ((13, 17), [2, 3], False), ((16, 19), [3, 3], True)],
)
def test_blocks_of_the_batch_become_a_dilation(sizes, rate, depthwise, batch, padding, tmp_path):
    def layer(x):
        x = tf.ensure_shape(x, [None, *sizes, 12])
        return tf.nn.relu(dilated(x, rate, padding, depthwise=depthwise))

    x = sample("float32", batch, *sizes, 12)
    assert kinds(compare(layer, [x], tmp_path), x) == ["depthwise" if depthwise else "convolution"]


@pytest.mark.parametrize(
    ("stride", "padding", "back", "crops"),
    [
        (1, "SAME", [2, 3], [[0, 1], [0, 0]]),
        (1, "VALID", [2, 3], [[1, 0], [2, 1]]),
        (1, "VALID", [3, 2], [[0, 0], [0, 0]]),
        (1, "VALID", [2, 1], [[0, 0], [0, 0]]),
        (2, "SAME", [2, 3], [[0, 0], [0, 0]]),
    ],
)
def test_other_uses_of_blocks_keep_their_meaning(stride, padding, back, crops, tmp_path):
    def layer(x):
        blocks = tf.space_to_batch(x, [2, 3], [[1, 1], [0, 0]])
        y = tf.nn.conv2d(blocks, weights(2, 3, 4, 5), stride, padding)
        return tf.batch_to_space(y, back, crops)

    compare(layer, [sample("float32", 2, 10, 18, 4)], tmp_path)


def test_a_causal_convolution_takes_its_padding(tmp_path):
    def layer(x):
        return tf.nn.conv1d(tf.pad(x, [[0, 0], [2, 0], [0, 0]]), weights(3, 12, 7), 1, "VALID")

    x = sample("float32", 2, 30, 12)
    assert kinds(compare(layer, [x], tmp_path), x) == ["convolution"]


def test_each_product_adds_itself_to_a_running_sum(tmp_path):
    def total(*inputs):
        return tf.add_n([tf.nn.relu(x @ weights(9, 20)) for x in inputs])

    inputs = [sample("float32", 6, 9, seed=seed) for seed in range(4)]
    steps = kernels(compare(total, inputs, tmp_path), *inputs)
    assert ["AddN" in step["nodes"] for step in steps] == [False, True, True, True]


@pytest.mark.parametrize("channels", [3, 9, 21, 130, 172])
@pytest.mark.parametrize("width", [7, 19])
def test_windows_over_channels_and_pixels_that_fill_no_tile(channels, width, tmp_path):
    def layers(x):
        y = tf.nn.depthwise_conv2d(x, weights(3, 3, channels, 1), [1] * 4, "SAME")
        z = tf.nn.conv2d(x, weights(1, 1, channels, 24), 1, "SAME")
        return (
            tf.nn.relu(y) + x,
            tf.nn.max_pool2d(x, 2, 1, "SAME"),
            tf.nn.avg_pool2d(z, 2, 1, "VALID"),
        )

    compare(layers, [sample("float32", 2, 3, width, channels)], tmp_path)


@pytest.mark.parametrize(("depth", "columns"), [(16, 16), (61, 50), (2700, 33)])
def test_code_for_any_number_of_rows_finishes_the_last_few(depth, columns, tmp_path):
    def layer(x):
        return tf.nn.relu(x @ weights(depth, columns) + frozen(columns))

    traced = Traced(layer, [sample("float32", 1, depth)], tmp_path)
    for rows in [*range(16), 97, 146]:
        x = sample("float32", rows, depth)
        assert_same(traced.run([x], "symbolic")[0], layer(x).numpy(), f"{rows} rows", tolerance=10)
