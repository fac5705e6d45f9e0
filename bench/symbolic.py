"""Compiles a case once for any batch, checks several batches, and times it against fixed code.

Both are run from .hrx files, which cannot be compiled again for the sizes that they meet.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace
from cases import Array, Case
from timing import median_seconds, print_heading, print_row

CHECKED_BATCHES = (0, 1, 7, 64)
TIMED_BATCH = 64
ROUNDS = 3


def inputs_for(case: Case, batch: int) -> dict[str, Array]:
    """Draws every element from the case's own, so that ids stay valid and rows differ."""
    rng = np.random.default_rng(batch)
    return {
        name: rng.choice(array.ravel(), (batch, *array.shape[1:]))
        for name, array in case.arrays("inputs").items()
    }


def compile_for(case: Case, batch: int | None, path: Path, threads: int) -> headrace.Model:
    shapes = {name: (batch, *array.shape[1:]) for name, array in case.arrays("inputs").items()}
    headrace.load(case.model, threads=threads).compile(path, shapes)
    return headrace.load(path, threads=threads)


def check(case: Case, model: headrace.Model, batches: tuple[int, ...]) -> None:
    reference = tf.saved_model.load(str(case.model))
    for batch in batches:
        inputs = inputs_for(case, batch)
        expected = reference.signatures["serving_default"](**inputs)
        if problem := case.difference(model(inputs), expected):
            sys.exit(f"wrong answer at batch {batch}: {problem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a folder from zoo.py, such as that of ranker")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--at-least", type=float, default=0, help="fail under this speed, as 0.8")
    options = parser.parse_args()
    case = Case(options.case)

    with tempfile.TemporaryDirectory() as scratch:
        symbolic = compile_for(case, None, Path(scratch, "symbolic.hrx"), options.threads)
        fixed = compile_for(case, TIMED_BATCH, Path(scratch, "fixed.hrx"), options.threads)
        check(case, symbolic, CHECKED_BATCHES)
        check(case, fixed, (TIMED_BATCH,))
        inputs = inputs_for(case, TIMED_BATCH)
        times = [
            median_seconds(functools.partial(model, inputs), 1)
            for model in [symbolic, fixed] * ROUNDS
        ]
    any_batch, one_batch = min(times[0::2]), min(times[1::2])

    title = f"Milliseconds a call at batch {TIMED_BATCH}, threads: {options.threads}"
    print_heading(title, "Case", "Compiled for any batch", f"For {TIMED_BATCH}", "Relative speed")
    speed = one_batch / any_batch
    print_row(case.name, f"{any_batch * 1e3:.3f}", f"{one_batch * 1e3:.3f}", f"{speed:.0%}")
    print(f"\nOne compile gave TensorFlow's answers at batches {CHECKED_BATCHES}.")
    if speed < options.at_least:
        sys.exit(1)


if __name__ == "__main__":
    main()
