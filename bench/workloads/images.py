"""Convolutions, pools, normalization, resizing, colours and detection."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from workloads import Graph, Op, add

MAPS, VOLUMES, PHOTO = (1, 28, 28, 32), (1, 8, 14, 14, 16), (1, 128, 128, 3)
LARGE = (1, 56, 56, 64)
ONES, DEEP_ONES = [1] * 4, [1] * 5

add("Conv2D Conv", lambda op, g: op(g.floats(*MAPS), g.weights(3, 3, 32, 32), ONES, "SAME"))
add("Conv2D", lambda op, g: op(g.floats(*MAPS), g.weights(3, 3, 8, 32), ONES, "SAME"), "groups")
add(
    "Conv2DBackpropInput",
    lambda op, g: op(
        g.shape(1, 56, 56, 32), g.weights(3, 3, 32, 32), g.floats(*MAPS), [1, 2, 2, 1], "SAME"
    ),
)
add(
    "Conv2DBackpropFilter",
    lambda op, g: op(g.floats(*MAPS), [3, 3, 32, 32], g.floats(*MAPS), ONES, "SAME"),
)
add("Conv3D", lambda op, g: op(g.floats(*VOLUMES), g.weights(3, 3, 3, 16, 16), DEEP_ONES, "SAME"))
add(
    "Conv3DBackpropInputV2",
    lambda op, g: op(
        g.shape(*VOLUMES), g.weights(3, 3, 3, 16, 16), g.floats(*VOLUMES), DEEP_ONES, "SAME"
    ),
)
add(
    "Conv3DBackpropFilterV2",
    lambda op, g: op(g.floats(*VOLUMES), [3, 3, 3, 16, 16], g.floats(*VOLUMES), DEEP_ONES, "SAME"),
)
add(
    "DepthwiseConv2dNative",
    lambda op, g: op(g.floats(*LARGE), g.weights(3, 3, 64, 1), ONES, "SAME"),
)
add(
    "DepthwiseConv2dNativeBackpropInput",
    lambda op, g: op(g.shape(*LARGE), g.weights(3, 3, 64, 1), g.floats(*LARGE), ONES, "SAME"),
)
for size in (3, 7):
    add(
        "DepthwiseConv2dNativeBackpropFilter",
        lambda op, g, size=size: op(  # type: ignore[misc]
            g.floats(*MAPS), [size, size, 32, 1], g.floats(*MAPS), ONES, "SAME"
        ),
        f"{size}x{size}",
    )


def fused(op: Op, g: Graph) -> Any:
    attributes: dict[str, Any] = {"num_args": 1, "fused_ops": [b"BiasAdd", b"Relu"]}
    if op.name == "_FusedMatMul":
        inputs = [g.floats(128, 256), g.weights(256, 256), g.weights(256)]
    else:
        inputs = [g.floats(*MAPS), g.weights(3, 3, 32, 32), g.weights(32)]
        attributes |= {"strides": ONES, "padding": b"SAME", "TArgs": [tf.float32]}
        attributes["num_host_args"] = 0
    return g.hidden_op(op.name, inputs, **attributes)


add("_FusedMatMul _FusedConv2D", fused)


def evaluated(make: Callable[[], Any]) -> Any:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return session.run(make())


def pool(op: Op, g: Graph, size: int = 3, stride: int = 2) -> Any:
    """Any pool, or its gradient."""
    shape = (1, 8, 28, 28, 16) if "3D" in op.name else LARGE
    if size > 3:
        shape = (1, 6, 10, 10, 16) if "3D" in op.name else (1, 20, 20, 32)
    axes = len(shape) - 2
    window = ([1, *[size] * axes, 1], [1, *[stride] * axes, 1], "SAME")
    if "Grad" not in op.name:
        return op(g.floats(*shape), *window)
    pooled = (1, *(-(-length // stride) for length in shape[1:-1]), shape[-1])
    if "Avg" in op.name:
        return op(g.shape(*shape), g.floats(*pooled), *window)
    x = g.uniform(*shape)
    maxima = evaluated(lambda: tf.nn.max_pool(x, *window))
    return op(g.feed(x), g.feed(maxima), g.floats(*pooled), *window)


GRADIENTS = "MaxPoolGrad MaxPool3DGrad AvgPoolGrad AvgPool3DGrad"
add(f"MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D MaxPoolGradV2 {GRADIENTS}", pool)
add("MaxPoolGrad AvgPoolGrad", lambda op, g: pool(op, g, 2, 2), "2x2")
add("MaxPool AvgPool MaxPoolGrad AvgPoolGrad", lambda op, g: pool(op, g, 13, 1), "13x13")
add("MaxPool3DGrad AvgPool3DGrad", lambda op, g: pool(op, g, 5, 1), "5x5x5")
add("ExtractImagePatches", lambda op, g: op(g.floats(*MAPS), [1, 3, 3, 1], ONES, ONES, "SAME"))
add(
    "ExtractImagePatches",
    lambda op, g: op(g.floats(1, 224, 224, 3), *[[1, 16, 16, 1]] * 2, ONES, "VALID"),
    "tiles",
)
add(
    "ExtractVolumePatches",
    lambda op, g: op(g.floats(*VOLUMES), [1, 2, 2, 2, 1], DEEP_ONES, "SAME"),
)


def statistics(g: Graph, count: int) -> list[Any]:
    return [g.fixed.floats(64, low=0.5) for _ in range(count)]


add(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    lambda op, g: op(g.floats(*LARGE), *statistics(g, 4))[:3],
)
add(
    "FusedBatchNormV3",
    lambda op, g: op(g.floats(*LARGE), *statistics(g, 4), is_training=False)[0],
    "inference",
)
add(
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
    lambda op, g: op(g.floats(*LARGE), g.floats(*LARGE), *statistics(g, len(op.required) - 2))[:3],
)
add("LRN", lambda op, g: op(g.floats(1, 28, 28, 64), depth_radius=2, alpha=1e-4, beta=0.75))


def lrn_gradient(op: Op, g: Graph) -> Any:
    x = g.floats(1, 14, 14, 32)
    return op(g.floats(1, 14, 14, 32), x, tf.nn.lrn(x))


add("LRNGrad", lrn_gradient)

RESIZES = "ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea"
HALVES = [0.5, 0.5]


def photo(g: Graph) -> Any:
    return g.ints(1, 600, 800, 3, high=256, dtype="uint8")


add(RESIZES, lambda op, g: op(g.floats(*MAPS), [56, 56]))
add(RESIZES, lambda op, g: op(photo(g), [112, 112]), "shrink")
add(RESIZES, lambda op, g: op(g.floats(*PHOTO), [224, 224]), "enlarge")
add("ScaleAndTranslate", lambda op, g: op(g.floats(*PHOTO), [64, 64], HALVES, [0.0, 0.0]))
add(
    "ScaleAndTranslate",
    lambda op, g: op(photo(g), [60, 80], [0.1, 0.1], [0.0, 0.0], antialias=False),
    "shrink",
)
add(
    "ScaleAndTranslateGrad",
    lambda op, g: op(g.floats(1, 64, 64, 3), g.floats(*PHOTO), HALVES, [0.0, 0.0]),
)
add(
    "ResizeBilinearGrad ResizeBicubicGrad",
    lambda op, g: op(g.floats(1, 56, 56, 32), g.floats(*MAPS)),
)
add("ResizeNearestNeighborGrad", lambda op, g: op(g.floats(1, 56, 56, 32), [28, 28]))


def boxes(g: Graph, *shape: int) -> Any:
    values = g.uniform(*shape, 4)
    corners = values[..., :2] * 0.7
    return g.feed(np.concatenate([corners, corners + 0.05 + values[..., 2:] * 0.2], -1))


add(
    "CropAndResize",
    lambda op, g: op(g.fixed.floats(*LARGE), boxes(g, 32), g.ints(32, high=1), [7, 7]),
)
add(
    "CropAndResize",
    lambda op, g: op(photo(g), boxes(g, 1), g.sorted_ids(1, 1), [112, 112]),
    "photo",
)


def rotate(op: Op, g: Graph) -> Any:
    transform = g.feed(np.array([[0.9, 0.2, 3, -0.2, 0.9, 5, 0, 0]], "float32"))
    fill = [0.0] if op.name.endswith("V3") else []
    return op(g.floats(*PHOTO), transform, [128, 128], *fill, "BILINEAR")


add("ImageProjectiveTransformV2 ImageProjectiveTransformV3", rotate)
add("RGBToHSV HSVToRGB", lambda op, g: op(g.floats(*PHOTO, low=0, high=1)))
add(
    "AdjustContrastv2 AdjustHue AdjustSaturation",
    lambda op, g: op(g.floats(*PHOTO, low=0, high=1), 0.3),
)


def suppress(op: Op, g: Graph) -> Any:
    settings = [100, 0.5, 0.1, 0.5][: len(op.required) - 2]
    return op(boxes(g, 2000), g.floats(2000, low=0, high=1), *settings)


add("NonMaxSuppression " + " ".join(f"NonMaxSuppressionV{n}" for n in range(2, 6)), suppress)
add(
    "CombinedNonMaxSuppression",
    lambda op, g: op(boxes(g, 1, 500, 1), g.floats(1, 500, 10, low=0, high=1), 20, 100, 0.5, 0.3),
)


def bmp(pixels: Any) -> bytes:
    height, width, _ = pixels.shape
    header = struct.pack("<2sIIIIiiHH", b"BM", 54 + pixels.size, 0, 54, 40, width, height, 1, 24)
    return bytes(header.ljust(54, b"\0") + pixels.tobytes())


def gif(pixels: Any) -> bytes:
    """With 128 colours, and a reset before every 64 pixels, each LZW code is one byte."""
    size = struct.pack("<HH", pixels.shape[1], pixels.shape[0])
    blocks = (b"\x41\x80" + bytes(run) for run in (pixels[..., 0] // 2).reshape(-1, 64))
    screen = b"GIF89a" + size + b"\xf6\0\0" + bytes(range(128)) * 3
    return screen + b",\0\0\0\0" + size + b"\0\x07" + b"".join(blocks) + b"\x01\x81\0;"


def decode(op: Op, g: Graph) -> Any:
    rows, columns = np.mgrid[: 128 * g.scale, :256]
    ramps = np.dstack([rows, columns, rows + columns]) + g.uniform(128, 256, 3) * 8
    pixels = (ramps % 256).astype("uint8")
    if op.name in ("DecodeBmp", "DecodeGif"):
        file = bmp(pixels) if op.name == "DecodeBmp" else gif(pixels)
    else:
        encode = tf.io.encode_png if op.name == "DecodePng" else tf.io.encode_jpeg
        file = evaluated(lambda: encode(pixels))
    return op(g.feed(np.array(file, object)))


add("DecodeJpeg DecodePng DecodeGif DecodeBmp DecodeImage", decode)


TWO_BY_TWO = ([1, 2, 2, 1], [1, 2, 2, 1], "SAME")


def gradient_of_winners(op: Op, g: Graph) -> Any:
    x = g.floats(*LARGE)
    return op(x, *Op("MaxPoolWithArgmax")(x, *TWO_BY_TWO), *TWO_BY_TWO)


def second_gradient(op: Op, g: Graph) -> Any:
    x = g.floats(*LARGE)
    return op(x, Op("MaxPool")(x, *TWO_BY_TWO), g.floats(*LARGE), *TWO_BY_TWO)


add("MaxPoolWithArgmax", lambda op, g: op(g.floats(*LARGE), *TWO_BY_TWO))
add("MaxPoolGradWithArgmax", gradient_of_winners)
add("MaxPoolGradGrad", second_gradient)
add("Dilation2D", lambda op, g: op(g.floats(*MAPS), g.weights(3, 3, 32), ONES, ONES, "SAME"))
add(
    "Dilation2DBackpropInput Dilation2DBackpropFilter",
    lambda op, g: op(g.floats(*MAPS), g.weights(3, 3, 32), g.floats(*MAPS), ONES, ONES, "SAME"),
)


def pad_and_convolve(op: Op, g: Graph) -> Any:
    """One image that grows taller, since TensorFlow's answer for a batch is wrong."""
    image, margins = g.floats(*MAPS[1:])[None], [[0, 0], [1, 1], [1, 1], [0, 0]]
    size = [[32 * g.scale, 32]] * ("Resize" in op.name)
    return op(image, *size, margins, g.weights(3, 3, 32, 32), "REFLECT", ONES, "VALID")


def crop_gradient(op: Op, g: Graph) -> Any:
    crops, corners = g.floats(16, 7, 7, 32), g.floats(16, 4, low=0.01, high=0.99)
    places = [corners, g.ints(16, high=1)]
    if op.name == "CropAndResizeGradImage":
        return op(crops, *places, MAPS, tf.float32)
    return op(crops, g.fixed.floats(*MAPS), *places)


add("FusedPadConv2D FusedResizeAndPadConv2D", pad_and_convolve)
add("CropAndResizeGradImage CropAndResizeGradBoxes", crop_gradient)
add(
    "ExtractGlimpseV2",
    lambda op, g: op(
        g.floats(8, 64, 64, 3),
        [32, 32],
        g.floats(8, 2, low=-1, high=1),
        uniform_noise=False,
        noise="zero",
    ),
)
add(
    "DrawBoundingBoxesV2",
    lambda op, g: op(
        g.floats(*PHOTO),
        g.floats(1, 64, 4, low=0, high=1) * [0.4, 0.4, 0, 0] + [0, 0, 0.5, 0.9],
        g.weights(5, 4),
    ),
)


def suppress_overlaps(op: Op, g: Graph) -> Any:
    places = g.floats(512)
    return op(1 - abs(places[:, None] - places), g.floats(512), 100, 0.9, -9.0)


add("NonMaxSuppressionWithOverlaps", suppress_overlaps)
