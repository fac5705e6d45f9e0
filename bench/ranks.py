"""Measures MPI ranks: the messages of a step, overlap and pipelining over a slow link between two
network namespaces, and resident memory. Each figure has the cost model's prediction beside it.

The link needs root. Ranks run compiled files, so that no figure includes the compiler.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from slow_link import DEVICE, slow_link
from timing import print_heading, print_row

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "transformer" / "save_step.py"
MICRO_BATCHES = 8
WIDTH = 1024

Words = list[Any]


def run(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, errors="replace", timeout=600)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))}:\n{done.stderr[-2000:]}")
    return done.stdout


def mca(**settings: object) -> Words:
    return [word for name, value in settings.items() for word in ("--mca", name, value)]


def on_this_host(ranks: int) -> Words:
    settings = mca(btl="self,vader", oob_tcp_if_include="lo")
    return [*MPIRUN, *settings, "--bind-to", "none", "-n", ranks]


def save_layers(
    folder: Path, depth: int, width: int, rank: int, function: Callable[..., Any]
) -> None:
    """Saves `function(weights, x)`, where x has `rank` dimensions."""
    import tensorflow as tf

    root = tf.Module()
    root.weights = [
        tf.Variable(tf.random.stateless_normal([width, width], [i, 0], stddev=width**-0.5))
        for i in range(depth)
    ]
    spec = tf.TensorSpec([MICRO_BATCHES, None, width][-rank:], name="x")
    traced = tf.function(lambda x: {"y": function(root.weights, x)}, autograph=False)
    tf.saved_model.save(root, str(folder), traced.get_concrete_function(spec))


def training_step(weights: list[Any], x: Any) -> Any:
    import tensorflow as tf

    with tf.GradientTape() as tape:
        for weight in weights:
            x = tf.tanh(x @ weight)
        loss = tf.reduce_mean(tf.square(x))
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(0.01 * gradient)
    return loss


def pipeline(stages: int) -> Callable[[list[Any], Any], Any]:
    def function(weights: list[Any], batches: Any) -> Any:
        import tensorflow as tf
        from tensorflow.dtensor.python import gen_dtensor_ops

        def through(x: Any) -> Any:
            for layer, weight in enumerate(weights):
                if stages > 1:
                    stage = layer * stages // len(weights)
                    mesh = (
                        f"stage{stage}|d=1|0|0|/job:localhost/replica:0/task:0/device:CPU:{stage}"
                    )
                    x = gen_dtensor_ops.relayout(
                        x, f"sharding_specs:unsharded,unsharded, mesh:{mesh}"
                    )
                x = tf.tanh(x @ weight)
            return tf.reduce_mean(x, -1)

        return tf.stack([through(batches[index]) for index in range(MICRO_BATCHES)])

    return function


MODELS: dict[str, Callable[[Path], object]] = {
    "small": lambda path: save_layers(path, 2, 32, 2, training_step),
    "deep": lambda path: save_layers(path, 8, WIDTH, 2, training_step),
    "one_stage": lambda path: save_layers(path, 8, WIDTH, 3, pipeline(1)),
    "two_stages": lambda path: save_layers(path, 8, WIDTH, 3, pipeline(2)),
    "transformer": lambda path: run(
        sys.executable, EXAMPLE, path, "--depth=6", "--width=512", "--length=64"
    ),
}


class Case:
    """A model that has been compiled for one shape, with some flags."""

    def __init__(self, options: argparse.Namespace, name: str, shape: str, *flags: object) -> None:
        model = options.folder / name
        if not model.exists():
            MODELS[name](model)
        self.headrace, self.shape = options.headrace, ["--shape", shape]
        self.link = ["--link-latency", options.latency, "--link-bandwidth", options.rate * 125e3]
        label = re.sub(r"\W+", "_", " ".join(map(str, [name, shape, *flags])))[:100]
        self.file = options.folder / f"{label}.hrx"
        if not self.file.exists():
            run(self.headrace, "compile", model, *self.shape, *flags, "--output", self.file)

    def command(self, name: str, *flags: object) -> Words:
        return [self.headrace, name, self.file, *self.shape, "--threads", 1, *flags]

    def plan(self) -> Any:
        return json.loads(run(*self.command("explain", "--json", *self.link)))

    def measure(self, key: str, launcher: Words, calls: int) -> float:
        """With no mesh, each process runs alone and reports, and the largest figure counts."""
        text = run(*launcher, *self.command("bench", "--json", "--calls", calls))
        return max(map(float, re.findall(rf'"{key}": ([\d.]+)', text)))


def data_parallel(ranks: int) -> Words:
    return ["--mesh", f"d={ranks}", "--layout", "x=d,unsharded"]


def count_messages(options: argparse.Namespace) -> None:
    def sent_by_each(case: Case, ranks: int, calls: int) -> list[int]:
        """Open MPI lists the messages of our own (E) and of its collectives (I) for each pair."""
        with tempfile.TemporaryDirectory() as folder:
            monitoring = mca(
                pml="ob1,monitoring",
                pml_monitoring_enable=2,
                pml_monitoring_enable_output=3,
                pml_monitoring_filename=f"{folder}/sent",
            )
            run(*on_this_host(ranks), *monitoring, *case.command("run", "--calls", calls))
            texts = [Path(folder, f"sent.{rank}.prof").read_text() for rank in range(ranks)]
        pattern = re.compile(r"^[EI]\t.*\t(\d+) msgs sent", re.MULTILINE)
        return [sum(map(int, pattern.findall(text))) for text in texts]

    print_heading(
        "Messages that a rank sends in one small data-parallel step", "Ranks", "Mean", "Most"
    )
    for ranks in (4, 7, 16, 31, 32):
        case = Case(options, "small", "x=64x32", *data_parallel(ranks))
        few, many = (sent_by_each(case, ranks, calls) for calls in (1, 11))
        each = [(after - before) / 10 for before, after in zip(few, many, strict=True)]
        print_row(str(ranks), f"{sum(each) / ranks:.1f}", f"{max(each):.0f}")


@contextlib.contextmanager
def two_hosts(options: argparse.Namespace) -> Iterator[tuple[Words, str]]:
    """Gives the launcher of one rank in each of two namespaces, and what slows their link."""
    names = [f"headrace-bench-{os.getpid()}-{side}" for side in "ab"]
    with contextlib.ExitStack() as stack:
        for name in names:
            run("ip", "netns", "add", name)
            stack.callback(run, "ip", "netns", "delete", name)
        shaping = stack.enter_context(slow_link(names, options.rate, options.latency))
        for number, name in enumerate(names, 1):
            run("ip", "-n", name, "address", "add", f"192.0.2.{number}/24", "dev", DEVICE)
            for link in ("lo", DEVICE):
                run("ip", "-n", name, "link", "set", link, "up")

        # This stands in for ssh. Open MPI tells hosts apart by their names.
        agent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agent")
        enter = f"ip netns exec {names[1]} unshare --uts"
        agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname b; $*"\n')
        agent.chmod(0o755)
        settings = mca(
            plm_rsh_agent=agent,
            pml="ob1",
            btl="self,tcp",
            btl_tcp_if_include=DEVICE,
            oob_tcp_if_include=DEVICE,
        )
        hosts = ["--bind-to", "none", "--host", "192.0.2.1,192.0.2.2", "-n", 2]
        yield ["ip", "netns", "exec", names[0], *MPIRUN, *settings, *hosts], shaping


def time_link(options: argparse.Namespace) -> None:
    batch, batches = f"x=1024x{WIDTH}", f"x={MICRO_BATCHES}x128x{WIDTH}"
    serial = ["--disable-optimization", "overlap"]
    cases = {
        "half of the batch on each, with no communication": Case(options, "deep", f"x=512x{WIDTH}"),
        "data-parallel, no overlap": Case(options, "deep", batch, *data_parallel(2), *serial),
        "data-parallel": Case(options, "deep", batch, *data_parallel(2)),
        "micro-batches on one device": Case(options, "one_stage", batches),
        "micro-batches in two stages": Case(options, "two_stages", batches),
    }
    if options.compile_only:
        return
    with two_hosts(options) as (launcher, shaping):
        # The cases take turns and the best round counts, since the machine's speed drifts.
        rounds = [
            [
                case.measure("median_ms", [] if "one device" in name else launcher, calls=3)
                for name, case in cases.items()
            ]
            for _ in range(options.rounds)
        ]
    measured = list(map(min, zip(*rounds, strict=True)))
    predicted = [case.plan()["predicted_seconds"] * 1e3 for case in cases.values()]
    title = f"Milliseconds a call between two hosts, with {shaping}"
    print_heading(title, "Case", "Measured", "Predicted")
    for name, *times in zip(cases, measured, predicted, strict=True):
        print_row(name, *(f"{time:.0f}" for time in times))
    figures = [
        (f"{(blocking - overlapped) / (blocking - alone):.0%}", f"{whole / staged:.2f}")
        for alone, blocking, overlapped, whole, staged in (measured, predicted)
    ]
    for name, *both in zip(
        ["communication hidden", "speed-up of two stages"], *figures, strict=True
    ):
        print_row(name, *both)


def weigh_memory(options: argparse.Namespace) -> None:
    idle = Case(options, "small", "x=64x32", *data_parallel(4))
    if not (model := options.folder / "transformer").exists():
        MODELS["transformer"](model)
    sharded = []
    for variable in json.loads(run(options.headrace, "inspect", model, "--json"))["variables"]:
        if shape := variable["shape"]:
            axes = [
                "d" if dim == shape.index(max(shape)) else "unsharded" for dim in range(len(shape))
            ]
            sharded += ["--layout", f"{variable['name']}={','.join(axes)}"] * (max(shape) >= 4)
    flags = ["--signature", "train", "--mesh", "d=4", "--layout", "tokens=d,unsharded"]
    plans = {"data-parallel": flags, "fully sharded": flags + sharded}
    cases = {
        name: Case(options, "transformer", "tokens=8x65", *plan) for name, plan in plans.items()
    }
    if options.compile_only:
        return
    print_heading(
        "Megabytes on one of four ranks for a transformer's Adam step",
        *["Plan", "Peak resident, over an idle rank's", "explain", "Ratio"],
    )
    base = idle.measure("peak_bytes", on_this_host(4), 1)
    for name, case in cases.items():
        held = case.measure("peak_bytes", on_this_host(4), 2) - base
        planned = case.plan()["bytes_per_device"]
        print_row(name, f"{held / 1e6:.0f}", f"{planned / 1e6:.0f}", f"{held / planned:.2f}")


PARTS = {"messages": count_messages, "link": time_link, "memory": weigh_memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headrace", type=Path, required=True)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--rate", type=int, default=1000, help="the link's megabits a second")
    parser.add_argument("--latency", type=float, default=1e-3, help="the link's delay in seconds")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--folder", type=Path, help="keeps the models and their code for later runs"
    )
    parser.add_argument("--compile-only", action="store_true")
    options = parser.parse_args()
    options.headrace = options.headrace.resolve()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with tempfile.TemporaryDirectory() as folder:
        options.folder = (options.folder or Path(folder)).resolve()
        for name, part in PARTS.items():
            if options.only in (None, name):
                part(options)


if __name__ == "__main__":
    main()
