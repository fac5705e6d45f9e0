"""Each compiled op on the rest of the element types that TensorFlow's CPU kernel takes.

An op's case tries a few types in every way of compiling. Here its first call is made with each of
the others, all in one graph.
"""

import importlib
import itertools

import pytest

from differential import compare, has_kernel
from op_cases import CASES, FAMILIES, FLOATS, NUMBERS

SWEPT = [
    "op_cases",
    *(f"cases.{name}" for name in ["arranging", "images", "numbers", "optimizers", "windows"]),
]
for family in SWEPT:
    importlib.import_module(family)

# These have one type, or their case is not written for the type that the kernel is chosen by.
FIXED = ("Logical", "All", "Any", "FakeQuant", "Xla", "ConcatOffset", "Cast", "Bitcast")


# The kernels' registrations do not list their types.
SAMPLED = [*FLOATS, "uint8", "int32", "int64"]
ONLY = {
    "Tile": [*SAMPLED, "int8", "int16", "uint32", "uint64", "complex64"],
    "ImageProjectiveTransformV2": SAMPLED,
    "ImageProjectiveTransformV3": SAMPLED,
    "Range": [*FLOATS, "int32", "int64"],
    "AssignAddVariableOp": NUMBERS,
    "AssignSubVariableOp": NUMBERS,
}
# Sparse optimizer steps refuse complex numbers.
ONLY |= {op: FLOATS for op in CASES if "SparseApply" in op}


def other_types(op):
    types = ONLY.get(op, [*NUMBERS, "bool", "string"])
    return [dtype for dtype in types if dtype not in CASES[op][0] and has_kernel(op, dtype)]


@pytest.mark.parametrize(
    "op",
    [
        op
        for op in CASES
        if FAMILIES.get(op) in SWEPT and not op.startswith(FIXED) and other_types(op)
    ],
)
def test_other_types(op, tmp_path):
    calls = [next(CASES[op][1](dtype)) for dtype in other_types(op)]

    def together(choose):
        def function(*inputs):
            rest = iter(inputs)
            return [choose(call)(*itertools.islice(rest, len(call.inputs))) for call in calls]

        return function

    compare(
        together(lambda call: call.function),
        [x for call in calls for x in call.inputs],
        tmp_path,
        together(lambda call: call.plain or call.function),
        ["exact"],
        calls[0].tolerance,
    )
