"""Races Headrace's int8 against that of OpenVINO with NNCF, ONNX Runtime and LiteRT.

Every variant of every engine runs in a process of its own, and all are calibrated on the same
samples. A variant's error is the norm of its difference from float32's answer, over the norm of
that answer, on other samples. One whose error is over a half does not count. A peer's time is that
of its fastest variant that counts. Headrace's is that of its fastest one that is about as accurate
as the best peer, or failing that of its fastest.

Quantizing is slow, so its results stay in the cases. `--prepare` does only that.
"""

import argparse
import dataclasses
import importlib.metadata
import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cases
from engines import ENGINES
from measure_int8 import FLOAT32, STARTS, VARIANTS
from quantize import QUANTIZERS, quantized_path
from race import CONVERSION_TIMEOUT, NEAR, Failure, conversion_failure, names, run_script
from results import Heat, Race, count_threads, format_figure, mean_ratio, save, verdict
from timing import has_vnni, print_heading, print_row, this_cpu

GARBAGE = 0.5
# Headrace is about as accurate as a peer if its error is at most this many times the peer's.
AS_ACCURATE = 1.1
# Times that differ by less are a tie, in which the more accurate variant gives the error.
TIE = 1.05


@dataclass
class Result:
    ms: float
    error: float


@dataclass
class Standing:
    """What counts of one case's results."""

    case: cases.Case
    float32: Result | None
    entries: dict[str, Result]  # By engine.
    peer: Result | None  # The best of all the peers.

    def heat(self, threads: int) -> Heat:
        figures = {engine: entry.ms for engine, entry in self.entries.items()}
        return Heat(self.case.name, self.case.group, threads, figures)

    def speed_up(self) -> float:
        ours = self.entries.get("headrace")
        return self.float32.ms / ours.ms if ours and self.float32 else 0.0

    def error_ratio(self) -> float:
        ours = self.entries.get("headrace")
        return ours.error / self.peer.error if ours and self.peer and self.peer.error else math.inf


def fastest(results: Sequence[Result]) -> Result | None:
    if not results:
        return None
    ms = min(result.ms for result in results)
    return Result(ms, min(result.error for result in results if result.ms <= TIE * ms))


def standing_of(case: cases.Case, results: Mapping[str, Result]) -> Standing:
    counted: dict[str, list[Result]] = {}
    for variant, result in results.items():
        if variant != FLOAT32 and result.error <= GARBAGE:
            counted.setdefault(VARIANTS[variant], []).append(result)
    ours = counted.pop("headrace", [])
    peer = fastest([result for some in counted.values() for result in some])
    entries = {engine: best for engine, some in counted.items() if (best := fastest(some))}
    accurate = [result for result in ours if peer and result.error <= AS_ACCURATE * peer.error]
    if ours:
        entries["headrace"] = min(accurate or ours, key=lambda result: result.ms)
    return Standing(case, results.get(FLOAT32), entries, peer)


def variants_for(case: cases.Case, options: argparse.Namespace) -> list[str]:
    wanted = [it for it, engine in VARIANTS.items() if {it, engine} & set(options.engines)]
    return [it for it in wanted if it not in QUANTIZERS or QUANTIZERS[it].suits(case)]


def prepare(case: cases.Case, variant: str, options: argparse.Namespace) -> None:
    if not case.has("reference"):
        run_script("samples.py", [case.folder], CONVERSION_TIMEOUT)
    if variant not in QUANTIZERS or quantized_path(case, variant).exists():
        return
    if options.prepared_only:
        raise Failure("not prepared")
    if (source := QUANTIZERS[variant].source) and (failure := conversion_failure(case, source)):
        raise Failure(failure)
    run_script("quantize.py", [case.folder, variant], CONVERSION_TIMEOUT)


def measure(case: cases.Case, variant: str, seconds: float, options: argparse.Namespace) -> Result:
    flags = ["--threads", options.threads, "--seconds", seconds, "--cpu", options.cpu]
    timeout = options.timeout + seconds
    printed = run_script("measure_int8.py", [case.folder, variant, *flags], timeout)
    return Result(**json.loads(printed.splitlines()[-1]))


def prepare_all(found: Sequence[cases.Case], options: argparse.Namespace) -> None:
    for case in found:
        for variant in variants_for(case, options):
            try:
                prepare(case, variant, options)
                if VARIANTS[variant] == "headrace":
                    measure(case, variant, 0, options)  # For its cache of code and calibrations.
                print(f"{case.name}, {variant}: ready", flush=True)
            except Failure as failure:
                print(f"{case.name}, {variant}: {failure}", flush=True)


def run_heat(case: cases.Case, options: argparse.Namespace) -> dict[str, Result]:
    """Prints a row for each variant. Later rounds repeat Headrace and the peers near the best."""
    results: dict[str, Result] = {}
    failures: dict[str, Failure] = {}
    runners = variants_for(case, options)
    for _ in range(options.rounds):
        for variant in runners:
            try:
                prepare(case, variant, options)
                result = measure(case, variant, options.seconds, options)
                results[variant] = min(results.get(variant, result), result, key=lambda it: it.ms)
            except Failure as failure:
                results.pop(variant, None)
                failures[variant] = failure
        peer = standing_of(case, results).peer
        near = NEAR * peer.ms if peer else 0
        runners = [
            variant
            for variant, it in results.items()
            if VARIANTS[variant] == "headrace" or (it.ms <= near and it.error <= GARBAGE)
        ]

    for variant in variants_for(case, options):
        if variant in failures:
            print_row(f"`{case.name}`", variant, "-", "-", failures[variant])
        else:
            result = results[variant]
            note = "" if result.error <= GARBAGE else "does not count"
            figures = format_figure(result.ms), f"{result.error:.2%}"
            print_row(f"`{case.name}`", variant, *figures, note)
    return results


def print_standings(standings: Sequence[Standing], engines: Sequence[str], threads: int) -> None:
    title = f"Milliseconds in int8 and the relative error, on {count_threads(threads)}"
    titles = [ENGINES[engine].title for engine in engines]
    ratios = ["Best peer / Headrace", "Error over that peer's", "Float32", "Speed-up"]
    print_heading(f"{title}, {'with' if has_vnni() else 'without'} VNNI", "Case", *titles, *ratios)
    for standing in standings:
        name, *times, ratio = standing.heat(threads).cells(engines)
        cells = [
            f"{time} ({standing.entries[engine].error:.1%})" if engine in standing.entries else time
            for engine, time in zip(engines, times, strict=True)
        ]
        error, speed_up = (
            f"{it:.2f}" if 0 < it < math.inf else "-"
            for it in (standing.error_ratio(), standing.speed_up())
        )
        float32 = format_figure(standing.float32.ms) if standing.float32 else "-"
        print_row(name, *cells, ratio, error, float32, speed_up)


def misses(
    standings: Sequence[Standing], peers: Sequence[str], options: argparse.Namespace
) -> Iterator[str]:
    for standing in standings:
        name = standing.case.name
        if not standing.speed_up():
            yield f"{name}: Headrace has no answer that counts"
            continue
        if standing.speed_up() < options.speed_up:
            yield f"{name}: int8 is only {standing.speed_up():.2f} times as fast as float32"
        if standing.peer and (ratio := standing.heat(0).ratio()) < options.each_at_least:
            yield f"{name}: the ratio is only {ratio:.2f}"
        if standing.peer and standing.error_ratio() > options.error_at_most:
            yield f"{name}: the error is {standing.error_ratio():.2f} times the best peer's"
    mean = mean_ratio([standing.heat(0) for standing in standings])
    if peers and (not mean or mean < options.at_least):
        yield f"the geometric mean is only {mean:.2f}" if mean else "a case has no ratio"
    # A peer whose adapter is broken must not look beaten.
    for peer in peers:
        if not any(peer in standing.entries for standing in standings):
            yield f"no case was answered by {peer}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py and pretrained.py wrote the cases")
    usual = "resnet50,mobilenet_v2,efficientnet_b0,bert_base,hf_distilbert,hf_resnet50,hf_vit"
    parser.add_argument("--only", type=names, default=usual, help="cases or groups")
    parser.add_argument("--engines", type=names, default=list(STARTS), help="or their variants")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu", default="native", help="what Headrace alone compiles for")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--timeout", type=float, default=120, help="seconds, for each variant")
    parser.add_argument("--prepare", action="store_true", help="only quantize and compile")
    parser.add_argument("--prepared-only", action="store_true", help="quantize no peer's model")
    parser.add_argument("--output", type=Path, help="save every variant's figures as JSON")
    parser.add_argument("--race", type=Path, help="save the times that count, for report.py")
    parser.add_argument("--at-least", type=float, default=0, help="fail under this mean ratio")
    parser.add_argument("--each-at-least", type=float, default=0, help="fail under this ratio")
    parser.add_argument(
        "--error-at-most", type=float, default=math.inf, help="times the best peer's error"
    )
    parser.add_argument("--speed-up", type=float, default=0, help="fail under this, over float32")
    options = parser.parse_args()
    if unknown := set(options.engines) - {*STARTS, *VARIANTS}:
        parser.error(f"no such engine or variant: {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = parse_options()
    found = cases.find(options.folder, options.only)
    if options.prepare:
        prepare_all(found, options)
        return

    title = f"Every variant, on {count_threads(options.threads)}, --cpu {options.cpu}"
    print_heading(title, "Case", "Variant", "Milliseconds", "Error", "Note")
    standings, saved = [], {}
    for case in found:
        results = run_heat(case, options)
        standings.append(standing_of(case, results))
        saved[case.name] = {variant: dataclasses.asdict(it) for variant, it in results.items()}
        if options.output:
            options.output.write_text(json.dumps(saved, indent=1) + "\n")

    engines = [it for it in STARTS if it in {VARIANTS.get(name, name) for name in options.engines}]
    print_standings(standings, engines, options.threads)
    if options.race:
        heats = [standing.heat(options.threads) for standing in standings]
        save(Race(this_cpu(), options.cpu, "ms", {}, heats), options.race)
    if peers := [engine for engine in engines if engine != "headrace"]:
        print(f"\n{verdict([standing.heat(options.threads) for standing in standings])}")
        packages = {ENGINES[peer].title: ENGINES[peer].package or "" for peer in peers}
        packages |= {"NNCF": "nncf"} if "openvino" in peers else {}
        versions = [f"{title} {importlib.metadata.version(it)}" for title, it in packages.items()]
        print(f"The peers are {', '.join(versions)}.")
    sys.exit("\n".join(misses(standings, peers, options)) or 0)


if __name__ == "__main__":
    main()
