"""Winograd's convolution: where it is used, and how far it is from the exact sums."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from differential import MODES, Traced, compare, eager, frozen, kernels, kinds, sample, weights

NUMERICS = (Path(__file__).parents[2] / "docs" / "numerics.md").read_text()
BOUNDS = {
    side: float(bound) for side, bound in re.findall(r"\| (\dx\d) \| ([\de.-]+) \|", NUMERICS)
}


@pytest.mark.parametrize(
    ("shape", "features", "padding"),
    [
        ((1, 28, 28, 32), 64, "SAME"),
        ((2, 13, 30, 37), 50, "SAME"),
        ((3, 11, 9, 48), 70, "VALID"),
        ((1, 23, 6, 64), 33, [[0, 0], [3, 0], [1, 4], [0, 0]]),
        ((40, 2, 2, 64), 64, "SAME"),
        ((1, 41, 47, 12), 12, "SAME"),
    ],
)
def test_edges_channels_and_epilogues(shape, features, padding, tmp_path):
    def layer(x):
        y = tf.nn.conv2d(x, weights(3, 3, shape[-1], features), 1, padding)
        y = y * frozen(features, low=0.5, high=1) + frozen(features)
        return y, tf.nn.relu(y)

    x = sample("float32", *shape)
    assert kinds(compare(layer, [x], tmp_path, tolerance=10), x) == ["winograd"]


def test_the_error_is_within_the_documented_bound(tmp_path):
    """The bound is relative to the largest sum of magnitudes, as rounding errors of sums are."""
    seen = set()
    for size, channels, batch in [(2, 64, 40), (6, 64, 8), (9, 96, 4), (24, 48, 1), (16, 256, 2)]:
        taps = weights(3, 3, channels, 64).numpy()
        for low in (-3, 0):
            x = sample("float32", batch, size, size, channels, low=low)
            traced = Traced(lambda x, taps=taps: tf.nn.conv2d(x, taps, 1, "SAME"), [x], tmp_path)
            exact, scale = (
                eager(lambda a, b: tf.nn.conv2d(a, b, 1, "SAME"), [f(x), f(taps)])[0]
                for f in (np.float64, np.abs)
            )
            for mode in ("exact", "narrow"):
                (kernel,) = kernels(traced, x, **MODES[mode][0])
                side = kernel["schedule"][:3]
                assert kernel["kind"] == "winograd"
                assert np.abs(traced.run([x], mode)[0] - exact).max() <= BOUNDS[side] * scale.max()
                seen.add(side)
    assert seen == set(BOUNDS)


@pytest.mark.parametrize(
    "options", [{"strides": 2}, {"strides": 1, "dilations": 2}, {"strides": 1, "channels": 3}]
)
def test_other_convolutions_stay_direct(options, tmp_path):
    options = dict(options)
    x = sample("float32", 1, 20, 20, options.pop("channels", 32))
    taps = weights(3, 3, x.shape[-1], 32).numpy()
    traced = Traced(lambda x: tf.nn.conv2d(x, taps, padding="VALID", **options), [x], tmp_path)
    assert kinds(traced, x) == ["convolution"]


def test_a_nan_reaches_every_window_that_holds_it_and_stays_near(tmp_path):
    x = sample("float32", 1, 24, 24, 32)
    x[0, 9, 14, 5] = np.nan
    traced = Traced(lambda x: tf.nn.conv2d(x, weights(3, 3, 32, 32), 1, "SAME"), [x], tmp_path)
    assert kinds(traced, x) == ["winograd"]
    isnan = np.isnan(traced.run([x])[0][0])
    assert isnan[8:11, 13:16].all()
    isnan[5:14, 10:19] = False
    assert not isnan.any()
