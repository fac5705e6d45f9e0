"""Reports how near Headrace's kernels come to the machine's peaks, from `bench --profile`.

For the matmuls and convolutions of a case, the share is their nominal operations over their time,
against the FMA peak. For its memory-bound kernels, it is the time that their bytes would take at
the bandwidth for their sizes, over the time that they take. Each is the median of the rounds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import cases
from results import SHARES_COLUMNS, Rooflines, Shares, count_threads, save
from timing import print_heading, print_row, this_cpu

# Any other kind counts as a product, so that a new way to compute one cannot hide a part of it.
NOT_PRODUCTS = {
    *("elementwise", "reduction", "pool", "depthwise", "concat", "pad", "update", "scatter"),
    *("scan", "sort", "random", "copy", "host", "collective"),
}
Profile = dict[str, Any]


def headrace(command: str, case: cases.Case, options: argparse.Namespace, *flags: object) -> str:
    words = [options.headrace, command, case.model, "--inputs", case.folder / "inputs.npz"]
    words += ["--threads", options.threads, "--cpu", options.cpu, *flags]
    return subprocess.check_output(list(map(str, words)), text=True)


def check_answer(case: cases.Case, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer.npz")
        headrace("run", case, options, "--calls", case.calls, "--output", answer)
        with np.load(answer) as outputs:
            if problem := case.difference(outputs, case.arrays("expected")):
                sys.exit(f"{case.name}: wrong answer: {problem}")


def total(steps: Iterable[Profile], key: str) -> float:
    return float(sum(step[key] for step in steps))


def share_of_fma_peak(profile: Profile) -> float | None:
    steps = [step for step in profile["steps"] if step["kind"] not in NOT_PRODUCTS]
    at_peak: float = total(steps, "flops") / profile["peaks"]["flops"]
    return at_peak / total(steps, "seconds") if steps else None


def memory_bound(profile: Profile) -> list[Profile]:
    return [step for step in profile["steps"] if step["bound"] == "memory"]


def share_of_bandwidth(profile: Profile) -> float | None:
    steps = memory_bound(profile)
    return total(steps, "roofline_seconds") / total(steps, "seconds") if steps else None


def shares_of(case: cases.Case, profiles: list[Profile]) -> Shares:
    def median(shares: Iterable[float | None]) -> float | None:
        known = [share for share in shares if share is not None]
        return statistics.median(known) if known else None

    times = [total(memory_bound(it), "seconds") / total(it["steps"], "seconds") for it in profiles]
    products, memory = map(share_of_fma_peak, profiles), map(share_of_bandwidth, profiles)
    return Shares(case.name, median(products), median(memory), statistics.median(times))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py wrote the cases")
    parser.add_argument("--only", default="resnet50,bert_base,kernel", help="cases or groups")
    parser.add_argument("--headrace", type=Path, default="build/bin/headrace")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu", default="native")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, help="save the figures as JSON, for report.py")
    parser.add_argument("--at-least", type=float, default=0, help="fail under this mean, as 0.85")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    found = cases.find(options.folder, options.only.split(","))
    title = f"Shares of the peaks, {count_threads(options.threads)}, --cpu {options.cpu}"
    print_heading(title, *SHARES_COLUMNS)
    rows, profiles = [], []
    for case in found:
        check_answer(case, options)
        for _ in range(options.rounds):
            profiles.append(json.loads(headrace("bench", case, options, "--profile", "--json")))
        rows.append(shares_of(case, profiles[-options.rounds :]))
        print_row(*rows[-1].cells())

    flops = statistics.median(profile["peaks"]["flops"] for profile in profiles)
    widest = [profile["peaks"]["bandwidths"][-1] for profile in profiles]
    size, read = max((bandwidth["working_set"], bandwidth["read"]) for bandwidth in widest)
    rooflines = Rooflines(this_cpu(), profiles[0]["isa"], options.threads, flops, read, size, rows)
    print(f"\n{rooflines.peaks()}\n{rooflines.verdict()}")
    if options.output:
        save(rooflines, options.output)
    sys.exit(0 if all(mean >= options.at_least for mean in rooflines.means().values()) else 1)


if __name__ == "__main__":
    main()
