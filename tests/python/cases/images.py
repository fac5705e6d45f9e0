"""Resizing, warping and colors."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import Call, case, failure, in_float32, ops, positional

CORNERS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SIZES = [(10, 14), (3, 17), (1, 4)]


@case("ResizeBicubic ResizeArea", ["float32"])
def _(op, dtype):
    modes = CORNERS[:2] if op is ops.ResizeArea else CORNERS
    for size in SIZES:
        yield Call(
            lambda x, size=size: [op(images=x, size=size, **mode) for mode in modes],
            [sample(dtype, 2, 5, 7, 3)],
            tolerance=4,
        )


@case("ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad", ["float32"])
def _(op, dtype):
    is_nearest = op is ops.ResizeNearestNeighborGrad

    def function(g, x):
        return [positional(op, **m)(g, tf.shape(x)[1:3] if is_nearest else x) for m in CORNERS]

    for size in SIZES:
        gradients = sample(dtype if is_nearest else "float32", 2, *size, 3)
        # The weights are float32, whatever the images are.
        tolerance = 1e7 if dtype == "float64" and not is_nearest else 4
        inputs = [gradients, sample(dtype, 2, 5, 7, 3)]
        yield Call(function, inputs, in_float32(function, dtype), tolerance)


@case("ScaleAndTranslate ScaleAndTranslateGrad", ["float32"])
def _(op, dtype):
    kernels = [
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    ]
    choices = [{"kernel_type": kernel} for kernel in kernels] + [{"antialias": False}]
    x, settings = sample(dtype, 2, 19, 7, 3), [np.float32([0.4, 2]), np.float32([0.7, -1.5])]
    if op is ops.ScaleAndTranslate:
        choices = choices if dtype == "float32" else choices[:1]
        yield Call(
            lambda x, *rest: [positional(op, **a)(x, [9, 14], *rest) for a in choices],
            [x, *settings],
            tolerance=5,
        )
    else:
        inputs = [sample(dtype, 2, 9, 14, 3), x, *settings]
        yield Call(
            lambda *xs: [positional(op, **a)(*xs) for a in choices[-2:]], inputs, tolerance=5
        )


BOXES = np.float32([[0, 0, 1, 1], [0.2, 0.7, 0.9, 0.1], [-0.3, 0.5, 0.6, 1.4], [0.5] * 4])


@case("CropAndResize", ["float32", "uint8"])
def _(op, dtype):
    def function(*xs):
        nearest = positional(op, method="nearest", extrapolation_value=7.0)
        return [f(*xs, size) for f in (positional(op), nearest) for size in [(4, 19), (1, 3)]]

    images = sample(dtype, 2, 5, 7, 3)
    yield Call(function, [images, BOXES, np.int32([1, 0, 1, 0])], tolerance=2)
    yield Call(function, [images, BOXES[:0], np.int32([])])


@failure("crop", sample("float32", 2, 5, 7, 3), BOXES, np.int32([1, 0, 2, 0]))
def box_of_no_image(*xs):
    return positional(ops.CropAndResize, name="crop")(*xs, [2, 2])


@case("ImageProjectiveTransformV2 ImageProjectiveTransformV3", ["float32", "uint8"])
def _(op, dtype):
    transforms = np.float32(
        [[0.8, -0.6, -9.3, 0.6, 1.8, -4.1, 0, 0], [2, 0.5, 1, 0, 3, 0.5, -0.125, 0.25]]
    )
    has_fill = op is ops.ImageProjectiveTransformV3
    modes = ["CONSTANT", "REFLECT", "WRAP", "NEAREST"] if has_fill else ["CONSTANT"]

    def function(x, transforms):
        return [
            positional(op, interpolation=how, fill_mode=mode)(
                x, transforms, [6, 19], *[9.0] * has_fill
            )
            for how in ("NEAREST", "BILINEAR")
            for mode in modes
        ]

    for count in (2, 1) if dtype == "float32" else (2,):
        yield Call(function, [sample(dtype, 2, 5, 7, 3, low=0, high=100), transforms[:count]])


@case("RGBToHSV HSVToRGB AdjustHue AdjustSaturation AdjustContrastv2", ["float32"])
def _(op, dtype):
    x = sample(dtype, 2, 5, 7, 3, low=0, high=1)
    x[0, 0, :4] = [[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0, 1, 1]]
    if op in (ops.RGBToHSV, ops.HSVToRGB):
        yield Call(positional(op), [x], in_float32(positional(op), dtype), 2)
    else:
        settings = (-0.3, 0.6) if op is ops.AdjustHue else (0.3, 1.7)
        yield Call(lambda x: [positional(op)(x, setting) for setting in settings], [x], tolerance=2)
