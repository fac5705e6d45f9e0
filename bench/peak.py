"""Reports the share of the machine's FMA peak that a large matmul and a 3x3 convolution reach.

Operations are counted as the direct algorithm would do them.
"""

import argparse
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

import headrace
from cases import Case
from recipe import Builder, Recipe
from timing import median_seconds, print_heading, print_row

ROUNDS = 3


def matmul(make: Builder) -> tuple[Recipe, int]:
    size = 2048
    weights = make.variable("weights", size, size, scale=size**-0.5)
    inputs = {"x": make.normal(size, size)}
    return Recipe(lambda x: {"y": tf.matmul(x, weights)}, inputs, make.variables), 2 * size**3


def convolution(make: Builder) -> tuple[Recipe, int]:
    batch, side, channels = 8, 56, 128
    weights = make.variable("weights", 3, 3, channels, channels, scale=0.03)
    # The image brings its own border, so that no counted product is with padding.
    inputs = {"x": make.normal(batch, side + 2, side + 2, channels)}
    recipe = Recipe(lambda x: {"y": tf.nn.conv2d(x, weights, 1, "VALID")}, inputs, make.variables)
    return recipe, 2 * batch * side**2 * 9 * channels**2


WORKLOADS = {"Matmul, 2048x2048x2048": matmul, "3x3 convolution, 8x56x56x128 to 128": convolution}


def measure(case: Case, threads: int, meter: Path) -> tuple[float, float]:
    """The seconds that a call takes and the peak GFLOP/s, in turns so that load affects both."""
    run = functools.partial(headrace.load(case.model, threads=threads), case.arrays("inputs"))
    if problem := case.difference(run(), case.arrays("expected")):
        sys.exit(f"wrong answer: {problem}")
    times, peaks = [], []
    for _ in range(ROUNDS):
        peaks.append(float(subprocess.check_output([meter, str(threads)])))
        times.append(median_seconds(run, 1))
    return min(times), max(peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meter", type=Path, help="FmaPeak.cpp, compiled")
    parser.add_argument("--at-least", type=float, default=0, help="fail under this share, as 0.75")
    options = parser.parse_args()

    print_heading("Float32 GFLOP/s", "Workload", "Threads", "Headrace", "FMA peak", "Share")
    shares = []
    for title, build in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as scratch:
            recipe, operations = build(Builder(title))
            recipe.write(Path(scratch, "case"), "peak")
            for threads in (1, 2):
                seconds, peak = measure(Case(Path(scratch, "case")), threads, options.meter)
                rate = operations / seconds / 1e9
                shares.append(rate / peak)
                print_row(title, threads, f"{rate:.1f}", f"{peak:.1f}", f"{shares[-1]:.0%}")
    if min(shares) < options.at_least:
        sys.exit(1)


if __name__ == "__main__":
    main()
