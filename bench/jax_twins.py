"""Times the models of jax_zoo.py against their twins from TensorFlow, and against XLA.

XLA runs each export in TensorFlow, and each function in JAX. This fails if Headrace is slower than
either, or takes over 10% longer than it does for the twin. Run it with build/jax on PYTHONPATH.
"""

import argparse
import os
import pickle
import sys
from pathlib import Path

import jax

import cases
from race import measure
from timing import median_seconds, print_heading, print_row

MOST_OVER_TWIN = 1.1


def milliseconds_in_jax(case: cases.Case, seconds: float) -> float:
    serialized, weights = pickle.loads((case.folder / "jax.pickle").read_bytes())
    function = jax.jit(jax.export.deserialize(serialized).call)
    arguments = jax.device_put((weights, case.arrays("inputs")))
    if problem := case.difference(function(*arguments), case.arrays("expected")):
        sys.exit(f"JAX gave a wrong answer for {case.name}: {problem}")
    return median_seconds(lambda: jax.block_until_ready(function(*arguments)), seconds) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where jax_zoo.py wrote the cases")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2, help="for Headrace's figures")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each figure")
    parser.set_defaults(measure="ms", cpu="native", sizes="exact", timeout=120)
    options = parser.parse_args()
    # JAX starts a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    def milliseconds(case: cases.Case, engine: str = "headrace") -> float:
        return measure(case, engine, "default", options.threads, options)

    columns = "Case", "Headrace", "On the twin", "Ratio", "XLA in TensorFlow", "XLA in JAX"
    print_heading(f"Milliseconds a call, threads: {options.threads}", *columns)
    passed = True
    for case in cases.find(options.folder, ["jax"]):
        pair = case, cases.Case(options.folder / case.about["twin"])
        times = [milliseconds(it) for it in pair * options.rounds]
        own, twin = min(times[0::2]), min(times[1::2])
        peers = milliseconds(case, "xla"), milliseconds_in_jax(case, options.seconds)
        figures = [f"{it:.1f}" for it in (own, twin, *peers)]
        print_row(f"`{case.name}`", *figures[:2], f"{own / twin:.2f}", *figures[2:])
        passed &= own <= MOST_OVER_TWIN * twin and own < min(peers)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
