"""Decoders of image files."""

import struct
import zlib

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import HOST_MODES, Call, case, failure, ops


def pixels(channels, dtype="uint8"):
    return sample(dtype, 21, 19, channels, high=np.iinfo(dtype).max)


def jpeg(channels=3, **options):
    return tf.io.encode_jpeg(pixels(channels), **options).numpy()


def png(channels=3, dtype="uint8"):
    return tf.io.encode_png(pixels(channels, dtype)).numpy()


def packed_png(color_type, **chunks):
    """Five rows of eight pixels, at two bits each."""
    rows = b"".join(b"\0" + row.tobytes() for row in sample("uint8", 5, 2, high=255))
    header = struct.pack(">IIBBBBB", 8, 5, 2, color_type, 0, 0, 0)
    file = b"\x89PNG\r\n\x1a\n"
    for name, data in {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}.items():
        body = name.encode() + data
        file += struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
    return file


def bmp(channels=3, direction=1):
    rows = b"".join(row.tobytes() + bytes(-row.size % 4) for row in pixels(channels))
    sizes = struct.pack("<IiiHH24x", 40, 19, 21 * direction, 1, 8 * channels)
    return b"BM" + struct.pack("<I4xI", 54 + len(rows), 54) + sizes + rows


def gif(*frames):
    """Each frame is its left, top, width and height, and the color that is clear, or None."""
    file = b"GIF89a" + struct.pack("<HHBBB", 7, 6, 0xF6, 0, 0)
    file += sample("uint8", 128, 3, high=255).tobytes()
    for seed, (*place, clear) in enumerate(frames):
        # With codes of 8 bits and fewer than 127 pixels, each byte is one pixel.
        codes = b"\x80" + sample("uint8", place[2] * place[3], seed=seed).tobytes() + b"\x81"
        file += b"!\xf9\4" + struct.pack("<BHBB", clear is not None, 0, clear or 0, 0)
        file += b"," + struct.pack("<4HBBB", *place, 0, 7, len(codes)) + codes + b"\0"
    return file + b";"


WHOLE = (0, 0, 7, 6, None)


def decoding(op, files, *settings):
    def function(x):
        return [op(contents=x[i], **each) for i in range(len(files)) for each in settings]

    return Call(function, [np.array(files, object)], modes=HOST_MODES)


def channels(*counts, **more):
    return [{"channels": count, **more} for count in counts]


@case("DecodeJpeg", ["string"])
def _(op, dtype):
    files = [jpeg(), jpeg(1), jpeg(progressive=True, chroma_downsampling=False)]
    options = [{"ratio": 2}, {"fancy_upscaling": False}, {"dct_method": "INTEGER_ACCURATE"}]
    yield decoding(op, files, *channels(0, 1, 3), *options)
    yield decoding(op, [png(), gif(WHOLE)], {})


@case("DecodePng", ["string"])
def _(op, dtype):
    palette = sample("uint8", 4, 3, high=255).tobytes()
    files = [
        *(png(count) for count in (1, 2, 3, 4)),
        png(3, "uint16"),
        packed_png(0),
        packed_png(3, PLTE=palette),
        packed_png(3, PLTE=palette, tRNS=b"\7\xf0"),
    ]
    yield decoding(op, files, *channels(0, 1, 3, 4), *channels(0, 4, dtype=tf.uint16))


@case("DecodeBmp", ["string"])
def _(op, dtype):
    yield decoding(op, [bmp(1), bmp(3), bmp(4, direction=-1)], *channels(0, 3, 4))


@case("DecodeGif", ["string"])
def _(op, dtype):
    yield decoding(op, [gif(WHOLE), gif((0, 0, 7, 6, 1), (2, 1, 4, 3, 2), WHOLE), jpeg()], {})


@case("DecodeImage", ["string"])
def _(op, dtype):
    types = [{"dtype": each} for each in (tf.uint8, tf.uint16, tf.float32)]
    yield decoding(op, [jpeg(), png(4), png(1, "uint16"), bmp()], *types)
    yield decoding(op, [gif(WHOLE, WHOLE)], {"expand_animations": False})


def cut_short(name, file):
    def function(x):
        return ops.DecodeImage(contents=x, expand_animations=False, name="decode")

    function.__name__ = f"{name}_cut_short"
    failure("decode", np.array(file[: len(file) * 9 // 10], object))(function)


for name, file in {
    "jpeg": jpeg(),
    "png": png(),
    "bmp": bmp(),
    "gif": gif(WHOLE),
    "no": b"",
}.items():
    cut_short(name, file)
