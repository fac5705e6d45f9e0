"""Checks that ten times the nodes, weights, trips or batch cost at most fifteen times as much.

Each figure is the least of a few runs of `headrace bench`, on one thread and with no compile cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from timing import print_heading, print_row

MOST_GROWTH = 15
FIGURES = {"load_ms": "Load", "compile_ms": "Compile", "median_ms": "Call", "peak_bytes": "Memory"}


def weights(*shape: int) -> tf.Variable:
    return tf.Variable(
        np.random.default_rng(0).standard_normal(shape, np.float32) / shape[0] ** 0.5
    )


def layers(root: tf.Module, count: int, width: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """Residual layers of seven nodes each."""
    root.layers = [(weights(width, width), weights(width)) for _ in range(count)]

    def forward(x: tf.Tensor) -> tf.Tensor:
        for kernel, bias in root.layers:
            x = tf.nn.softmax(x + tf.tanh(x @ kernel + bias))
        return x

    return forward


def repeated(root: tf.Module, trips: int) -> Callable[[tf.Tensor], tf.Tensor]:
    step = layers(root, 1, 64)

    def forward(x: tf.Tensor) -> tf.Tensor:
        rows = tf.TensorArray(tf.float32, trips)
        _, _, rows = tf.while_loop(
            lambda i, *_: i < trips,
            lambda i, x, rows: (i + 1, step(x), rows.write(i, x)),
            (0, x, rows),
        )
        return rows.stack()

    return forward


def export(folder: Path, what: str, factor: int) -> str:
    """Gives the shape of its input."""
    root, batch, width = tf.Module(), 8, 64
    if what == "nodes":
        # Narrow, so that the weights do not also outgrow a cache.
        forward = layers(root, 200 * factor, width := 16)
    elif what == "weights":
        forward = layers(root, 4, width := round(2048 * factor**0.5))
    elif what == "trips":
        forward = repeated(root, 10_000 * factor)
    else:
        forward, batch = layers(root, 4, width), 50_000 * factor
    spec = tf.TensorSpec([batch, width], tf.float32, "x")
    tf.saved_model.save(root, str(folder), tf.function(forward, [spec], autograph=False))
    return f"{batch}x{width}"


def measure(headrace: Path, what: str, factor: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        shape = export(Path(scratch), what, factor)
        words = [
            str(headrace),
            "bench",
            scratch,
            f"--shape=x={shape}",
            "--threads=1",
            "--cache-dir=",
            "--calls=5",
            "--json",
        ]
        runs = [json.loads(subprocess.check_output(words)) for _ in range(3)]
    return {key: min(run[key] for run in runs) for key in FIGURES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headrace", type=Path, default="build/bin/headrace")
    parser.add_argument("--only", nargs="+", default=["nodes", "weights", "trips", "batch"])
    options = parser.parse_args()
    print_heading("Growth with ten times as much", "Of", *FIGURES.values())
    passed = True
    for what in options.only:
        small, large = (measure(options.headrace, what, factor) for factor in (1, 10))
        growth = [large[key] / small[key] for key in FIGURES]
        print_row(what, *(f"{times:.1f}x" for times in growth))
        passed &= max(growth) <= MOST_GROWTH
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
