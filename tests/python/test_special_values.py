"""NaN, infinities, huge values and ties go where TensorFlow's go, and no further."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import headrace
from cases.image_files import jpeg
from differential import Traced, assert_same, compare, eager, sample
from exported import Exported
from op_cases import HOST_MODES, ops, positional

NAN, INF, NO_DATA = np.nan, np.inf, -3.4e38
LOWEST = np.finfo("float32").min
MODES = ["exact", "symbolic", "evaluator"]


def compare_with_export(function, inputs, folder, modes):
    traced = compare(function, inputs, folder, modes=modes)
    exported = Exported(traced, inputs, symbolic=False).in_tensorflow()
    for i, (got, wanted) in enumerate(zip(exported, eager(function, inputs), strict=True)):
        assert_same(got, wanted, f"exported output {i}")


def spoiled(*shape, values=(NAN, INF, -INF, NO_DATA)):
    """A batch of images, each with one of `values` in one place, which is at times a corner."""
    x = sample("float32", 2 * len(values), *shape)
    for image, value in zip(x, values, strict=False):
        image.flat[image.size * 3 // 7] = value
    for image, value, corner in zip(x[len(values) :], values, itertools.cycle([0, -1])):
        image.flat[corner] = value
    return x


def test_resizing(tmp_path):
    methods = ["area", "bilinear", "bicubic", "nearest"]
    filters = ["bilinear", "bicubic", "lanczos3", "gaussian"]

    def function(x):
        return [
            [tf.image.resize(x, [4, 13], method) for method in methods],
            [tf.image.resize(x, [6, 12], method, antialias=True) for method in filters],
            ops.ResizeArea(images=x, size=[5, 3], align_corners=True),
        ]

    compare(function, [spoiled(12, 6, 2)], tmp_path, modes=MODES, tolerance=20)


def test_areas_overflow_as_in_tensorflow(tmp_path):
    x = np.ones((1, 4, 4, 1), "float32")
    x[0, 0, 1:] = NO_DATA
    compare(lambda x: tf.image.resize(x, [2, 2], "area"), [x], tmp_path, modes=["exact"])


def test_gradients_of_resizing(tmp_path):
    def function(g, x):
        scale, shift = tf.constant([0.5, 2.0]), tf.constant([0.0, 1.5])
        return [
            positional(ops.ResizeBilinearGrad, half_pixel_centers=True)(g, x),
            positional(ops.ResizeBicubicGrad, half_pixel_centers=True)(g, x),
            *(
                positional(ops.ScaleAndTranslateGrad, kernel_type=kernel)(g, x, scale, shift)
                for kernel in ("triangle", "keyscubic")
            ),
        ]

    inputs = [spoiled(6, 10, 2), sample("float32", 8, 12, 5, 2)]
    compare(function, inputs, tmp_path, modes=MODES, tolerance=20)


def spread_over_windows(g, w, shape, strides, dilations, groups):
    """A transposed convolution by its definition, with VALID padding."""
    image = np.zeros(shape)
    for tap in np.ndindex(w.shape[:-2]):
        pixels = [
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, d, n, s in zip(tap, dilations, g.shape[1:], strides, strict=False)
        ]
        pairs = zip(np.split(g, groups, -1), np.split(w[tap], groups, -1), strict=True)
        image[(slice(None), *pixels)] += np.concatenate(
            [a.astype(float) @ b.T for a, b in pairs], -1
        )
    return image.astype("float32")


def test_transposed_convolutions(tmp_path):
    def function(g, deep):
        def weights(*shape):
            return tf.constant(sample("float32", *shape, low=-0.9, high=0.9))

        return [
            tf.nn.conv2d_transpose(g, weights(3, 3, 5, 6), [8, 8, 10, 5], 2, "SAME"),
            tf.nn.conv2d_transpose(g, weights(4, 5, 9, 6), [8, 12, 14, 9], 3, "SAME"),
            tf.nn.conv2d_transpose(g, weights(3, 3, 2, 6), [8, 4, 10, 2], [1, 2], "SAME"),
            tf.nn.conv2d_transpose(g, weights(5, 4, 2, 6), [8, 15, 16, 2], 3, "VALID"),
            tf.nn.conv2d_transpose(g, weights(2, 3, 1, 6), [8, 12, 9, 1], [3, 2], "SAME"),
            tf.nn.conv3d_transpose(deep, weights(3, 2, 3, 3, 2), [8, 6, 6, 8, 3], 2, "SAME"),
            tf.nn.conv3d_transpose(deep, weights(2, 3, 1, 8, 2), [8, 6, 6, 8, 8], 2, "SAME"),
            *(
                tf.nn.depthwise_conv2d_backprop_input(
                    [8, 8, 10, w.shape[2]], w, g, [1, 2, 2, 1], "SAME"
                )
                for w in (weights(3, 3, 6, 1), weights(4, 5, 3, 2))
            ),
        ]

    compare(function, [spoiled(4, 5, 6), spoiled(3, 3, 4, 2)], tmp_path, modes=MODES, tolerance=20)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_dilated_and_grouped_transposed_convolutions(tmp_path):
    """TensorFlow has no kernel for these on a CPU."""
    g = spoiled(3, 4, 6)
    rows = [((3, 4), (2, 3), (3, 2), 1), ((2, 3), (5, 4), (3, 2), 1), ((3, 4), (2, 2), (1, 1), 3)]
    calls = []
    for window, strides, dilations, groups in rows:
        w = sample("float32", *window, 2, 6, low=-0.9, high=0.9)
        sizes = (np.array(g.shape[1:3]) - 1) * strides + (np.array(window) - 1) * dilations + 1
        calls.append((w, [8, *sizes.tolist(), 2 * groups], strides, dilations, groups))

    def function(g):
        return [
            positional(ops.Conv2DBackpropInput, dilations=[1, *dilations, 1])(
                shape, w, g, [1, *strides, 1], "VALID"
            )
            for w, shape, strides, dilations, _ in calls
        ]

    def plain(g):
        return [tf.constant(spread_over_windows(g.numpy(), *call)) for call in calls]

    compare(function, [g], tmp_path, plain, MODES, tolerance=20)


def test_a_filter_gradient_multiplies_its_padding(tmp_path):
    def function(x, g):
        return positional(ops.Conv2DBackpropFilter)(x, [3, 3, 9, 4], g, [1] * 4, "SAME")

    g = sample("float32", 8, 4, 4, 4)
    g[0, 0, 0, 1] = NAN
    compare(function, [sample("float32", 8, 4, 4, 9), g], tmp_path, modes=MODES, tolerance=20)


def mostly_special(*shape):
    return np.random.default_rng(0).choice(np.float32([NAN, NAN, -INF, -INF, -1, 2]), shape)


def max_pools(x):
    zeros = [[0, 0], [1, 1], [2, 0], [0, 0]]
    return [
        tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.nn.max_pool2d(x, [2, 3], [1, 2], "SAME"),
        tf.nn.max_pool2d(x + 1, 1, 2, "VALID"),
        tf.nn.max_pool2d(tf.pad(tf.nn.relu(x), zeros), 2, 1, "VALID"),
        tf.nn.max_pool2d(tf.pad(x, zeros), [3, 2], 2, "SAME"),
        *(tf.nn.max_pool2d(tf.cast(x, t), 2, 2, "SAME") for t in ("half", "bfloat16", "double")),
        positional(ops.MaxPool)(x, [1, 1, 1, 3], [1, 1, 1, 3], "VALID"),
    ]


def test_max_pools(tmp_path):
    x = mostly_special(2, 7, 6, 21)
    compare_with_export(max_pools, [x], tmp_path, [*MODES, "narrow", "device"])


def test_max_pools_in_three_dimensions(tmp_path):
    def function(x):
        return [tf.nn.max_pool3d(x, *each) for each in [(2, 2, "VALID"), (3, 2, "SAME")]]

    # With other numbers of channels, TensorFlow's answer depends on where its vectors fall.
    for channels, modes in [(16, MODES), (3, ["exact", "evaluator"])]:
        x = mostly_special(2, 4, 5, 6, channels)
        x[..., 0], x[..., 1] = -INF, NAN
        compare(function, [x], tmp_path, modes=modes)


def test_gradients_of_zero_stay_zero(tmp_path):
    def function(y, g):
        rules = [ops.SqrtGrad, ops.RsqrtGrad, ops.ReciprocalGrad]
        return [*(positional(op)(y, g) for op in rules), positional(ops.SeluGrad)(g, y)]

    y, g = np.meshgrid(*[np.float32([0, NAN, INF, -INF, 2])] * 2)
    compare(function, [y, g], tmp_path, modes=["exact", "evaluator"])


def test_a_nan_does_not_set_the_range_of_a_quantizer(tmp_path):
    x = sample("float32", 99)
    x[41] = NAN
    compare(lambda x: positional(ops.QuantizeAndDequantizeV2)(x, 0.0, 0.0), [x], tmp_path)


def test_extremes(tmp_path):
    def function(x, y):
        rows = [[i] for i in range(5)]
        return [
            tf.tensor_scatter_nd_max(x, rows, y),
            tf.tensor_scatter_nd_min(x, rows, y),
            positional(ops.ClipByValue)(x, y, tf.ones_like(y)),
            positional(ops.ClipByValue)(x, -tf.ones_like(y), y),
            tf.math.unsorted_segment_max(x, [0, 2, 0, -1, 2], 4),
            tf.math.segment_min(x, [0, 0, 2, 2, 2]),
            tf.argmax(x[:2]),
            tf.argmin(-x[:2]),
        ]

    values = np.float32([NAN, INF, -INF, LOWEST, 0.5])
    x, y = np.random.default_rng(0).choice(values, (2, 5, 99))
    compare_with_export(function, [x, y], tmp_path, MODES)


def test_special_functions(tmp_path):
    def function(x, a):
        return [tf.math.digamma(x), tf.math.igamma(a, x), tf.math.igammac(a, x)]

    x = np.float32([0, -0.0, -1, 0.5, 5, INF, -INF, NAN])
    compare(function, [x, x[:, None]], tmp_path, modes=["exact", "evaluator"])


def test_local_response(tmp_path):
    def function(x, g, wide):
        choices = [(1, -9.0, 1.0, 1.0), (2, 1.0, 0.1, 0.75), (1, -2.0, 1.0, 0.5)]
        results = [tf.nn.lrn(x, *each) for each in choices]
        gradients = [
            positional(ops.LRNGrad)(g, x, y, *each)
            for y, each in zip(results, choices, strict=True)
        ]
        return [results, gradients, tf.nn.lrn(wide, 2)]

    x = spoiled(1, 2, 9)
    g = sample("float32", *x.shape, seed=1) * (np.arange(9) % 4 == 0)
    compare(function, [x, g, spoiled(1, 1, 400)], tmp_path, modes=MODES, tolerance=50)


def test_means_of_segments_wrap_around(tmp_path):
    def function(x, ids):
        return [tf.math.segment_mean(tf.cast(x, t), ids) for t in ("uint8", "int8", "int16")]

    ids = np.int32([0] * 3 + [2] * 300)
    compare(function, [sample("int32", 303, 2, high=30000), ids], tmp_path, modes=HOST_MODES)


def test_scales_that_would_not_fit_in_the_weights(tmp_path):
    """The weights are variables, as a trained model's are."""
    rows = [(1e-30, 1e30, 1e12), (1e30, 1e-30, 1e-12), (1e30, 1e-10, 1e-30), (1, 1, INF)]
    root = tf.Module()
    root.weights = [tf.Variable(sample("float32", 4, 99, low=1) * w) for _, w, _ in rows]
    root.scales = [tf.Variable(np.full(99, scale, "float32")) for *_, scale in rows]

    @tf.function(input_signature=[tf.TensorSpec([len(rows), 2, 4], name="x")])
    def scaled(x):
        pairs = zip(tf.unstack(x), root.weights, root.scales, strict=True)
        results = [a @ w * scale for a, w, scale in pairs]
        results.append(x[0] @ tf.ones([4, 99]) * 1e25 * 1e25)
        return {f"y{i}": y for i, y in enumerate(results)}

    tf.saved_model.save(root, str(tmp_path), scaled)
    x = np.float32([sample("float32", 2, 4, low=1) * size for size, *_ in rows])
    x[-1, 0, 0] = 0
    got = headrace.load(tmp_path, cache_dir="")(x=x)
    for name, wanted in scaled.python_function(x).items():
        np.testing.assert_allclose(got[name], wanted, 1e-5, err_msg=name)


def test_ties_in_suppression(tmp_path):
    def function(boxes, scores):
        combined = positional(ops.CombinedNonMaxSuppression)
        return [
            combined(boxes, scores, 5, 12, 0.3, 0.0),
            combined(boxes[:, :, :1], scores, 99, 150, 0.6, 0.3),
            combined(boxes, scores * 4 - 4.5, 20, 50, 0.2, -3.0),
            *(
                positional(ops.NonMaxSuppressionV5)(boxes[0, :, 0], scores[0, :, 0], 40, *each)
                for each in [(0.3, -1.0, 0.0), (0.3, 0.1, 0.0), (0.5, 0.1, 0.4)]
            ),
        ]

    boxes = sample("float32", 3, 60, 4, 4, low=0, high=1)
    boxes[0, 7, 0, 2], boxes[0, 9, 0] = NAN, [-INF, 0, INF, 1]
    scores = sample("int32", 3, 60, 4, low=1, high=4).astype("float32") / 4
    compare(function, [boxes, scores], tmp_path, modes=["exact"])


def test_a_wav_chunk_of_odd_size_needs_no_padding(tmp_path):
    sound = tf.audio.encode_wav(np.float32([[0.5], [0.25]]), 8000).numpy()
    unpadded, padded = (
        np.array(sound[:36] + b"LIST\3\0\0\0abc" + end + sound[36:], object) for end in (b"", b"\0")
    )
    traced = compare(lambda x: tf.audio.decode_wav(x).audio, [unpadded], tmp_path, modes=["exact"])
    assert traced.run([padded])[0].tolist() == [[0.5], [0.25]]


@pytest.mark.parametrize("options", [{"try_recover_truncated": True}, {"acceptable_fraction": 0.3}])
def test_a_jpeg_file_that_is_cut_short(options, tmp_path):
    def function(x):
        return ops.DecodeJpeg(contents=x, **options)

    tall = tf.io.encode_jpeg(sample("uint8", 64, 16, 3, high=255)).numpy()
    traced = Traced(function, [np.array(tall, object)], tmp_path)
    model, outcomes = traced.load(), set()
    for file in tall, jpeg(progressive=True):
        for end in [*range(4, len(file), 13), len(file) - 2, len(file) - 1]:
            # TensorFlow would never return from a file that ends with this byte.
            if file[end - 1] == 0xFF and end < len(file) - 1:
                continue
            cut = np.array(file[:end], object)
            try:
                wanted = eager(function, [cut])[0]
            except tf.errors.InvalidArgumentError:
                outcomes.add("refused")
                with pytest.raises(headrace.RunError):
                    model(x0=cut)
            else:
                outcomes.add("decoded")
                assert_same(model(x0=cut)[traced.fetch[0]], wanted, f"{end} of {len(file)} bytes")
    assert outcomes == {"refused", "decoded"}
