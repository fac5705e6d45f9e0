"""Sends a model of text calls of random batch and length, on engines that take dynamic shapes.

The case's inputs are all [batch, length], as DistilBERT's are. Each engine has its own process.
It must give TensorFlow's answers for the case's inputs, and agree with the others on every call.
The exit status is 1 if Headrace misses a goal.
"""

import argparse
import importlib
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cases import Array, Case
from convert import converted_path
from engines import (
    ENGINES,
    NO_TELEMETRY,
    Job,
    Serve,
    serve_headrace,
    serve_onnxruntime,
    serve_openvino,
)
from timing import print_heading, print_row, proc_field

# For each engine, the forms of the model that it is tried on. None is the SavedModel.
SERVERS: dict[str, tuple[Callable[[Job], Serve], list[str | None]]] = {
    "headrace": (serve_headrace, [None]),
    "openvino": (serve_openvino, [None, "dynamic.onnx"]),
    "onnxruntime": (serve_onnxruntime, ["dynamic.onnx", "dynamic.optimized.onnx"]),
}
BATCHES, LENGTHS = (1, 16), (5, 384)
SUSPECTS, REPEATS = 20, 3
TRIAL_CALLS = 30  # For choosing among an engine's forms.
LEAST_SPEEDUP, MOST_PER_WEIGHT = 1.3, 1.15
TIMEOUT = 3600  # Seconds, for a converter or for all of one engine's calls.


@dataclass
class Outcome:
    seconds: Array  # Of each call. The first includes loading the model.
    warm: dict[int, float]  # The warm times of the calls that looked worst.
    private_bytes: int  # At the end, beyond what the process had before it loaded the model.
    answers: dict[str, Array]  # Each output's elements, of all calls in a row.

    def worst(self) -> int:
        return max(self.warm, key=self.share_of_allowance)

    def share_of_allowance(self, call: int) -> float:
        return float(self.seconds[call] / allowance(self.warm[call]))


def allowance(warm: Array | float) -> Array:
    return np.asarray(2 * warm + 0.005)


def draw_sizes(options: argparse.Namespace) -> Array:
    """A batch and a length for each call."""
    low, high = np.transpose([BATCHES, LENGTHS])
    rng, shape = np.random.default_rng(options.seed), (options.calls, 2)
    if options.sizes == "uniform":
        return rng.integers(low, high, shape, endpoint=True)
    sizes = np.exp(rng.uniform(np.log(low), np.log(high + 1), shape))
    return np.asarray(np.clip(sizes, low, high), int)


def inputs_for(samples: dict[str, Array], batch: int, length: int) -> dict[str, Array]:
    """Repeats some of the case's own rows, so that ids stay valid and masks go with them."""
    count, width = next(iter(samples.values())).shape
    rows = np.random.default_rng([batch, length]).integers(count, size=batch)
    return {name: x[np.ix_(rows, np.arange(length) % width)] for name, x in samples.items()}


def suspects_among(sizes: Array, seconds: Array) -> list[int]:
    """The calls after the first that are slowest against a fit of the time to the sizes."""
    batch, length = sizes[1:].T.astype(float)
    terms = np.stack([np.ones_like(batch), batch, batch * length, batch * length**2], axis=1)
    # Fitting relative errors keeps the small calls in view, and gives a stall little weight.
    weights, *_ = np.linalg.lstsq(terms / seconds[1:, None], np.ones_like(batch), rcond=None)
    shares = seconds[1:] / allowance(np.maximum(terms @ weights, 0))
    return [int(call) + 1 for call in np.argsort(-shares)[: min(SUSPECTS, len(sizes) // 10 + 1)]]


def private_bytes() -> int:
    return int(proc_field("self/status", "RssAnon").split()[0]) * 1024


def measure(case: Case, engine: str, model: Path, options: argparse.Namespace) -> Outcome:
    os.environ.update(NO_TELEMETRY)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    samples, sizes, expected = case.arrays("inputs"), draw_sizes(options), case.arrays("expected")
    importlib.import_module(engine)
    before, start = private_bytes(), time.perf_counter()
    serve = SERVERS[engine][0](Job(model, samples, expected, options.threads, "native"))
    loading = time.perf_counter() - start

    def call(index: int) -> tuple[float, dict[str, Array]]:
        inputs = inputs_for(samples, *sizes[index])
        start = time.perf_counter()
        outputs = serve(inputs)
        return time.perf_counter() - start, {name: outputs[name].flatten() for name in expected}

    times, answers = zip(*map(call, range(len(sizes))), strict=True)
    used = private_bytes() - before
    seconds = np.array(times)
    seconds[0] += loading
    warm = {it: min(call(it)[0] for _ in range(REPEATS)) for it in suspects_among(sizes, seconds)}
    for file in sorted(case.folder.glob("inputs*.npz")):
        wanted = case.arrays(file.stem.replace("inputs", "expected"))
        if problem := case.difference(serve(case.arrays(file.stem)), wanted):
            sys.exit(f"wrong answer for {file.name}: {problem}")
    joined = {name: np.concatenate([answer[name] for answer in answers]) for name in expected}
    return Outcome(seconds, warm, used, joined)


def measure_apart(case: Case, engine: str, form: str | None, calls: int) -> Outcome | None:
    """Runs `measure` in a new process, which says why if it fails."""
    model = converted_path(case, form) if form else case.model
    if form and not model.exists():
        converter = Path(__file__).with_name("convert.py")
        subprocess.run([sys.executable, converter, case.folder, form], check=True, timeout=TIMEOUT)
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "outcome")
        words = [sys.executable, *sys.argv, "--calls", str(calls)]
        words += ["--worker", engine, str(model), str(result)]
        if subprocess.run(words, check=False, timeout=TIMEOUT).returncode != 0:
            return None
        outcome: Outcome = pickle.loads(result.read_bytes())
        return outcome


def fastest_form(case: Case, engine: str, calls: int) -> str | None:
    def trial_seconds(form: str | None) -> float:
        outcome = measure_apart(case, engine, form, min(calls, TRIAL_CALLS))
        return float(outcome.seconds[1:].sum()) if outcome else math.inf

    forms = SERVERS[engine][1]
    return min(forms, key=trial_seconds) if len(forms) > 1 else forms[0]


def memory_allowed(case: Case, sizes: Array) -> float:
    """For Headrace: a little over the weights, and what the largest of the calls needs."""
    import headrace

    model = headrace.load(case.model, specialize="never")
    variables = model.inspect()["variables"]
    weights = sum(np.prod(it["shape"]) * np.dtype(it["dtype"]).itemsize for it in variables)
    model.explain()  # The reports below are then of the code that takes any shape.
    longest = {int(batch): int(sizes[sizes[:, 0] == batch, 1].max()) for batch in sizes[:, 0]}
    reports = (model.explain(dict.fromkeys(model.inputs, shape)) for shape in longest.items())
    return float(MOST_PER_WEIGHT * weights + max(report["arena_bytes"] for report in reports))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a case's folder")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--sizes", choices=["uniform", "log-uniform"], default="uniform")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--engines", type=lambda text: text.split(","), default=list(SERVERS))
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.calls < 2:
        parser.error("--calls must be at least 2")
    if not set(options.engines) <= set(SERVERS):
        parser.error(f"--engines must be among {','.join(SERVERS)}")
    return options


def main() -> None:
    options = parse_options()
    case, sizes = Case(options.case), draw_sizes(options)
    if options.worker:
        engine, model, result = options.worker
        Path(result).write_bytes(pickle.dumps(measure(case, engine, Path(model), options)))
        return

    title = f"{options.calls} calls of {options.sizes} sizes, threads: {options.threads}"
    columns = "First answer, s", "Later calls, s", "Worst call", "Its ms", "Allowed", "Private MB"
    print_heading(title, "Engine", *columns)
    best: dict[str, Outcome] = {}
    for engine in options.engines:
        form = fastest_form(case, engine, options.calls)
        outcome = measure_apart(case, engine, form, options.calls)
        if not outcome:
            sys.exit(f"{engine} gave no answer, or a wrong one")
        best[engine] = outcome
        if problem := case.difference(outcome.answers, best[options.engines[0]].answers):
            sys.exit(f"{engine} disagrees with {options.engines[0]}: {problem}")
        worst = outcome.worst()
        print_row(
            ENGINES[engine].title,
            f"{outcome.seconds[0]:.2f}",
            f"{outcome.seconds[1:].sum():.2f}",
            " x ".join(map(str, sizes[worst])),
            f"{outcome.seconds[worst] * 1e3:.1f}",
            f"{allowance(outcome.warm[worst]) * 1e3:.1f}",
            f"{outcome.private_bytes / 1e6:.0f}",
        )
    if not (ours := best.pop("headrace", None)):
        return

    share, allowed = ours.share_of_allowance(ours.worst()), memory_allowed(case, sizes)
    goals = {
        f"The worst call took {share:.0%} of twice its warm time plus 5 ms": share <= 1,
        f"Memory ended at {ours.private_bytes / 1e6:.0f} MB of {allowed / 1e6:.0f} allowed": (
            ours.private_bytes <= allowed
        ),
    }
    for engine, theirs in best.items():
        speedup = theirs.seconds[1:].sum() / ours.seconds[1:].sum()
        goals[f"{ENGINES[engine].title} took {speedup:.2f} times as long, of {LEAST_SPEEDUP}"] = (
            speedup >= LEAST_SPEEDUP
        )
    print("", *(f"{text}: {'met' if met else 'MISSED'}" for text, met in goals.items()), sep="\n")
    sys.exit(0 if all(goals.values()) else 1)


if __name__ == "__main__":
    main()
