"""Measures sharded models against TensorFlow's DTensor on the same mesh and cores, and against one
device. There is one core for each device, and each engine runs in a process of its own.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cases import Array
from timing import median_seconds, print_heading, print_row

AXIS = "devices"
HEADS = 8
CHECKED_CALLS = 3

Tensors = dict[str, Any]


def normal(*shape: int, scale: float = 1) -> Array:
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype("float32")


def transformer_block(weights: Tensors, inputs: Tensors) -> Any:
    import tensorflow as tf

    def normalize(y: Any) -> Any:
        mean, variance = tf.nn.moments(y, [-1], keepdims=True)
        return (y - mean) * tf.math.rsqrt(variance + 1e-5)

    # With the heads as a dimension of the weights, DTensor need not follow them through a reshape.
    x = inputs["x"]
    query, key, value = (
        tf.einsum("btw,whd->bhtd", x, weights[name]) for name in ("query", "key", "value")
    )
    scores = tf.matmul(query, key, transpose_b=True) * query.shape[-1] ** -0.5
    mixed = tf.matmul(tf.nn.softmax(scores), value)
    x = normalize(x + tf.einsum("bhtd,hdw->btw", mixed, weights["out"]))
    hidden = tf.nn.gelu(tf.einsum("btw,wf->btf", x, weights["up"]), approximate=True)
    return normalize(x + tf.einsum("btf,fw->btw", hidden, weights["down"]))


def training_step(weights: Tensors, inputs: Tensors) -> Any:
    import tensorflow as tf

    with tf.GradientTape() as tape:
        hidden = tf.nn.relu(tf.nn.relu(inputs["x"] @ weights["first"]) @ weights["second"])
        loss = tf.reduce_mean(tf.square(hidden @ weights["last"] - inputs["y"]))
    for name, gradient in tape.gradient(loss, weights).items():
        weights[name].assign_sub(0.05 * gradient)
    return loss


@dataclass
class Workload:
    function: Callable[[Tensors, Tensors], Any]
    weights: dict[str, Array]
    inputs: dict[str, Array]
    sharded: dict[str, int]  # The dimension that lies along the mesh.

    def layout(self, name: str) -> list[str]:
        rank = (self.weights | self.inputs)[name].ndim
        return [AXIS if dim == self.sharded.get(name) else "unsharded" for dim in range(rank)]


def transformer(batch: int, length: int, width: int) -> Workload:
    projections = normal(3, width, HEADS, width // HEADS, scale=width**-0.5)
    return Workload(
        transformer_block,
        {
            **dict(zip(("query", "key", "value"), projections, strict=True)),
            "out": normal(HEADS, width // HEADS, width, scale=width**-0.5),
            "up": normal(width, 4 * width, scale=width**-0.5),
            "down": normal(4 * width, width, scale=width**-0.5 / 2),
        },
        {"x": normal(batch, length, width)},
        {"query": 1, "key": 1, "value": 1, "out": 0, "up": 1, "down": 0},
    )


def training(batch: int) -> Workload:
    return Workload(
        training_step,
        {
            "first": normal(784, 512, scale=0.04),
            "second": normal(512, 256, scale=0.05),
            "last": normal(256, 10, scale=0.06),
        },
        {"x": normal(batch, 784), "y": normal(batch, 10)},
        {"x": 0, "y": 0},
    )


def workloads() -> dict[str, Workload]:
    """The large ones are bound by arithmetic, and the small ones show what an engine adds."""
    return {
        "transformer_4x128x512": transformer(4, 128, 512),
        "transformer_2x64x256": transformer(2, 64, 256),
        "training_1024": training(1024),
        "training_128": training(128),
    }


def save(work: Workload, folder: Path) -> None:
    """Writes the model, and what unsharded TensorFlow answers to the last checked call."""
    import tensorflow as tf

    weights = {name: tf.Variable(value, name=name) for name, value in work.weights.items()}
    specs = {name: tf.TensorSpec(value.shape, name=name) for name, value in work.inputs.items()}
    function = tf.function(lambda **inputs: {"y": work.function(weights, inputs)}, autograph=False)
    root = tf.Module()
    root.state = list(weights.values())
    tf.saved_model.save(root, str(folder / "model"), function.get_concrete_function(**specs))
    answers = [function(**work.inputs)["y"] for _ in range(CHECKED_CALLS)]
    np.save(folder / "expected.npy", answers[-1])


def start_headrace(work: Workload, folder: Path, devices: int) -> Callable[[], Any]:
    import headrace

    if devices == 1:
        model = headrace.load(folder / "model", threads=1)
    else:
        layouts = {name: ",".join(work.layout(name)) for name in work.sharded}
        mesh = f"{AXIS}={devices}"
        model = headrace.load(folder / "model", threads=devices, mesh=mesh, layouts=layouts)
    return lambda: model(**work.inputs)["y"]


def start_dtensor(
    work: Workload, folder: Path, devices: int, pooled: bool = False
) -> Callable[[], Any]:
    import tensorflow as tf
    from tensorflow.experimental import dtensor

    tf.config.threading.set_intra_op_parallelism_threads(devices if pooled else 1)
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0],
        [tf.config.LogicalDeviceConfiguration()] * devices,
    )
    mesh = dtensor.create_mesh([(AXIS, devices)], devices=[f"CPU:{i}" for i in range(devices)])

    def shard(name: str, value: Array) -> Any:
        whole = dtensor.copy_to_mesh(value, dtensor.Layout.replicated(mesh, value.ndim))
        return dtensor.relayout(whole, dtensor.Layout(work.layout(name), mesh))

    weights = {name: dtensor.DVariable(shard(name, value)) for name, value in work.weights.items()}
    inputs = {name: shard(name, value) for name, value in work.inputs.items()}
    function = tf.function(lambda inputs: work.function(weights, inputs), autograph=False)
    return lambda: function(inputs).numpy()


# DTensor's devices share one pool of threads, and it counts with whichever size suits it.
ENGINES: dict[str, Callable[[Workload, Path, int], Callable[[], Any]]] = {
    "headrace": start_headrace,
    "dtensor": start_dtensor,
    "pooled": functools.partial(start_dtensor, pooled=True),
}


def measure_here(options: argparse.Namespace) -> None:
    engine, name, folder = options.measure
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.devices])
    run = ENGINES[engine](workloads()[name], Path(folder), options.devices)
    answers = [np.array(run()) for _ in range(CHECKED_CALLS)]
    np.testing.assert_allclose(answers[-1], np.load(Path(folder, "expected.npy")), 1e-4, 1e-4)
    print(median_seconds(run, options.seconds) * 1e3)


def measure(engine: str, devices: int, name: str, folder: str, seconds: float) -> float:
    flags = ["--devices", str(devices), "--seconds", str(seconds), "--measure"]
    command = [sys.executable, __file__, *flags, engine, name, folder]
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{name}, {engine} on {devices} devices:\n{done.stderr[-2000:]}")
    return float(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if options.measure:
        measure_here(options)
        return

    print_heading(
        f"Milliseconds for the median warm call, devices: {options.devices}",
        *["Case", "Headrace", "DTensor", "Headrace on one device"],
        *["DTensor / Headrace", "One device / Headrace"],
    )
    entrants = [*((engine, options.devices) for engine in ENGINES), ("headrace", 1)]
    for name, work in workloads().items():
        with tempfile.TemporaryDirectory() as folder:
            save(work, Path(folder))
            rounds = [
                [measure(*entrant, name, folder, options.seconds) for entrant in entrants]
                for _ in range(options.rounds)
            ]
        ours, *peers, alone = map(min, zip(*rounds, strict=True))
        theirs = min(peers)
        figures = [ours, theirs, alone, theirs / ours, alone / ours]
        print_row(name, *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    main()
