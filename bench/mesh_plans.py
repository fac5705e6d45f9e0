"""Checks the plans for training steps on a mesh: what each device computes and holds, by `explain`,
and automatic layouts against those that an expert would write. It exits with 1 past a bound.
"""

import argparse
import functools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import headrace
import training_steps
from timing import median_seconds, print_heading, print_row
from training_steps import Step

Layouts = dict[str, str]
Report = dict[str, Any]
AUTOMATIC = {"auto": {"*": "auto"}}
LAYERS, WIDTH, HEADS, LENGTH = 4, 256, 8, 128
MOST_SHARE, MOST_HELD, MOST_LOSS, MOST_PLANNING_SECONDS = 1.1, 1.5, 1.1, 60
# A shared machine changes speed by a third every few seconds. So plans take many short turns, and
# each is compared with the automatic plan's turn in the same round.
ROUNDS = 25


def explain(step: Step, batch: int, length: int | None = None, **options: Any) -> Report:
    shapes = {"x": (batch, *step.x_shape), "y": (batch, *step.y_shape)}
    if length:
        shapes = dict.fromkeys(shapes, (batch, length))
    return headrace.load(step.path, cache_dir="", **options).explain(**shapes)


def on_dimension(dim: int, axis: str, rank: int) -> str:
    return ",".join(axis if index == dim % rank else "any" for index in range(rank))


def by_batch(step: Step, axis: str) -> Layouts:
    ranks = {"x": len(step.x_shape) + 1, "y": len(step.y_shape) + 1}
    return {name: on_dimension(0, axis, rank) for name, rank in ranks.items()}


def spread(step: Step, axis: str, weights: bool) -> Layouts:
    """Shards the longest dimension of the optimizer's matrices, and perhaps of the weights."""
    layouts = {}
    for name, spec in headrace.load(step.path).variables.items():
        shape = spec.shape
        if len(shape) > 1 and (weights or name.startswith("adam")):
            layouts[name] = on_dimension(shape.index(max(shape)), axis, len(shape))
        elif len(shape) > 1:
            layouts[name] = ",".join(["unsharded"] * len(shape))
    return layouts


def flops_of(report: Report) -> int:
    return sum(kernel["flops"] for kernel in report["kernels"])


def check_shares(step: Step) -> bool:
    print_heading(
        "A device's arithmetic over its share, padding aside",
        *["Devices", "Batch", "Uneven batch", "Sequence", "Uneven sequence"],
    )
    alone = functools.cache(lambda batch, length: flops_of(explain(step, batch, length)))
    worst = 0.0
    for devices in (4, 16, 64):
        shares = []
        for dim, sizes in [(0, (64, 128)), (0, (63, 128)), (1, (64, 128)), (1, (64, 127))]:
            layouts = dict.fromkeys("xy", on_dimension(dim, "d", 2))
            own = flops_of(explain(step, *sizes, mesh=f"d={devices}", layouts=layouts))
            shares.append(own / (alone(*sizes) * math.ceil(sizes[dim] / devices) / sizes[dim]))
        print_row(devices, *(f"{share:.3f}" for share in shares))
        worst = max(worst, *shares)
    return worst <= MOST_SHARE


def check_memory(step: Step) -> bool:
    """A short batch keeps activations out of the figure."""
    print_heading("Megabytes on a device, fully sharded", "Devices", "Held", "Allowed")
    whole = sum(variable["bytes_per_device"] for variable in explain(step, 1, 1)["variables"])
    layer = 3 * 12 * WIDTH * WIDTH * 4
    fits = True
    for devices in (4, 16, 64):
        layouts = by_batch(step, "d") | spread(step, "d", weights=True)
        held = explain(step, devices, 8, mesh=f"d={devices}", layouts=layouts)["bytes_per_device"]
        allowed = MOST_HELD * whole / devices + 2 * layer
        print_row(devices, f"{held / 1e6:.1f}", f"{allowed / 1e6:.1f}")
        fits &= held <= allowed
    return fits


def plans_by_hand(name: str, step: Step, axes: list[str]) -> dict[str, Layouts]:
    every, last = "+".join(axes), axes[-1]
    data = by_batch(step, every)
    plans = {
        "data": data,
        "sharded state": data | spread(step, every, weights=False),
        "fully sharded": data | spread(step, every, weights=True),
    }
    others = by_batch(step, axes[0]) if len(axes) > 1 else {}
    if name == "transformer":
        tensor = {f"attend*/{part}/kernel": f"any,{last},any" for part in ("query", "key", "value")}
        tensor |= {"attend*/attention_output/kernel": f"{last},any,any"}
        tensor |= {"up*/kernel": f"any,{last}", "down*/kernel": f"{last},any"}
        plans["tensor"] = others | tensor | {"head/kernel": f"any,{last}"}
        plans["sequence"] = dict.fromkeys("xy", f"{axes[0] if others else 'any'},{last}")
    elif name == "convolutional":
        plans["dense by columns"] = data | {"hidden/kernel": f"unsharded,{every}"}
        plans["dense by rows"] = data | {"hidden/kernel": f"{every},unsharded"}
        plans["channels"] = others | {"conv1/kernel": f"any,any,any,{last}"}
    else:
        plans["table by rows"] = data | {"table/embeddings": f"{every},unsharded"}
        plans["table by columns"] = data | {"table/embeddings": f"unsharded,{every}"}
    return plans


def check_predictions(steps: dict[str, tuple[Step, int]]) -> bool:
    print_heading(
        "Predicted milliseconds on 64 devices",
        *["Step", "Best by hand", "Its time", "Automatic", "Ratio"],
    )
    worst = 0.0
    for name, (step, each) in steps.items():
        plans = plans_by_hand(name, step, ["a", "b"]) | AUTOMATIC
        times = {
            label: explain(step, 64 * each, mesh="a=8,b=8", layouts=layouts)["predicted_seconds"]
            for label, layouts in plans.items()
        }
        worst = max(worst, print_comparison(name, times))
    return worst <= MOST_LOSS


def check_measurements(steps: dict[str, tuple[Step, int]], seconds: float) -> bool:
    print_heading(
        "Measured milliseconds on two devices",
        *["Step", "Best by hand", "Its time", "Automatic", "Ratio"],
    )
    worst = 0.0
    for name, (step, each) in steps.items():
        inputs = step.inputs(2 * each)
        calls = {}
        for label, layouts in (plans_by_hand(name, step, ["d"]) | AUTOMATIC).items():
            model = headrace.load(step.path, mesh="d=2", layouts=layouts, specialize="always")
            calls[label] = functools.partial(model, **inputs)
            calls[label]()
        rounds = [
            {label: median_seconds(call, seconds) for label, call in calls.items()}
            for _ in range(ROUNDS)
        ]
        automatic = statistics.median(it["auto"] for it in rounds)
        times = {
            label: automatic * statistics.median(it[label] / it["auto"] for it in rounds)
            for label in calls
        }
        worst = max(worst, print_comparison(name, times))
    return worst <= MOST_LOSS


def print_comparison(name: str, seconds: dict[str, float]) -> float:
    automatic = seconds.pop("auto")
    best = min(seconds, key=seconds.__getitem__)
    ratio = automatic / seconds[best]
    print_row(name, best, f"{seconds[best] * 1e3:.2f}", f"{automatic * 1e3:.2f}", f"{ratio:.2f}")
    return ratio


def check_planning(step: Step) -> bool:
    print_heading("24 layers on 1,024 devices", "Mesh", "Seconds to plan and compile")
    start = time.perf_counter()
    explain(step, 1024, mesh="a=128,b=8")
    seconds = time.perf_counter() - start
    print_row("a=128,b=8", f"{seconds:.1f}")
    return seconds <= MOST_PLANNING_SECONDS


def print_scaling(step: Step) -> None:
    print_heading(
        "Predicted, for one sequence on each device",
        *["Devices", "Milliseconds", "Megabytes held", "Megabytes moved"],
    )
    for devices in (2, 8, 64, 1024):
        report = explain(step, devices, mesh=f"d={devices}")
        figures = [report["predicted_seconds"] * 1e3]
        figures += [report[key] / 1e6 for key in ("bytes_per_device", "bytes_moved")]
        print_row(devices, *(f"{figure:.1f}" for figure in figures))


def main() -> None:
    parts = ["shares", "memory", "predicted", "measured", "planning", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda text: text.split(","), default=parts)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each plan in each round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        text = training_steps.transformer(work / "text", LAYERS, WIDTH, HEADS, LENGTH)

        @functools.cache
        def steps() -> dict[str, tuple[Step, int]]:
            """With the batch for each device."""
            return {
                "transformer": (text, 1),
                "convolutional": (training_steps.convolutional(work / "images"), 16),
                "recommender": (training_steps.recommender(work / "table"), 256),
            }

        checks: dict[str, Callable[[], bool]] = {
            "shares": lambda: check_shares(text),
            "memory": lambda: check_memory(text),
            "predicted": lambda: check_predictions(steps()),
            "measured": lambda: check_measurements(steps(), options.seconds),
            "planning": lambda: check_planning(
                training_steps.transformer(work / "deep", 24, WIDTH, HEADS, LENGTH)
            ),
        }
        missed = [name for name, check in checks.items() if name in options.only and not check()]
        if "scaling" in options.only:
            print_scaling(text)
    sys.exit(f"past a bound: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
