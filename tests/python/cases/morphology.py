"""Pools that tell their winners, dilation, glimpses, and the gradients of crops."""

import numpy as np
import tensorflow as tf

from cases.strings import call
from differential import sample
from op_cases import case, ops, positional

FLOAT = ["float32"]
POOLS = [
    {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"},
    {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"},
]


def with_ties(*shape, seed=0):
    return sample("int32", *shape, seed=seed).astype("float32")


@case("MaxPoolWithArgmax MaxPoolGradWithArgmax", FLOAT)
def _(op, dtype):
    def pooled(x, **attrs):
        y, places = ops.MaxPoolWithArgmax(input=x, **attrs)
        return (
            (y, places)
            if op is ops.MaxPoolWithArgmax
            else op(input=x, grad=y + 5, argmax=places, **attrs)
        )

    yield call(
        lambda x: [pooled(x, **POOLS[0]), pooled(x, include_batch_in_index=True, **POOLS[1])],
        with_ties(2, 5, 7, 3),
    )


@case("MaxPoolGradGrad", FLOAT)
def _(op, dtype):
    yield call(
        lambda x, g: [positional(op, **p)(x, ops.MaxPool(input=x, **p), g) for p in POOLS],
        with_ties(2, 5, 7, 3),
        sample(dtype, 2, 5, 7, 3),
    )


@case("Dilation2D Dilation2DBackpropInput Dilation2DBackpropFilter", ["float32", "int32"])
def _(op, dtype):
    def dilated(x, w, **attrs):
        y = ops.Dilation2D(input=x, filter=w, **attrs)
        return y if op is ops.Dilation2D else positional(op, **attrs)(x, w, y)

    def function(x, w):
        w = tf.ensure_shape(w, [3, 2, None])
        return [
            dilated(x, w, strides=[1, 2, 1, 1], rates=[1, 1, 2, 1], padding="SAME"),
            dilated(x, w, strides=[1, 1, 2, 1], rates=[1, 2, 1, 1], padding="VALID"),
        ]

    yield call(function, with_ties(2, 6, 7, 3).astype(dtype), with_ties(3, 2, 3).astype(dtype))


BOXES = np.float32([[0.1, 0.2, 0.9, 0.7], [0.8, 0.9, 0.15, 0.05], [-0.3, 0.4, 0.6, 1.4]])


@case("CropAndResizeGradImage CropAndResizeGradBoxes", FLOAT)
def _(op, dtype):
    def function(g, x, boxes, images):
        if op is ops.CropAndResizeGradBoxes:
            return [positional(op)(it, x, boxes, images) for it in (g, g[:, :1])]
        return [
            positional(op, T=x.dtype, method=method)(g, boxes, images, tf.shape(x))
            for method in ("bilinear", "nearest")
        ]

    inputs = [sample(dtype, 3, 4, 5, 2), sample(dtype, 2, 7, 8, 2), BOXES, np.int32([1, 0, 1])]
    yield call(function, *inputs)._replace(tolerance=4)


@case("ExtractGlimpseV2", FLOAT)
def _(op, dtype):
    def function(x, offsets):
        def glimpse(x, offsets, noise="zero", **attrs):
            return op(
                input=x, size=[4, 3], offsets=offsets, uniform_noise=False, noise=noise, **attrs
            )

        plain = [
            glimpse(x, offsets * (1 if is_share else 5), centered=is_centered, normalized=is_share)
            for is_centered in (False, True)
            for is_share in (False, True)
        ]
        # TensorFlow's noise has no seed, but that of a flat image is flat.
        return plain, [glimpse(x * 0 + 2, offsets, noise) for noise in ("uniform", "gaussian")]

    yield call(
        function, sample(dtype, 4, 7, 6, 2), np.float32([[0, 0], [-0.95, 0.3], [0.7, 1], [3, -0.5]])
    )
