"""Seeded strings: words of many scripts, odd spaces and punctuation, and damaged UTF-8."""

import functools
import random
import unicodedata

import numpy as np

WORDS = """
the a of and film films filmed was great dull unaffable running run it's
can't we'll new york city Hello WORLD U.S. A.B.C. e.g. 3.14 1,000 café
naïve Ångström straße İstanbul ﬁne ½ ™ Ｆｕｌｌ e\u0301te\u0301
a\u0323\u0307 привет МИР ΟΔΟΣ λόγος שלום مرحبا नमस्ते ภาษาไทย 한국어
\u1112\u1161\u11ab 日本語 中文 ｶﾞ ひらがな 𠀀 😀 👩\u200d💻 ## ##ing # [UNK] <s>
<sep> ▁ supercalifragilisticexpialidocious
""".split()  # noqa: SIM905
MARKS = r"""
. . , ! ? ?! ... … 。 ！ ؟ । - — ' '' " ” « » ( ) ( ) [ ] < > 」 ` ~ $ :)
:-( ;-) :-))) <3 D: XD O.O >_< (=^.^=) :\ ;-* =( :(:)
""".split()  # noqa: SIM905
SPACES = [*[" "] * 24, *[""] * 6, "  ", *"\t\n\r\x0b\x85\xa0\u2003\u2028\u3000\u200b\ufeff\xad\x01"]
DAMAGE = b"\0 \x80 \xbf\xbf \xc0\x80 \xc3 \xe2\x82 \xed\xa0\x80 \xf0\x9f\x98 \xf4\x90\x80\x80 \xff"


@functools.cache
def characters():
    """Those of Python's Unicode, which is older than either side's."""
    unassigned = ("Cn", "Co", "Cs")
    known = [chr(code) for code in range(0x20000)]
    return [it for it in known if unicodedata.category(it) not in unassigned]


def every_sign():
    """A text for each character that is not a letter, since any may have its own properties."""
    signs = [it for it in characters() if not it.isalpha()]
    return np.array([f"{it}a.{it} b{it}. {it}".encode() for it in signs], object)


def part(draw, damaged):
    kind = draw.random()
    if kind < 0.6:
        return draw.choice(WORDS).encode()
    if kind < 0.8:
        return draw.choice(MARKS).encode()
    if kind < 0.86:
        return "".join(draw.choices("abcdefghins#", k=draw.choice([1, 3, 8, 30]))).encode()
    if kind < 0.93 or not damaged:
        start = draw.randrange(len(characters()))
        return "".join(draw.choices(characters()[start : start + 40], k=2)).encode()
    return draw.choice([*DAMAGE.split(b" "), draw.randbytes(3)])


def texts(count, seed=0, damaged=True):
    draw = random.Random(seed)

    def text():
        parts = [part(draw, damaged) for _ in range(draw.choice([0, 1, 2, 4, 7, 12]))]
        spaces = [draw.choice(SPACES).encode() for _ in parts]
        return b"".join(map(bytes.__add__, *draw.sample([parts, spaces], 2)))

    return np.array([text() for _ in range(count)], object)
