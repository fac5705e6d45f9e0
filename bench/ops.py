"""Times every op of the table beside TensorFlow, at a realistic size and at ten times that.

Headrace runs code for the exact sizes and code for unknown ones, and both answers are checked. The
report lists each op that is slower than TensorFlow or grows too fast. `workloads/` has the cases.
"""

import argparse
import fnmatch
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np

import headrace
from cases import Array
from op_runners import Runner, compiled, keep_freed_memory, session
from timing import print_heading, print_row
from workloads import WITHOUT_SIZE, Graph, Shapes, Workload, all_workloads

SCALES, FURTHER_SCALE = (1, 10), 30
MOST_RATIO, MOST_GROWTH = 2, 15
# Growth beyond this is not put down to a cliff, and a third size could exhaust the machine.
MOST_CLIFF = 40
KINDS = ("known", "unknown")

# The workloads that may be over a bound, and why.
EXCUSED = {
    name: reason
    for names, reason in {
        "InTopK/untrained InTopKV2/untrained": "A kernel compares whole rows, in vectors. "
        "TensorFlow stops at the first k larger scores, which come early only for a wrong target.",
        "Substr": "A std::string of over 15 bytes is allocated, and TensorFlow's only over 22. "
        "These pieces have 20.",
        "Bitcast/bytes": "A kernel shifts each byte out, so that its result can fuse with the ops "
        "around it. TensorFlow only gives the buffer another type.",
        "Empty ZerosLike": "With known sizes the whole result is a constant, which a call copies. "
        "TensorFlow only writes.",
        "Svd": "It computes in double, and TensorFlow in the input's type, by the same method.",
        "NonMaxSuppressionWithOverlaps": "Ten times the boxes have a hundred times the overlaps.",
        "RaggedVariants": "A variant is its serialized bytes. TensorFlow's holds the tensors.",
        "LookupTableFindV2/int64 MutableHashTableV2": "A table keeps its entries in rows apart "
        "from its slots, so a lookup reads three places.",
        "Unique UniqueWithCounts": "Its hash table is read at random, and leaves one cache after "
        "another at these sizes. TensorFlow's grows about as much.",
    }.items()
    for name in names.split()
}


@dataclass
class Result:
    name: str
    # By "tensorflow" or a kind of sizes, then for each scale.
    seconds: dict[str, list[float]] = field(default_factory=dict)
    time_growth: float = 0
    memory_growth: float = 0
    needs_known_sizes: str = ""

    def ratios(self, kind: str) -> list[float]:
        pairs = zip(self.seconds.get(kind, []), self.seconds["tensorflow"], strict=False)
        return [ours / theirs for ours, theirs in pairs]

    @property
    def worst_ratio(self) -> float:
        return max(ratio for kind in KINDS for ratio in self.ratios(kind))

    @property
    def is_over(self) -> bool:
        growth = max(self.time_growth, self.memory_growth)
        return self.worst_ratio > MOST_RATIO or growth > MOST_GROWTH

    def cells(self) -> list[str]:
        return [
            f"`{self.name}`",
            " / ".join(f"{seconds * 1e3:.3g}" for seconds in self.seconds["tensorflow"]),
            *(" / ".join(f"{ratio:.2f}" for ratio in self.ratios(kind)) for kind in KINDS),
            f"{self.time_growth:.1f}",
            f"{self.memory_growth:.1f}",
        ]


class WrongAnswer(Exception):
    pass


def check_answer(ours: list[Array], theirs: list[Array], label: str) -> None:
    """Rounding is left to the tests, which know each op's bound."""
    for index, (got, wanted) in enumerate(zip(ours, map(np.asarray, theirs), strict=True)):
        if got.shape != wanted.shape:
            raise WrongAnswer(f"output {index}, {label}: shape {got.shape}, not {wanted.shape}")
        if got.dtype.kind in "biuO":
            is_right = np.array_equal(got, wanted.astype(got.dtype))
        else:
            bound = 2e-2 if got.itemsize == 2 else 1e-3
            if got.itemsize == 2:
                got, wanted = got.astype("float32"), wanted.astype("float32")
            some = np.abs(wanted.ravel()[:: wanted.size // 1000 + 1])
            usual = some[np.isfinite(some)].sum() / max(some.size, 1)
            is_right = np.array_equal(got, wanted) or np.allclose(
                got, wanted, bound, bound * usual, equal_nan=True
            )
        if not is_right:
            raise WrongAnswer(f"output {index}, {label}: other values than TensorFlow's")


def runners_for(graph: Graph, unknown: Shapes, result: Result) -> dict[str, Runner]:
    """Each has made its first call, and given the right answer."""
    runners = {"tensorflow": session(graph), "known": compiled(graph, graph.shapes())}
    try:
        runners["unknown"] = compiled(graph, unknown)
    except headrace.UnsupportedError as error:
        result.needs_known_sizes = str(error).splitlines()[0]
    wanted = runners["tensorflow"].call()
    for name, runner in runners.items():
        if name in KINDS:
            check_answer(runner.first_call(), wanted, f"{name} sizes, scale {graph.scale}")
        runner.outputs = wanted
    return runners


def growth(runners: list[Runner], measure: Callable[[Runner], float], scales: list[int]) -> float:
    """Between the last two sizes, as it would be over a tenfold step."""
    ratio = measure(runners[-1]) / measure(runners[-2])
    return float(ratio ** (1 / math.log10(scales[-1] / scales[-2])))


def measure(workload: Workload, folder: Path) -> Result:
    result, scales = Result(workload.name), list(SCALES)
    graphs = [workload.build(scale, folder) for scale in scales]
    unknown = Graph.unknown_shapes(*graphs)
    steps = [runners_for(graph, unknown, result) for graph in graphs]

    def worst_growth(measure: Callable[[Runner], float]) -> float:
        kinds = [kind for kind in KINDS if kind in steps[0]]
        return max(growth([step[kind] for step in steps], measure, scales) for kind in kinds)

    # The least time counts, so more rounds can only remove noise, from both sides alike.
    for _ in range(3):
        result.seconds = {name: [step[name].warm_seconds() for step in steps] for name in steps[0]}
        result.time_growth = worst_growth(lambda runner: runner.least)
        if not result.is_over:
            break
    result.memory_growth = worst_growth(lambda runner: runner.peak_bytes)

    # Linear work also grows faster than its size where its data outgrows a cache. That is told from
    # superlinear work in two ways. With the caches emptied before each call, both sizes start from
    # memory. And a cliff is passed only once, whereas superlinear work goes on to a third size.
    if result.time_growth > MOST_GROWTH:
        result.time_growth = min(result.time_growth, worst_growth(Runner.cold_seconds))
    if MOST_GROWTH < max(result.time_growth, result.memory_growth) < MOST_CLIFF:
        scales.append(FURTHER_SCALE)
        steps.append(runners_for(workload.build(FURTHER_SCALE, folder), unknown, result))
        result.time_growth = min(result.time_growth, worst_growth(Runner.warm_seconds))
        further = worst_growth(lambda runner: runner.peak_bytes)
        result.memory_growth = min(result.memory_growth, further)
    return result


def measure_alone(name: str) -> Result:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        return measure(next(it for it in all_workloads() if it.name == name), Path(folder))


def confirmed(result: Result) -> Result:
    """Hundreds of workloads leave the heap in pieces, which moves a time by a third. So one that is
    over a bound is measured once more, in a new process, and that stands."""
    if not result.is_over or result.name in EXCUSED:
        return result
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure_alone, [result.name])


def report(results: list[Result], errors: dict[str, str]) -> bool:
    """Returns whether all is within the bounds."""
    slower = [result for result in results if result.worst_ratio > 1 or result.is_over]
    print_heading(
        f"{len(slower)} of {len(results)} workloads are slower than TensorFlow or grow too fast",
        "Workload",
        "TensorFlow, ms",
        "Known sizes, times that",
        "Unknown sizes",
        "Growth in time",
        "In memory",
        "Verdict",
    )
    for result in sorted(slower, key=lambda result: -result.worst_ratio):
        print_row(*result.cells(), EXCUSED.get(result.name, "OVER") if result.is_over else "")
    print()
    for result in results:
        if result.needs_known_sizes:
            print(f"{result.name} does not compile for unknown sizes: {result.needs_known_sizes}")
    for name, error in errors.items():
        print(f"{name} FAILED: {error}")
    return not errors and all(result.name in EXCUSED for result in results if result.is_over)


def check_coverage(workloads: list[Workload], headrace_opt: Path) -> None:
    table = set(subprocess.check_output([headrace_opt, "--list-ops"], text=True).split())
    covered = {op for workload in workloads for op in workload.ops}
    problems = {
        "ops with no workload": table - covered - set(WITHOUT_SIZE),
        "not in the op table": (covered | set(WITHOUT_SIZE)) - table,
        "said to have no size, but with a workload": covered & set(WITHOUT_SIZE),
        "excused, but no workload": set(EXCUSED) - {workload.name for workload in workloads},
    }
    if found := [f"{what}: {' '.join(sorted(names))}" for what, names in problems.items() if names]:
        sys.exit("\n".join(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headrace-opt", type=Path, default="build/bin/headrace-opt")
    parser.add_argument("--only", nargs="+", help="workloads, as in 'Resize*', or their files")
    parser.add_argument("--list", action="store_true", help="only show how each op is covered")
    parser.add_argument("--verbose", action="store_true", help="print each result as it comes")
    options = parser.parse_args()
    workloads = all_workloads()
    check_coverage(workloads, options.headrace_opt)
    if options.only:
        chosen = {
            pattern: [
                workload
                for workload in workloads
                if fnmatch.fnmatchcase(workload.name, pattern) or workload.family == pattern
            ]
            for pattern in options.only
        }
        if unmatched := [pattern for pattern, found in chosen.items() if not found]:
            sys.exit(f"no workload matches {' '.join(unmatched)}")
        workloads = list(dict.fromkeys(workload for found in chosen.values() for workload in found))
    if options.list:
        for workload in workloads:
            print(f"{workload.name}: runs {' '.join(workload.ops)}")
        for op, reason in WITHOUT_SIZE.items():
            print(f"{op}: not run, as it {reason}")
        return

    keep_freed_memory()
    results, errors = [], {}
    for workload in workloads:
        try:
            with tempfile.TemporaryDirectory() as folder:
                results.append(confirmed(measure(workload, Path(folder))))
            if options.verbose:
                print_row(*results[-1].cells())
        except Exception as error:  # One broken op must not hide the others.
            errors[workload.name] = f"{type(error).__name__}: {str(error)[:300]}"
    sys.exit(0 if report(results, errors) else 1)


if __name__ == "__main__":
    main()
