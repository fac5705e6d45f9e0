"""Ops on strings."""

import itertools
import unicodedata

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import HOST_MODES, NUMBERS, Call, awkward, case, failure, ops


def texts(*items):
    return np.array([i.encode() if isinstance(i, str) else i for i in items], object)


def call(function, *inputs):
    return Call(function, list(inputs), modes=HOST_MODES)


STRING = ["string"]
SENTENCES = texts("", " ", "The film,  was GREAT! ", "\tDull;très,,long\n", "a", "€𝄞ß,@[`{")
DAMAGED = texts(
    b"a\xff\xe2\x82b\xc0\x80\xed\xa0\x80\xf4\x90\x80\x80\x01\x7f\xef\xbf\xbd\xf0\x9f",
    b"\x80\x80A\0B",
    b"\0a\xd8\0\0b\xdc\0\xd8\x3d\xde\0\0",
    b"\0\0\0a\0\0\xd8\0\0\x11\0\0\xff\xff\xff\xff\xd8\0\0",
)
ALL = np.concatenate([SENTENCES, DAMAGED]).reshape(2, 5)


@case("AsString", [*NUMBERS, "bool", "string"])
def _(op, dtype):
    forms = [{}, {"width": 70}, *({"width": 5, "fill": fill} for fill in "0+- ")]
    if dtype in ("float32", "complex64", "string"):
        forms += [{"shortest": True}, {"scientific": True, "precision": 2}]
        forms += [{"precision": 0, "fill": "#"}, {"precision": 1, "width": 4}]
    yield Call(lambda x: [op(input=x, **form) for form in forms], [awkward(dtype)], modes=["exact"])


@case("StringToNumber", STRING)
def _(op, dtype):
    small = ["0", "+5", " 007\n", "2147483647"]
    reals = [*small, "-0", "0x1A", "-0x1p3", "1e50", "-1e400", "1e-400", ".5", "5.", "-Infinity"]
    reals += ["NAN", "1" * 40, "0." + "1" * 40]
    given = {
        "int32": [*small, "-2147483648"],
        "int64": [*small, "-9223372036854775808"],
        "uint32": [*small, "4294967295"],
        "uint64": [*small, "18446744073709551615"],
        "float32": reals,
        "float64": reals,
    }
    yield call(
        lambda *all: [op(string_tensor=x, out_type=t) for x, t in zip(all, given, strict=True)],
        *(texts(*items) for items in given.values()),
    )


@case("StringFormat", STRING)
def _(op, dtype):
    inputs = [awkward(t) for t in ("float32", "float64", "float16", "int8", "uint64", "bool")]
    inputs += [ALL, sample("complex64", 2, 3), sample("int32", 5, 2, 7), sample("int32", 2, 0)]
    inputs += [np.array(b"'\"\\", object), np.array(0.1, "float32")]
    template = "<" + "{}, " * len(inputs) + ">"
    yield call(
        lambda *all: [
            op(inputs=all, template=template, placeholder="{}", summarize=n) for n in (-1, 0, 2)
        ],
        *inputs,
    )


@case("StringJoin", STRING)
def _(op, dtype):
    yield call(
        lambda x, s: [
            op(inputs=[s, x, x, s], separator=", "),
            op(inputs=[s, s]),
            op(inputs=[x[:0]]),
        ],
        ALL,
        np.array(b"-", object),
    )


@case("ReduceJoin", STRING)
def _(op, dtype):
    def function(x):
        return [
            op(inputs=y, reduction_indices=np.int32(axes), keep_dims=keep, separator="|")
            for axes, keep in [
                (0, False),
                ([-1], True),
                ([0, 2], False),
                ([2, 1, 0], True),
                ([], False),
            ]
            for y in (x, x[:, :, :0])
        ]

    yield call(function, sample("string", 2, 3, 4))


@case("UnsortedSegmentJoin", STRING)
def _(op, dtype):
    yield call(
        lambda x, ids: [
            op(inputs=x, segment_ids=i, num_segments=4, separator="|") for i in (ids, ids[:, 0])
        ],
        sample("string", 3, 2, 2),
        np.int32([[2, 0], [0, 2], [2, 3]]),
    )


@case("StringLength", STRING)
def _(op, dtype):
    yield call(lambda x: [op(input=x), op(input=x, unit="UTF8_CHAR")], ALL)


@case("StringLower StringUpper", STRING)
def _(op, dtype):
    # Later versions of Unicode add letters, and each library has its own version.
    old = [c for c in map(chr, range(1, 0x10500)) if unicodedata.ucd_3_2_0.category(c)[0] in "LMNS"]
    cased = [c for c in old if c.lower() != c or c.upper() != c]
    special = texts("ΟΔΟΣ. ΣΑΣ", "Σ", "Α.Σ'Α", "ΑΣ\u0301", "ẞİ", *cased)  # noqa: RUF001
    yield call(
        lambda *all: [op(input=x, encoding=encoding) for x in all for encoding in ("", "utf-8")],
        ALL,
        special,
    )


@case("StringStrip", STRING)
def _(op, dtype):
    yield call(lambda *all: [op(input=x) for x in all], ALL, texts(b"\v\f\x1c a\xa0\0 \r"))


@case("Substr", ["int32", "int64"])
def _(op, dtype):
    def function(x, positions, lengths):
        return [
            op(input=y, pos=p, len=n, unit=unit)
            for unit in ("BYTE", "UTF8_CHAR")
            for y, p, n in [
                (x, positions, lengths),
                (x[0, 0], positions, lengths),
                (x, positions[1], -lengths[1]),
            ]
        ]

    x = texts("très€𝄞", "abcd", "a long enough string to leave the small buffer")[:, None]
    yield call(
        function, x, np.array([0, 1, 4, -1, -4, -3], dtype), np.array([2, 99, 1, 5, 2, 0], dtype)
    )


@case("StringSplit", STRING)
def _(op, dtype):
    yield call(
        lambda x: [
            op(input=y, delimiter=delimiter, skip_empty=skip)
            for y, delimiter in [(x, ""), (x, " "), (x, ",; "), (x[:0], " ")]
            for skip in (True, False)
        ],
        SENTENCES,
    )


@case("StringSplitV2", STRING)
def _(op, dtype):
    yield call(
        lambda x: [op(input=x, sep=s, maxsplit=n) for s in ("", ",", "  ") for n in (-1, 0, 1, 2)],
        SENTENCES,
    )


@case("StringNGrams", STRING)
def _(op, dtype):
    def function(data, splits):
        marks = {"separator": "_", "left_pad": "<", "right_pad": ">"}
        forms = [([1, 2], 0, False), ([3], -1, False), ([5, 4], 1, True), ([9], 0, True)]
        return [
            op(
                data=data,
                data_splits=splits,
                ngram_widths=widths,
                pad_width=padding,
                preserve_short_sequences=keep,
                **marks,
            )
            for widths, padding, keep in forms
        ]

    yield call(function, sample("string", 7), np.int64([0, 4, 4, 5, 7]))
    yield call(function, sample("string", 0), np.int32([0, 0, 0]))


@case("RegexReplace StaticRegexReplace", STRING)
def _(op, dtype):
    rules = [("[.,!?]", ""), (r"(\w)(\pL+)", r"\2-\1"), ("x*", "."), ("a", r"\3")]
    sets = [r"[!\[\\\]^-`{]", "[a-e ]", "[^a-e]", "[a][l]", r"[\W]", "[[:^alpha:]]", "[è]"]
    rules += [(pattern, "<>") for pattern in sets] + [("[a-e]", r"\0\0")]

    def function(x, pattern):
        given = [(pattern, "<\\0>")] if op is ops.RegexReplace else []
        return [
            op(input=x, pattern=p, rewrite=r, replace_global=everywhere)
            for (p, r), everywhere in itertools.product(rules + given, (True, False))
        ]

    yield call(function, ALL, np.array(b"[a-e]+", object))


@case("RegexFullMatch StaticRegexFullMatch", STRING)
def _(op, dtype):
    def function(x, pattern):
        given = [pattern] if op is ops.RegexFullMatch else []
        return [op(input=x, pattern=p) for p in ["", ".*", "(?i)the.*", "a|film", *given]]

    yield call(function, ALL, np.array(rb"\s*", object))


@case("StringToHashBucketFast StringToHashBucketStrong", STRING)
def _(op, dtype):
    key = {"key": [-98765, 1 << 62]} if op is ops.StringToHashBucketStrong else {}
    lengths = texts(*(bytes(range(255, 255 - n, -1)) for n in range(200)))
    yield call(lambda x: [op(input=x, num_buckets=n, **key) for n in (1, 100, 2**63 - 1)], lengths)


@case("UnicodeDecode UnicodeDecodeWithOffsets", STRING)
def _(op, dtype):
    forms = [
        {"input_encoding": encoding, "errors": errors}
        for encoding in ("UTF-8", "UTF-16-BE", "utf-16le", "UTF-32-BE", "latin1")
        for errors in ("replace", "ignore")
    ]
    controls = {"replace_control_characters": True, "replacement_char": 63, "Tsplits": tf.int32}
    forms += [forms[0] | controls, forms[1] | controls]
    yield call(lambda x: [op(input=x, **form) for form in forms], ALL)


@case("UnicodeEncode", STRING)
def _(op, dtype):
    yield call(
        lambda codes, splits: [
            op(input_values=codes, input_splits=splits, output_encoding=encoding, errors=errors)
            for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE")
            for errors in ("replace", "ignore")
        ],
        np.int32([0, 0x7F, 0x80, 0x7FF, 0x800, 0xD800, 0xFFFF, 0x10000, 0x10FFFF, 0x110000, -1]),
        np.int32([0, 5, 5, 11]),
    )


@case("UnicodeTranscode", STRING)
def _(op, dtype):
    encodings = ["UTF-8", "UTF-16", "utf-16le", "UTF-32-BE", "US ASCII", "latin1", "Shift-JIS"]
    encodings += ["windows-1252", "GB18030", "EUC-KR"]
    forms = [{"input_encoding": name, "output_encoding": "UTF-8"} for name in encodings]
    forms += [forms[0] | {"output_encoding": name} for name in ("UTF-16-BE", "UTF-32-BE")]
    controls = {"replace_control_characters": True, "replacement_char": 0x1F600}
    forms += [forms[0] | controls, forms[1] | controls | {"errors": "ignore"}]
    marked = texts(b"\xff\xfea\0", b"b\0", b"\xfe\xff", "日本語".encode("shift-jis"))
    yield call(lambda *all: [op(input=x, **form) for x in all for form in forms], ALL, marked)
    # These have the characters that differ between the editions of GB18030.
    pairs = texts(*(bytes([first, last]) for first in (0xA6, 0xFE) for last in range(0x40, 0xFF)))
    yield call(lambda x: op(input=x, input_encoding="GB18030", output_encoding="UTF-8"), pairs)


@case("UnicodeScript", ["int32"])
def _(op, dtype):
    letters = [*map(ord, "a1 éЖλשع€日ひカ한न\u0301😀𐌰"), -1, 0xD800, 0xE000, 0x10FFFF, 0x110000]
    yield call(lambda x: op(input=x), np.int32(letters).reshape(2, -1))
    # These planes have the characters on which versions of Unicode differ.
    yield call(lambda x: op(input=x), np.arange(0x40000, dtype=np.int32))


@case("EncodeBase64 DecodeBase64", STRING)
def _(op, dtype):
    def function(x):
        encoded = [ops.EncodeBase64(input=x, pad=pad) for pad in (False, True)]
        return encoded, [ops.DecodeBase64(input=y) for y in encoded]

    yield call(function, texts(*(bytes(range(255, 255 - n, -1)) for n in (0, 1, 2, 3, 4, 255))))


@case("DecodeRaw", STRING)
def _(op, dtype):
    types = ["uint8", "int16", "bfloat16", "float32", "int64", "complex64", "complex128"]
    yield call(
        lambda x, flags: [
            *(
                op(bytes=x, out_type=t, little_endian=little)
                for t in types
                for little in (True, False)
            ),
            op(bytes=x[:0], out_type="int32"),
            op(bytes=flags, out_type="bool"),
        ],
        texts(bytes(range(50, 82)), bytes(range(80, 48, -1)))[:, None],
        texts(b"\0\1", b"\1\1"),
    )


@case("DecodePaddedRaw", STRING)
def _(op, dtype):
    yield call(
        lambda x, length: [
            op(input_bytes=x, fixed_length=n, out_type=t, little_endian=little)
            for n, t in [(5, "uint8"), (length, "int32")]
            for little in (True, False)
        ],
        ALL,
        np.array(8, "int32"),
    )


@case("Print PrintV2", ["float32"])
def _(op, dtype):
    def function(x):
        with tf.control_dependencies([ops.PrintV2(input="")]):
            return ops.Print(input=x, data=[x, "more"], first_n=0)

    yield call(function, sample(dtype, 3))


@failure("number", texts("12", "1x"))
def text_is_not_a_number(x):
    return tf.strings.to_number(x, name="number")


@failure("number", texts("2147483648"))
def number_does_not_fit(x):
    return tf.strings.to_number(x, tf.int32, name="number")


@failure("join", texts("a", "b"), texts("a", "b", "c"))
def joined_shapes_differ(x, y):
    return tf.strings.join([x, y], name="join")


@failure("part", texts("abc", "a"))
def substring_starts_outside(x):
    return ops.Substr(input=x, pos=-2, len=1, name="part")


@failure("match", texts("a"), np.array(b"(", object))
def pattern_is_invalid(x, pattern):
    return ops.RegexFullMatch(input=x, pattern=pattern, name="match")


@failure("decode", DAMAGED)
def text_is_malformed(x):
    return ops.UnicodeDecode(input=x, input_encoding="UTF-8", errors="strict", name="decode")


@failure("encode", np.int32([97]), np.int64([0, 2]))
def splits_pass_the_end(codes, splits):
    return ops.UnicodeEncode(
        input_values=codes, input_splits=splits, output_encoding="UTF-8", name="encode"
    )


@failure("decode", texts("a+b/"))
def base64_has_another_alphabet(x):
    return ops.DecodeBase64(input=x, name="decode")


@failure("decode", texts("abcd", "abcdefgh"))
def raw_lengths_differ(x):
    return ops.DecodeRaw(bytes=x, out_type=tf.int32, name="decode")
