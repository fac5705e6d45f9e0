"""Exports a traced function as a GraphDef, and runs that in TensorFlow and in Headrace."""

import os
import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace

BUILD = Path(os.environ.get("HEADRACE_BUILD_DIR", Path(__file__).parents[2] / "build"))
v1 = tf.compat.v1


def read_graph(path):
    return v1.GraphDef.FromString(path.read_bytes())


def ops_in(graph):
    """With those of its functions."""
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return [node.op for nodes in bodies for node in nodes]


def open_session(path, devices=1):
    config = v1.ConfigProto(device_count={"CPU": devices})
    with tf.Graph().as_default():
        tf.import_graph_def(read_graph(path), name="")
        session = v1.Session(config=config)
    session.run("init")
    return session


class Exported:
    """With `symbolic`, only the inputs' ranks are known, unless an op needs more."""

    def __init__(self, traced, inputs, symbolic):
        self.fetch = traced.fetch
        self.path = traced.path.with_name("exported.pb")
        needed = traced.load().inputs
        self.inputs = {f"x{i}": a for i, a in enumerate(inputs) if f"x{i}" in needed}
        problem = self.export(traced, symbolic)
        if "must be known when compiling" in problem and symbolic:
            problem = self.export(traced, symbolic=False)
        if problem:
            raise headrace.InputError(problem)

    def export(self, traced, symbolic):
        flags = [f"--fetch={name}" for name in self.fetch]
        for name, a in self.inputs.items():
            if not symbolic and a.dtype.kind in "biu":
                np.save(self.path.with_name(f"{name}.npy"), a)
                flags.append(f"--input={name}={self.path.with_name(name)}.npy")
            else:
                sizes = ["?" if symbolic else str(size) for size in a.shape]
                flags.append(f"--shape={name}={'x'.join(sizes)}")
        command = [BUILD / "bin" / "headrace", "export", traced.path, *flags, "--to=graphdef"]
        done = subprocess.run([*command, "--output", self.path], capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done.stderr

    def in_tensorflow(self):
        with open_session(self.path) as session:
            outputs = session.run(self.fetch, {f"{k}:0": a for k, a in self.inputs.items()})
        return [np.asarray(a, object if isinstance(a, bytes) else None) for a in outputs]

    def in_headrace(self):
        """On the reference evaluator, which is quicker to start than compiled code."""
        options = {"fetch": self.fetch, "init": ["init"], "min_cluster_size": 2**31 - 1}
        model = headrace.load(self.path, cache_dir="", **options)
        outputs = model(**{name: a for name, a in self.inputs.items() if name in model.inputs})
        return [outputs[name] for name in self.fetch]
