"""Runs a TensorFlow function eagerly and through Headrace in several ways, and compares."""

import functools
import os
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import meta_graph

import headrace

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5}
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()

CPU_PLUGIN = Path(sysconfig.get_path("purelib"), "xla_plugins", "xla_cpu_pjrt", "xla_cpu_pjrt.so")
PLUGIN = Path(os.environ.get("HEADRACE_TEST_PLUGIN", CPU_PLUGIN))
DEVICE = f"pjrt:{PLUGIN}"

# Options for `load`, and whether sizes stay unknown.
MODES = {
    "exact": ({}, False),
    "symbolic": ({}, True),
    "evaluator": ({"min_cluster_size": 2**31 - 1}, False),
    "narrow": ({"cpu": "avx2" if "avx512vl" in CPU_FLAGS else "x86-64"}, False),
}


def sample(dtype, *shape, seed=0, low=-3, high=3):
    """Seeded values, small enough that no sum of products overflows."""
    dtype, random = tf.as_dtype(dtype), np.random.default_rng([seed, *shape])
    if dtype == tf.string:
        return np.array([b"s%d" % n for n in range(int(np.prod(shape)))], object).reshape(shape)
    if dtype.is_bool:
        return np.asarray(random.random(shape) < 0.5)
    if dtype.is_integer:
        values = random.integers(0 if dtype.is_unsigned else low, high, shape, endpoint=True)
    else:
        values = random.uniform(low, high, shape)
        values = values + 1j * random.uniform(low, high, shape) if dtype.is_complex else values
    return np.asarray(values).astype(dtype.as_numpy_dtype)


def assert_same(got, wanted, label, tolerance=1.0):
    wanted = np.asarray(wanted, object if got.dtype == object else None)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), label
    if got.dtype.kind in "biuO":
        np.testing.assert_array_equal(got, wanted, label)
        return
    bound = tolerance * TOLERANCES.get(got.dtype.name, 1e-12)
    got, wanted = (
        a.astype(np.result_type(a.dtype if a.dtype.kind == "c" else "f8")) for a in (got, wanted)
    )
    usual = np.abs(wanted[np.isfinite(wanted)])
    floor = bound * max(np.median(usual), 0.1) if usual.size else 0
    np.testing.assert_allclose(got, wanted, bound, floor, err_msg=label)


def without_defaults(graph):
    """As in a SavedModel."""
    holder = tf.compat.v1.MetaGraphDef(graph_def=graph)
    meta_graph.strip_graph_default_valued_attrs(holder)
    return holder.graph_def


class Traced:
    """A function as a GraphDef on disk, whose inputs have ranks, and sizes only if `sized`."""

    def __init__(self, function, inputs, folder, sized=False):
        with tf.Graph().as_default() as graph:
            placeholders = [
                tf.compat.v1.placeholder(
                    tf.string if a.dtype == object else a.dtype,
                    a.shape if sized else [None] * a.ndim,
                    f"x{i}",
                )
                for i, a in enumerate(inputs)
            ]
            results = tf.nest.flatten(function(*placeholders))
            self.fetch = [tf.identity(r, f"y{i}").name for i, r in enumerate(results)]
        self.graph = without_defaults(graph.as_graph_def())
        self.ops = {node.op for node in self.graph.node}
        self.path = folder / "graph.pb"
        self.path.write_bytes(self.graph.SerializeToString())

    def load(self, **options):
        """By default a call gets exact code, unless code for unknown sizes was prepared."""
        options = {"specialize": "always", **options}
        return headrace.load(self.path, fetch=self.fetch, cache_dir="", **options)

    def run(self, inputs, mode="exact"):
        options, symbolic = ({"device": DEVICE}, False) if mode == "device" else MODES[mode]
        model = self.load(**options)
        named = {f"x{i}": a for i, a in enumerate(inputs) if f"x{i}" in model.inputs}
        if symbolic:
            try:
                model.prepare(**{name: (None,) * a.ndim for name, a in named.items()})
            except headrace.UnsupportedError as error:
                assert "must be known when compiling" in str(error)
        outputs = model(**named)
        return [outputs[name] for name in self.fetch]


def eager(function, inputs):
    return [t.numpy() for t in tf.nest.flatten(function(*map(tf.constant, inputs)))]


def compare(function, inputs, folder, plain=None, modes=MODES, tolerance=1.0):
    """`plain` gives the answer where TensorFlow's CPU kernels cannot run `function`."""
    wanted = eager(plain or function, inputs)
    traced = Traced(function, inputs, folder)
    before = [a.copy() for a in inputs]
    for mode in modes:
        for i, (ours, theirs) in enumerate(zip(traced.run(inputs, mode), wanted, strict=True)):
            described = ", ".join(f"{a.dtype}{list(a.shape)}" for a in inputs)
            assert_same(ours, theirs, f"output {i} of {described}, {mode}", tolerance)
    for now, earlier in zip(inputs, before, strict=True):
        assert now.tobytes() == earlier.tobytes(), "an input was written"
    return traced


def frozen(*shape, **options):
    return tf.constant(sample("float32", *shape, **options))


def weights(*shape, seed=0):
    """Frozen, and scaled so that a product with them keeps its operand's magnitude."""
    return frozen(*shape, seed=seed, low=-1, high=1) * (3 / np.prod(shape[:-1])) ** 0.5


def kernels(traced, *inputs, **options):
    report = traced.load(**options).explain(**{f"x{i}": x for i, x in enumerate(inputs)})
    assert report["host_ops"] == []
    return report["kernels"]


def kinds(traced, *inputs, **options):
    return [kernel["kind"] for kernel in kernels(traced, *inputs, **options)]


def compare_failure(function, inputs, folder, *mentions, modes=MODES):
    with pytest.raises((tf.errors.OpError, ValueError)):
        eager(function, inputs)
    traced = Traced(function, inputs, folder)
    for mode in modes:
        with pytest.raises((headrace.RunError, headrace.InputError)) as caught:
            traced.run(inputs, mode)
        assert all(word in str(caught.value) for word in mentions), (mode, caught.value)


@functools.cache
def has_kernel(op, dtype):
    """Whether TensorFlow runs `op` on the CPU with `dtype` as its main type."""
    from tensorflow.python.framework import kernels, op_def_registry

    wanted, main = tf.as_dtype(dtype).as_datatype_enum, ("T", "Tparams", "Ta", "SrcT")
    for attr in op_def_registry.get(op).attr:
        allowed = attr.allowed_values.list.type
        if attr.name in main and allowed and wanted not in allowed:
            return False
    return any(
        kernel.device_type in ("CPU", "DEFAULT")
        and not kernel.label
        and all(wanted in c.allowed_values.list.type for c in kernel.constraint if c.name in main)
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
    )
