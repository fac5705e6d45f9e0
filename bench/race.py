"""Measures Headrace and its peers on the same cases, in turn, through each one's Python API.

Every engine runs in a process of its own, in float32, on the same number of threads, and counts
only if its answer is right. A figure is the best over the rounds.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

import cases
from engines import ENGINES
from timing import print_heading, print_row

MEASURES = {
    "ms": "Milliseconds for the median warm call",
    "first_ms": "Milliseconds from before the import to the first answer, with no compile cache",
    "peak_mb": "Peak resident megabytes",
}


def measure(engine: str, case: cases.Case, options: argparse.Namespace) -> float | None:
    seconds = options.seconds if options.measure == "ms" else 0
    cold = {"HEADRACE_CACHE_DIR": ""} if options.measure == "first_ms" else {}
    script = Path(__file__).with_name("engines.py")
    done = subprocess.run(
        [sys.executable, script, engine, case.folder, str(options.threads), str(seconds)],
        capture_output=True,
        errors="replace",
        env={"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ, **cold},
    )
    if done.returncode == 0:
        return float(json.loads(done.stdout.splitlines()[-1])[options.measure])
    reason = (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1]
    print(f"{case.name}, {engine}: {reason[:200]}", file=sys.stderr)
    return None


def race(case: cases.Case, options: argparse.Namespace) -> dict[str, float]:
    """The best figure of each engine that answered in every round."""
    best = dict.fromkeys(options.engines, math.inf)
    for engine in options.engines * options.rounds:
        if engine in best:
            figure = measure(engine, case, options)
            if figure is None:
                del best[engine]
            else:
                best[engine] = min(best[engine], figure)
    return best


def format_figure(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:.0f}" if figure >= 100 else f"{figure:#.3g}"


def parse_options() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py wrote the cases")
    parser.add_argument("--only", type=names, default="model,kernel", help="cases or groups")
    parser.add_argument("--engines", type=names, default=list(ENGINES))
    parser.add_argument("--measure", choices=MEASURES, default="ms")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--at-least", type=float, default=0, help="fail under this mean ratio")
    parser.add_argument("--each-at-least", type=float, default=0, help="fail under this ratio")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    title = f"{MEASURES[options.measure]}, threads: {options.threads}"
    print_heading(title, "Case", *options.engines, "Best peer / Headrace")
    ratios, silent = [], set(options.engines)
    for case in cases.find(options.folder, options.only):
        best = race(case, options)
        silent -= set(best)
        peers = [figure for engine, figure in best.items() if engine != "headrace"]
        ratios.append(min(peers) / best["headrace"] if peers and "headrace" in best else 0.0)
        figures = (format_figure(best.get(engine)) for engine in options.engines)
        print_row(case.name, *figures, f"{ratios[-1]:.2f}")

    if silent:  # A peer that is not installed must not look beaten.
        sys.exit(f"no case was answered by {', '.join(sorted(silent))}")
    mean = statistics.geometric_mean(ratios) if all(ratios) else 0.0
    print(f"\nGeometric mean {mean:.2f}, worst {min(ratios):.2f}")
    if mean == 0 or mean < options.at_least or min(ratios) < options.each_at_least:
        sys.exit(1)


if __name__ == "__main__":
    main()
