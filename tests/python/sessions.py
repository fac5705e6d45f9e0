"""Compares one model with a TensorFlow session, on several sets of inputs."""

import numpy as np
import tensorflow as tf

import headrace
from differential import Traced, assert_same


def named(model, inputs):
    return {f"x{i}": a for i, a in enumerate(inputs) if f"x{i}" in model.inputs}


def check_calls(function, sets, folder, ahead=False, **options):
    """One model serves all `sets`, and so does one compiled file if `ahead`. The answers are those
    of a session, since eager TensorFlow would not run the graph's loops and branches."""
    sets = [[np.asarray(x) for x in inputs] for inputs in sets]
    traced = Traced(function, sets[0], folder)
    model = traced.load(specialize="never", **options)
    if ahead:
        model.compile(folder / "model.hrx")
        model = headrace.load(folder / "model.hrx")
    for inputs, wanted in zip(sets, answers(traced.graph, traced.fetch, sets), strict=True):
        got = model(**named(model, inputs))
        for name, theirs in zip(traced.fetch, wanted, strict=True):
            assert_same(got[name], theirs, f"{name} of {inputs}")
    return traced


def answers(graph_def, fetch, sets):
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
        with tf.compat.v1.Session(config=config) as session:
            fed = {op.name for op in graph.get_operations()}
            return [
                session.run(fetch, {f"x{i}:0": a for i, a in enumerate(inputs) if f"x{i}" in fed})
                for inputs in sets
            ]
