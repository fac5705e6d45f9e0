"""Measures Headrace and its peers on the same cases, in turn, through each one's Python API.

Every engine runs in a process of its own, in float32, on the same number of threads, and counts
only if its answer is right. The first round tries each setting of each engine. Later rounds repeat
Headrace and the settings that came near the best peer, in turn. A figure is the median of its
rounds, for the engine's best setting.
"""

import argparse
import functools
import importlib.metadata
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import cases
from convert import converted_path
from engines import ENGINES, NO_TELEMETRY
from results import Heat, Race, count_threads, heat_columns, mean_ratio, save, verdict
from timing import print_heading, print_row, this_cpu

MEASURES = {
    "ms": "Milliseconds for the median warm call",
    "first_ms": "Milliseconds from before the import to the first answer, with no compile cache",
    "peak_mb": "Peak resident megabytes",
}
# A setting whose figure is more than this many times the best peer's is not run again.
NEAR = 1.3
CONVERSION_TIMEOUT = 1800  # Seconds.


class Failure(Exception):
    """An engine or a converter gave no answer, or a wrong one."""


def run_script(name: str, arguments: Iterable[object], timeout: float, **environment: str) -> str:
    try:
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(name), *map(str, arguments)],
            capture_output=True,
            errors="replace",
            env={"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ, **NO_TELEMETRY, **environment},
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"no answer in {timeout:g} seconds") from None
    if done.returncode != 0:
        # Engines log before and after the line that says why.
        reasons = re.findall(r"^(?:[\w.]*(?:Error|Exception)|wrong answer).*", done.stderr, re.M)
        raise Failure((reasons or [f"exit status {done.returncode}"])[-1][:200])
    return done.stdout


@functools.cache
def conversion_failure(case: cases.Case, form: str) -> str | None:
    """Converts the model unless an earlier race has, and says why if that fails."""
    try:
        if not converted_path(case, form).exists():
            run_script("convert.py", [case.folder, form], CONVERSION_TIMEOUT)
    except Failure as failure:
        return f"cannot convert: {failure}"
    return None


def measure(
    case: cases.Case, engine: str, setting: str, threads: int, options: argparse.Namespace
) -> float:
    form = ENGINES[engine].settings[setting].form_for(options.sizes)
    if form and (failure := conversion_failure(case, form)):
        raise Failure(failure)
    seconds = options.seconds if options.measure == "ms" else 0
    cold = {"HEADRACE_CACHE_DIR": ""} if options.measure == "first_ms" else {}
    flags = ["--threads", threads, "--seconds", seconds, "--cpu", options.cpu]
    flags += ["--sizes", options.sizes]
    printed = run_script(
        "measure.py", [case.folder, engine, setting, *flags], options.timeout + seconds, **cold
    )
    return float(json.loads(printed.splitlines()[-1])[options.measure])


def settings_for(case: cases.Case, engines: Iterable[str]) -> list[tuple[str, str]]:
    return [
        (engine, name)
        for engine in engines
        for name, setting in ENGINES[engine].settings.items()
        if setting.suits(case)
    ]


def run_heat(case: cases.Case, threads: int, options: argparse.Namespace) -> Heat:
    heat = Heat(case.name, case.group, threads, sizes=options.sizes)
    runners = settings_for(case, options.engines)
    rounds: dict[tuple[str, str], list[float]] = {key: [] for key in runners}
    for _ in range(options.rounds):
        for engine, setting in runners:
            try:
                rounds[engine, setting].append(measure(case, engine, setting, threads, options))
            except Failure as failure:
                del rounds[engine, setting]
                heat.errors[engine] = str(failure)
                print(f"{case.name}, {engine} ({setting}): {failure}", file=sys.stderr)
        peers = {key: figures for key, figures in rounds.items() if key[0] != "headrace"}
        near = NEAR * min(map(statistics.median, peers.values()), default=0)
        runners = [key for key in rounds if key not in peers or min(peers[key]) <= near]

    for (engine, setting), figures in rounds.items():
        if (figure := statistics.median(figures)) <= heat.figures.get(engine, figure):
            heat.figures[engine], heat.settings[engine] = figure, setting
            heat.rounds[engine] = figures
            heat.errors.pop(engine, None)
    return heat


def convert_all(found: Iterable[cases.Case], options: argparse.Namespace) -> None:
    for case in found:
        ways = (ENGINES[engine].settings[it] for engine, it in settings_for(case, options.engines))
        for form in sorted({form for way in ways if (form := way.form_for(options.sizes))}):
            print(f"{case.name}, {form}: {conversion_failure(case, form) or 'ready'}", flush=True)


def names(text: str) -> list[str]:
    return text.split(",")


def parse_options() -> argparse.Namespace:
    def counts(text: str) -> list[int]:
        return [int(count) for count in names(text)]

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py wrote the cases")
    parser.add_argument("--only", type=names, default="model,kernel", help="cases or groups")
    parser.add_argument("--engines", type=names, default=list(ENGINES))
    parser.add_argument("--measure", choices=MEASURES, default="ms")
    parser.add_argument("--threads", type=counts, default="2", help="one count or several, as 2,1")
    parser.add_argument("--cpu", default="native", help="what Headrace alone compiles for")
    parser.add_argument(
        "--sizes", choices=["exact", "unknown"], default="exact", help="what engines prepare for"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--timeout", type=float, default=120, help="seconds, for each engine")
    parser.add_argument("--prepare", action="store_true", help="only convert the models")
    parser.add_argument("--output", type=Path, help="save the figures as JSON, for report.py")
    parser.add_argument("--at-least", type=float, default=0, help="fail under this mean ratio")
    parser.add_argument("--each-at-least", type=float, default=0, help="fail under this ratio")
    options = parser.parse_args()
    if unknown := set(options.engines) - set(ENGINES):
        parser.error(f"no such engine: {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = parse_options()
    found = cases.find(options.folder, options.only)
    if options.prepare:
        convert_all(found, options)
        return
    packages = {engine: ENGINES[engine].package for engine in options.engines}
    versions = {name: it and importlib.metadata.version(it) for name, it in packages.items()}
    race, passed = Race(this_cpu(), options.cpu, options.measure, versions, []), True
    for threads in options.threads:
        title = f"{MEASURES[options.measure]}, {count_threads(threads)}, --cpu {options.cpu}"
        title += f", {options.sizes} sizes"
        print_heading(title, *heat_columns(options.engines))
        for case in found:
            race.heats.append(run_heat(case, threads, options))
            print_row(*race.heats[-1].cells(options.engines))
            if options.output:
                save(race, options.output)
        heats = race.heats[-len(found) :]
        print(f"\n{verdict(heats)}")
        mean, lowest = mean_ratio(heats), min(heat.ratio() for heat in heats)
        passed &= mean > 0 and mean >= options.at_least and lowest >= options.each_at_least

    # A peer whose adapter is broken must not look beaten.
    if silent := set(options.engines).difference(*(heat.figures for heat in race.heats)):
        sys.exit(f"no case was answered by {', '.join(sorted(silent))}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
