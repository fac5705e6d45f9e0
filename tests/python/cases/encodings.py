"""Ops that turn tensors into bytes and back."""

import ctypes
import gzip
import importlib
import json
import struct
import zlib

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from cases.image_files import jpeg, pixels
from cases.sparse import INDICES, SHAPE
from cases.strings import SENTENCES, STRING, call, texts
from differential import sample
from op_cases import MOVED, TESTED_ELSEWHERE, case, failure, ops, positional

TESTED_ELSEWHERE |= dict.fromkeys(
    [
        "ReadFile",
        "Timestamp",
        "SummaryWriter",
        "CreateSummaryFileWriter",
        "WriteSummary",
        "WriteScalarSummary",
        "WriteHistogramSummary",
        "FlushSummaryWriter",
        "CloseSummaryWriter",
    ],
    "test_outside_world.py",
)


def one(contents):
    return np.array(contents, object)


@case("SerializeTensor", ["float32"])
def _(op, dtype):
    def function(*xs):
        return [op(tensor=it) for x in xs for it in (x, x[0, 0], x[:0])]

    yield call(function, *(sample(each, 2, 3) for each in MOVED))


@case("ParseTensor", STRING)
def _(op, dtype):
    def function(messages, x):
        return [
            tf.ensure_shape(op(serialized=messages[0], out_type=tf.float32), [None, 3]),
            tf.reshape(op(serialized=messages[1], out_type=tf.int64), [2, -1]),
            tf.ensure_shape(op(serialized=messages[2], out_type=tf.string), [None]),
            op(serialized=ops.SerializeTensor(tensor=x), out_type=x.dtype),
        ]

    protos = [(sample("float32", 2, 3),), (7, tf.int64, [4, 1]), (SENTENCES,)]
    messages = [tf.make_tensor_proto(*given).SerializeToString() for given in protos]
    yield call(function, texts(*messages), sample("int8", 2, 1, 3))


@failure("parse", one(b"\x08\x01\x12\x04\x12\x02\x08\x02\x22\x03abc"))
def tensor_with_too_few_bytes(message):
    return tf.reshape(tf.io.parse_tensor(message, tf.float32, "parse"), [-1])


@case("SerializeSparse SerializeManySparse", ["float32", "string"])
def _(op, dtype):
    yield call(positional(op), INDICES, sample(dtype, 6), SHAPE)


@case("DeserializeSparse DeserializeManySparse", ["float32", "string"])
def _(op, dtype):
    def function(messages, *parts):
        found = [op(serialized_sparse=messages, dtype=dtype)]
        if op is ops.DeserializeSparse:
            variants = positional(ops.SerializeManySparse, out_type=tf.variant)(*parts)
            grid = tf.reshape(messages[:4], [2, 2, 3])
            found += [op(serialized_sparse=it, dtype=dtype) for it in (messages[2], grid, variants)]
        return found

    parts = [INDICES, sample(dtype, 6), SHAPE]
    yield call(function, positional(ops.SerializeManySparse)(*parts).numpy(), *parts)


@case("StringToHashBucket", STRING)
def _(op, dtype):
    yield call(positional(op, num_buckets=2**61), np.r_[SENTENCES, texts("8 bytes!")])


@case("Fingerprint", STRING)
def _(op, dtype):
    def function(words, x):
        return [op(data=it, method="farmhash64") for it in (words, words[:, 0], x, x[:, 0], x[:0])]

    yield call(function, SENTENCES.reshape(2, 3), sample("int16", 3, 5))


@case("DecodeCompressed", STRING)
def _(op, dtype):
    def function(*xs):
        kinds = ["", "ZLIB", "GZIP", "ZSTD"]
        return [op(bytes=x, compression_type=kind) for x, kind in zip(xs, kinds, strict=True)]

    plain = [b"", b"word", bytes(sample("uint8", 4096)), bytes(sample("uint8", 20000))]
    # A frame of one block, which repeats a byte 5,000 times.
    zstd = b"\x28\xb5\x2f\xfd\x60" + struct.pack("<H", 5000 - 256)
    zstd += (5000 << 3 | 3).to_bytes(3, "little") + b"z"
    cut, joined = zlib.compress(plain[3])[:-900], gzip.compress(b"one") + gzip.compress(b"two")
    packed = [texts(*map(zlib.compress, plain), cut), texts(*map(gzip.compress, plain), joined)]
    yield call(function, texts(*plain), *packed, texts(zstd))


@failure("inflate", texts("not compressed"))
def damaged_stream(x):
    return ops.DecodeCompressed(bytes=x, compression_type="ZLIB", name="inflate")


@case("DecodeJSONExample", STRING)
def _(op, dtype):
    features = [
        {"b": {"bytesList": {"value": ["+/8=", "", "YQ"]}}},
        {"f": {"float_list": {"value": [1, -0.1, "2.5", "Infinity"]}}},
        {"i": {"int64List": {"value": [-1, "9007199254740993", 2.0]}}},
        {"e": {}},
        {"n": {"floatList": {}}},
    ]
    examples = [json.dumps({"features": {"feature": it}}) for it in features]
    yield call(positional(op), texts(*examples, "{}"))


@failure("json", texts('{"features": {"feature": {"a": {"intList": {}}}}}'))
def unknown_kind_of_feature(x):
    return ops.DecodeJSONExample(json_examples=x, name="json")


FIELDS = {
    "double": (tf.float64, [0.1, -3]),
    "float": (tf.float32, [0.5]),
    "int32": (tf.int32, [-7, 2]),
    "sint32": (tf.int32, [-7]),
    "sfixed64": (tf.int64, [-(2**40)]),
    "uint64": (tf.uint64, [2**63 + 1]),
    "bool": (tf.bool, [True, False]),
    "bytes": (tf.string, [b"\0a", b""]),
}
DEFAULTS = {"double": "1.5", "sint32": "-4", "bool": "true", "bytes": "a\\001\\\\n"}


@case("DecodeProtoV2", STRING)
def _(op, dtype):
    declared = [
        f'field {{ name: "{name}s" number: {2 * i + 1} type: TYPE_{name.upper()} '
        f"label: LABEL_REPEATED options {{ packed: {str(name == 'int32').lower()} }} }} "
        f'field {{ name: "{name}" number: {2 * i + 2} type: TYPE_{name.upper()} label: 1 '
        + (
            f'default_value: "{DEFAULTS[name].replace(chr(92), chr(92) * 2)}" }}'
            if name in DEFAULTS
            else "}"
        )
        for i, name in enumerate(FIELDS)
    ]
    text = f'file {{ name: "m" package: "p" message_type {{ name: "M" {" ".join(declared)} }} }}'
    files, pool = (
        text_format.Parse(text, descriptor_pb2.FileDescriptorSet()),
        descriptor_pool.DescriptorPool(),
    )
    pool.Add(files.file[0])
    make = message_factory.GetMessageClass(pool.FindMessageTypeByName("p.M"))
    lists = make(**{f"{name}s": values for name, (_, values) in FIELDS.items()}).SerializeToString()
    singles = make(**{name: values[0] for name, (_, values) in FIELDS.items()}).SerializeToString()
    decode = positional(
        op,
        message_type="p.M",
        field_names=[name + ending for name in FIELDS for ending in ("", "s")],
        output_types=[kind for kind, _ in FIELDS.values() for _ in range(2)],
        descriptor_source=b"bytes://" + files.SerializeToString(),
    )
    yield call(decode, texts(lists, singles, b"", lists + singles + lists + singles).reshape(2, 2))
    yield known_messages(op)


KNOWN = {
    "tensorflow": "Example SequenceExample Features Features.FeatureEntry FeatureLists "
    "FeatureLists.FeatureListEntry FeatureList Feature BytesList FloatList Int64List "
    "TensorShapeProto TensorShapeProto.Dim TensorProto Event Summary Summary.Value Summary.Image "
    "Summary.Audio HistogramProto",
    "google.protobuf": "Any Duration Timestamp BoolValue BytesValue DoubleValue FloatValue "
    "Int32Value Int64Value StringValue UInt32Value UInt64Value",
}
# By protobuf's number for the type in C++.
FIELD_TYPES = "- int32 int64 uint32 uint64 float64 float32 bool int32 string string"


def known_messages(op):
    """Every field of each message that needs no descriptor, given twice with values of its own."""

    def encoded(field, value):
        if field.cpp_type in (field.CPPTYPE_DOUBLE, field.CPPTYPE_FLOAT):
            kind, form = (1, "<d") if field.cpp_type == field.CPPTYPE_DOUBLE else (5, "<f")
            content = struct.pack(form, value)
        elif field.cpp_type in (field.CPPTYPE_STRING, field.CPPTYPE_MESSAGE):
            kind, content = 2, bytes([1, value])
        else:
            kind, content = 0, bytes([1 if field.cpp_type == field.CPPTYPE_BOOL else value])
        key = field.number << 3 | kind
        return bytes([key] if key < 128 else [key & 127 | 128, key >> 7]) + content

    for module in ("any", "duration", "timestamp", "wrappers"):
        importlib.import_module(f"google.protobuf.{module}_pb2")
    names = [f"{package}.{name}" for package, names in KNOWN.items() for name in names.split()]
    kinds = [descriptor_pool.Default().FindMessageTypeByName(name) for name in names]

    def function(messages):
        return [
            op(
                bytes=messages[i],
                message_type=kind.full_name,
                field_names=[field.name for field in kind.fields],
                output_types=[FIELD_TYPES.split()[field.cpp_type] for field in kind.fields],
            )
            for i, kind in enumerate(kinds)
        ]

    contents = [
        b"".join(encoded(field, field.number + more) for field in kind.fields for more in (0, 50))
        for kind in kinds
    ]
    return call(function, texts(*contents))


@case("EncodePng", ["uint8", "uint16"])
def _(op, dtype):
    # Versions of zlib differ in their bytes.
    def function(x):
        files = [op(image=x[0, ..., :n], compression=n) for n in (1, 2, 3)] + [op(image=x)[1]]
        return [tf.io.decode_png(file, dtype=dtype) for file in files]

    yield call(function, sample(dtype, 2, 5, 7, 4, high=np.iinfo(dtype).max))


@case("EncodeJpeg", ["uint8"])
def _(op, dtype):
    def function(x):
        unusual = {"quality": 40, "progressive": True, "chroma_downsampling": False}
        marked = {"density_unit": "cm", "x_density": 7, "y_density": 9, "xmp_metadata": "note"}
        gray = op(image=x[..., :1], format="grayscale", optimize_size=True)
        return op(image=x), op(image=x, **unusual), op(image=x, **marked), gray

    yield call(function, sample(dtype, 70, 90, 3, high=255))


@case("EncodeJpegVariableQuality", ["uint8"])
def _(op, dtype):
    yield call(positional(op), pixels(3), np.array(30, "int32"))


@case("EncodeWav", ["float32"])
def _(op, dtype):
    yield call(positional(op), sample(dtype, 9, 2, low=-1.2, high=1.2), np.array(8000, "int32"))


@case("ExtractJpegShape", STRING)
def _(op, dtype):
    yield call(
        lambda x: [op(contents=x[0]), op(contents=x[1], output_type=tf.int64)],
        texts(jpeg(), jpeg(1)),
    )


@case("DecodeAndCropJpeg", STRING)
def _(op, dtype):
    def function(files, window):
        options = [{}, {"fancy_upscaling": False}, {"channels": 1, "ratio": 2}]
        windows = [window, [0, 0, 20, 35], [17, 32, 1, 3]]
        return [
            op(contents=files[i], crop_window=it, **attrs)
            for i in range(3)
            for it, attrs in [*((it, {}) for it in windows), *((window, it) for it in options)]
        ]

    image = sample("uint8", 40, 70, 3, high=255)
    options = [{}, {"chroma_downsampling": False}, {"progressive": True}]
    files = texts(*(tf.io.encode_jpeg(image, **attrs).numpy() for attrs in options))
    yield call(function, files, np.int32([3, 18, 15, 13]))


@failure("crop", one(jpeg()))
def crop_outside_the_image(file):
    return ops.DecodeAndCropJpeg(contents=file, crop_window=[0, 0, 999, 1], name="crop")


def webp(image):
    """Lossy, unless it has four channels. TensorFlow has no encoder, so this calls the system's."""
    library, file = ctypes.CDLL("libwebp.so"), ctypes.c_void_p()
    height, width, channels = image.shape
    given = [image.tobytes(), width, height, width * channels]
    if channels == 4:
        size = library.WebPEncodeLosslessRGBA(*given, ctypes.byref(file))
    else:
        size = library.WebPEncodeRGB(*given, ctypes.c_float(80), ctypes.byref(file))
    return ctypes.string_at(file, size)


def animated_webp(*images):
    def chunk(name, *parts):
        return name + struct.pack("<I", sum(map(len, parts))) + b"".join(parts)

    size = b"".join((n - 1).to_bytes(3, "little") for n in images[0].shape[1::-1])
    frames = [chunk(b"ANMF", bytes(6), size, bytes(4), webp(image)[12:]) for image in images]
    header = [chunk(b"VP8X", b"\x12\0\0\0", size), chunk(b"ANIM", bytes(6))]
    return chunk(b"RIFF", b"WEBP", *header, *frames)


@case("DecodeWebP", STRING)
def _(op, dtype):
    def function(files):
        first = tf.io.decode_image(files[0], expand_animations=False)
        return first, [op(contents=files[i]) for i in range(3)]

    colour, clear = sample("uint8", 9, 7, 3, high=255), sample("uint8", 9, 7, 4, high=255)
    yield call(function, texts(webp(colour), webp(clear), animated_webp(colour, clear)))
