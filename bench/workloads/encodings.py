"""Tensors as bytes and back: messages, hashes, and files of images and sound."""

import ctypes
import json
import zlib
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2

from workloads import Graph, Op, add, together
from workloads.text import texts


def through_message(op: Op, g: Graph) -> Any:
    message = Op("SerializeTensor")(g.floats(1024, 256))
    return tf.ensure_shape(op(message, tf.float32), [None, 256])


def decode_json(op: Op, g: Graph) -> Any:
    example = {"features": {"feature": {"ids": {"int64List": {"value": list(range(16))}}}}}
    return op(texts(g, [json.dumps(example).encode()] * 32 * g.scale))


def decode_proto(op: Op, g: Graph) -> Any:
    files = descriptor_pb2.FileDescriptorSet()
    tf.train.Int64List.DESCRIPTOR.file.CopyToProto(files.file.add())
    messages = [tf.train.Int64List(value=range(1000, 1016)).SerializeToString()] * 512 * g.scale
    source = b"bytes://" + files.SerializeToString()
    return op(
        texts(g, messages), "tensorflow.Int64List", ["value"], [tf.int64], descriptor_source=source
    )


together("ParseTensor", "ParseTensor SerializeTensor", through_message)
add("StringToHashBucket", lambda op, g: op(g.words(8192), 1000))
add("Fingerprint", lambda op, g: op(g.floats(2048, 64), "farmhash64"))
add("DecodeJSONExample", decode_json)
add("DecodeProtoV2", decode_proto)
add(
    "DecodeCompressed",
    lambda op, g: op(
        texts(g, (zlib.compress(b" ".join(row)) for row in g.some_words(8, 512))),
        compression_type="ZLIB",
    ),
)


def photo(g: Graph) -> Any:
    return g.ints(128, 128, 3, high=16, dtype="uint8")


def decode_webp(op: Op, g: Graph) -> Any:
    pixels, file = (g.uniform(128, 128, 3) * 16).astype("uint8"), ctypes.c_void_p()
    size = ctypes.CDLL("libwebp.so").WebPEncodeRGB(
        pixels.tobytes(), 128, len(pixels), 3 * 128, ctypes.c_float(80), ctypes.byref(file)
    )
    return op(g.feed(np.array(ctypes.string_at(file, size), object)))


# Versions of zlib differ in their bytes, so the file is decoded again.
add("EncodePng", lambda op, g: tf.io.decode_png(op(photo(g)), 3))
add("EncodeJpeg", lambda op, g: op(photo(g)))
add("EncodeJpegVariableQuality", lambda op, g: op(photo(g), 80))
add("EncodeWav", lambda op, g: op(g.floats(32000, 1, low=-1, high=1), 16000))
add("DecodeAndCropJpeg", lambda op, g: op(tf.io.encode_jpeg(photo(g)), [16, 16, 96, 96]))
add("DecodeWebP", decode_webp)
