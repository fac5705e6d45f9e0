"""Measures one engine on one case, in this process, and prints the figures as JSON.

Engines are imported late, since the time to the first answer includes that.
"""

import argparse
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cases import Array, Case
from timing import median_seconds, proc_field

Run = Callable[[], Mapping[str, Any]]


def start_headrace(model: Path, inputs: dict[str, Array], threads: int) -> Run:
    import headrace

    function = headrace.load(model, threads=threads).signatures["serving_default"]
    return lambda: function(**inputs)


def start_tensorflow(model: Path, inputs: dict[str, Array], threads: int, xla: bool = False) -> Run:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    loaded = tf.saved_model.load(str(model))
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    function = tf.function(
        lambda **named: loaded.signatures["serving_default"](**named),
        autograph=False,
        jit_compile=xla,
    ).get_concrete_function(**tensors)
    return lambda: function(**tensors)


ENGINES: dict[str, Callable[[Path, dict[str, Array], int], Run]] = {
    "headrace": start_headrace,
    "tensorflow": start_tensorflow,
    "xla": functools.partial(start_tensorflow, xla=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("case", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    case = Case(options.case)
    inputs = case.arrays("inputs")

    start = time.perf_counter()
    run = ENGINES[options.engine](case.model, inputs, options.threads)
    outputs = run()
    first = time.perf_counter() - start
    if problem := case.difference(outputs, case.arrays("expected")):
        sys.exit(f"wrong answer: {problem}")

    median = median_seconds(run, options.seconds)
    peak_kb = int(proc_field("self/status", "VmHWM").split()[0])
    print(json.dumps({"ms": median * 1e3, "first_ms": first * 1e3, "peak_mb": peak_kb / 1024}))


if __name__ == "__main__":
    main()
