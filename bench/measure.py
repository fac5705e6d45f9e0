"""Measures one engine on one case, in this process, and prints the figures as JSON."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from cases import Case
from convert import converted_path
from engines import ENGINES, NO_TELEMETRY, Job
from timing import median_seconds, proc_field


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("setting")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--cpu", default="native")
    parser.add_argument("--sizes", default="exact")
    options = parser.parse_args()
    case, setting = Case(options.case), ENGINES[options.engine].settings[options.setting]
    os.environ.update(NO_TELEMETRY | setting.environment)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    expected = case.arrays("expected")
    form = setting.form_for(options.sizes)
    job = Job(
        converted_path(case, form) if form else case.model,
        case.arrays("inputs"),
        {name: np.zeros_like(array) for name, array in expected.items()},
        options.threads,
        options.cpu,
        fixes_shapes=options.sizes == "exact",
    )

    start = time.perf_counter()
    run = setting.start(job)
    outputs = run()
    first = time.perf_counter() - start
    for _ in range(case.calls - 1):
        outputs = run()
    if problem := case.difference(outputs, expected):
        sys.exit(f"wrong answer: {problem}")

    median = median_seconds(run, options.seconds)
    # An engine may have written over a buffer that was bound only once.
    if case.calls == 1 and (problem := case.difference(run(), expected)):
        sys.exit(f"wrong answer when called again: {problem}")
    peak_kb = int(proc_field("self/status", "VmHWM").split()[0])
    print(json.dumps({"ms": median * 1e3, "first_ms": first * 1e3, "peak_mb": peak_kb / 1024}))


if __name__ == "__main__":
    main()
