"""Runs one small graph in TensorFlow or in Headrace, on one thread, and takes its CPU time."""

import ctypes
import functools
import hashlib
import math
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

import headrace
from cases import Array
from timing import proc_field
from workloads import Graph, Shapes

# Less than these cannot be told from noise, and counts as this much.
LEAST_SECONDS, LEAST_BYTES = 25e-6, 2**21
LIBC = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Otherwise malloc maps each large result anew, and both sides mostly time page faults."""
    trim_threshold, mmap_max = -1, -4
    LIBC.mallopt(trim_threshold, 2**31 - 1)
    LIBC.mallopt(mmap_max, 0)


@functools.cache
def larger_than_the_caches() -> Array:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return np.ones(2048 * max(int(size.read_text().strip("K\n")) for size in sizes), np.uint8)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def least_seconds(call: Callable[[], object]) -> float:
    """Of at least three calls, unless they are very slow. It can take malloc a dozen to settle on
    pages that are already mapped."""
    times: list[float] = []
    while len(times) < 16 and sum(times) < 0.25:
        before = page_faults()
        times.append(seconds_of(call))
        if len(times) >= 3 and sum(times) > 2e-3 and page_faults() - before < 8:
            break
    return min(times)


class Runner:
    """A graph that is ready to run. `run` takes NumPy arrays and gives NumPy arrays."""

    def __init__(self, engine: str, run: Callable[[list[Array]], list[Array]], feeds: list[Array]):
        self.engine, self.run, self.feeds = engine, run, feeds
        self.outputs: list[Array] = []  # The right ones.
        self.whole = self.overhead = math.inf
        self.peak_bytes = 0

    def call(self) -> list[Array]:
        return self.run(self.feeds)

    def first_call(self) -> list[Array]:
        """Notes the most memory that the call adds to the process, whoever allocates it."""
        LIBC.malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = int(proc_field("self/status", "VmRSS").split()[0])
        outputs = self.call()
        peak = int(proc_field("self/status", "VmHWM").split()[0])
        self.peak_bytes = max((peak - before) * 1024, LEAST_BYTES)
        return outputs

    def warm_seconds(self) -> float:
        """The least time so far, after some more calls."""
        self.whole = min(self.whole, least_seconds(self.call))
        self.overhead = min(self.overhead, passing(self, self.outputs))
        return self.least

    @property
    def least(self) -> float:
        return self.without_overhead(self.whole)

    def cold_seconds(self) -> float:
        times = []
        for _ in range(3):
            larger_than_the_caches().max()
            times.append(seconds_of(self.call))
        return self.without_overhead(min(times))

    def without_overhead(self, seconds: float) -> float:
        # The overhead is itself only known to about a fifth.
        return max(seconds - self.overhead, self.overhead / 5, LEAST_SECONDS)


def session(graph: Graph) -> Runner:
    """TensorFlow's own kernels: no pass may fold, fuse or replace the op."""
    config = config_pb2.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.optimizer_options.opt_level = config_pb2.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True

    def load_and_run(feeds: list[Array]) -> Any:
        with tf.compat.v1.Session(graph=graph.graph, config=config) as fresh:
            fresh.run("init")
            return fresh.run(graph.plain)

    if graph.times_loading:
        return Runner("tensorflow", load_and_run, [])
    opened = tf.compat.v1.Session(graph=graph.for_tensorflow(), config=config)
    if graph.initializers:
        opened.run("init")
    # The public callables convert their arguments in Python, which takes longer than many ops.
    run = opened._make_callable_from_options(
        config_pb2.CallableOptions(feed=[f"{name}:0" for name in graph.feeds], fetch=graph.plain)
    )
    return Runner("tensorflow", lambda feeds: run(*feeds), list(graph.feeds.values()))


def compiled(graph: Graph, shapes: Shapes) -> Runner:
    """From a .hrx file, which cannot be compiled again for the sizes that it meets."""
    source = graph.serialized(shapes)
    path = graph.folder / f"{hashlib.sha256(source).hexdigest()}.hrx"
    options: dict[str, Any] = {"threads": 1, "checkpoint_dir": graph.folder}
    init = ["init"] if graph.initializers else []

    def load_graph(cache: str | Path) -> headrace.Model:
        file = path.with_suffix(".pb")
        return headrace.load(file, fetch=graph.fetch, init=init, cache_dir=cache, **options)

    if not path.exists():
        path.with_suffix(".pb").write_bytes(source)
        load_graph(graph.folder / "cache" if graph.times_loading else "").compile(path)
    loaded = headrace.load(path, **options)
    # A workload may leave an input unused.
    positions = {name: at for at, name in enumerate(graph.feeds) if name in loaded.inputs}

    def run(feeds: list[Array]) -> list[Array]:
        model = load_graph(graph.folder / "cache") if graph.times_loading else loaded
        outputs = model({name: feeds[at] for name, at in positions.items()})
        return [outputs[name] for name in graph.fetch]

    return Runner("headrace", run, list(graph.feeds.values()))


@functools.cache
def on_strings(function: Callable[[Any], Any]) -> dict[str, Runner]:
    with tempfile.TemporaryDirectory() as folder:
        graph = Graph(1, Path(folder))
        graph.trace(lambda: function(graph.words(1)))
        return {"tensorflow": session(graph), "headrace": compiled(graph, {"x0": (None,)})}


def passing(runner: Runner, outputs: list[Array]) -> float:
    """The seconds that its call would take with no op in it. Numbers are passed by address, but
    each side copies strings from and to Python objects, which can take longer than the op."""

    def seconds(function: Callable[[Any], Any], arrays: list[Array]) -> float:
        strings = [np.asarray(array, object).ravel() for array in arrays if is_text(array)]
        feeds = [np.concatenate([np.array([], object), *strings])]
        through = on_strings(function)[runner.engine]
        return least_seconds(lambda: through.run(feeds))

    inward = seconds(tf.size, runner.feeds)
    if not any(map(is_text, outputs)):
        return inward
    return inward + max(seconds(tf.identity, outputs) - seconds(tf.size, outputs), 0)


def is_text(array: Array) -> bool:
    return np.asarray(array).dtype.kind in "OS"
