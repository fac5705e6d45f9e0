"""Times code for unknown sizes against code for exact ones, and checks both against TensorFlow.

Both are run from .hrx files, which cannot be compiled again for the sizes that they meet.
"""

import argparse
import functools
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace
from cases import Array, Case
from timing import median_seconds, print_heading, print_row

# The sizes of the inputs' first axes: the batch, and for a sequence its length.
SIZES: dict[str, list[tuple[int, ...]]] = {
    "ranker": [(1,), (7,), (64,)],
    "resnet50": [(1,), (4,)],
    "bert_base_any_length": [(1, 128), (1, 19), (4, 50)],
}
ROUNDS = 3


def inputs_for(case: Case, sizes: Sequence[int]) -> dict[str, Array]:
    """Draws every element from the case's own, so that ids stay valid and rows differ."""
    rng = np.random.default_rng(sizes)
    return {
        name: rng.choice(array.ravel(), (*sizes, *array.shape[len(sizes) :]))
        for name, array in case.arrays("inputs").items()
    }


def compile_for(case: Case, sizes: Sequence[int | None], threads: int) -> headrace.Model:
    inputs = case.arrays("inputs")
    shapes = {name: (*sizes, *array.shape[len(sizes) :]) for name, array in inputs.items()}
    with tempfile.TemporaryDirectory() as scratch:
        headrace.load(case.model, threads=threads).compile(Path(scratch, "model.hrx"), shapes)
        return headrace.load(Path(scratch, "model.hrx"), threads=threads)


def relative_speeds(case: Case, threads: int) -> list[float]:
    reference = tf.saved_model.load(str(case.model))
    symbolic = compile_for(case, [None] * len(SIZES[case.name][0]), threads)
    speeds = []
    for sizes in SIZES[case.name]:
        inputs, models = inputs_for(case, sizes), [symbolic, compile_for(case, sizes, threads)]
        expected = reference.signatures["serving_default"](**inputs)
        for model in models:
            if problem := case.difference(model(inputs), expected):
                sys.exit(f"{case.name} gave a wrong answer at {sizes}: {problem}")
        times = [median_seconds(functools.partial(it, inputs), 0.5) for it in models * ROUNDS]
        unknown, exact = min(times[0::2]), min(times[1::2])
        speeds.append(exact / unknown)
        figures = f"{unknown * 1e3:.3g}", f"{exact * 1e3:.3g}", f"{speeds[-1]:.0%}"
        print_row(f"`{case.name}`", " x ".join(map(str, sizes)), *figures)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py wrote the cases")
    parser.add_argument("--only", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--at-least", type=float, default=0, help="fail under this speed, as 0.9")
    options = parser.parse_args()
    title = f"Milliseconds a call, threads: {options.threads}"
    print_heading(title, "Case", "Sizes", "Code for any", "Code for these", "Relative speed")
    found = (Case(options.folder / name) for name in options.only)
    if min(min(relative_speeds(case, options.threads)) for case in found) < options.at_least:
        sys.exit(1)


if __name__ == "__main__":
    main()
