"""Damages valid graphs, and checks that each gives an answer, or an error that blames the model.

`python -m mutated_graphs FIRST COUNT`. Each graph runs in a child process, which may crash.
"""

import argparse
import collections
import os
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import tensorflow as tf

import headrace
from differential import Traced
from op_cases import all_cases
from random_graphs.making import calls_of

INTEGERS = [0, 0, 1, -1, -1, 2, -2, 3, 5, 64, -100, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
TYPES = [1, 2, 3, 4, 7, 8, 9, 10, 19, 20, 21]
MUTANTS = 8
ANSWERED, REFUSED = 0, 3  # Exit statuses.


def other_array(dice, array):
    """With one element changed, or with another shape."""
    if array.size and array.dtype.kind in "if" and dice.random() < 0.6:
        values = INTEGERS if array.dtype.kind == "i" else [0, -1, 1e30, np.nan, np.inf]
        array = array.copy()
        with np.errstate(all="ignore"):
            array.flat[dice.randrange(array.size)] = np.array(dice.choice(values)).astype(
                array.dtype
            )
        return array
    if array.ndim == 0 or dice.random() < 0.2:
        return dice.choice([array[None], np.stack([array, array], -1), array[None][:0]])
    axis = dice.randrange(array.ndim)
    picks = dice.choice([[], [0], [0, 0, 0, 0, 0, 0, 0], 0, [*range(1, array.shape[axis])]])
    return (
        np.asarray(array.take(np.intp(picks), axis), array.dtype)
        if array.size
        else array.reshape(-1)
    )


def mutate_list(dice, items, fresh):
    values = list(items)
    at = dice.randrange(len(values) + 1)
    values[at : at + dice.randint(0, 1)] = dice.choice([[], [fresh], [fresh]])
    del items[:]
    items.extend(values)


def mutate_attribute(dice, value):
    match value.WhichOneof("value"):
        case "i":
            value.i = dice.choice(INTEGERS)
        case "f":
            value.f = dice.choice([0, -1, 1e30, np.nan])
        case "b":
            value.b = not value.b
        case "s":
            value.s = dice.choice([b"", b"NCHW", b"VALID", b"EXPLICIT", value.s[1:], value.s * 2])
        case "type":
            value.type = dice.choice(TYPES)
        case "shape":
            value.shape.CopyFrom(tf.TensorShape(dice.choice([None, [], [0], [None, 3]])).as_proto())
        case "tensor":
            value.tensor.CopyFrom(
                tf.make_tensor_proto(other_array(dice, tf.make_ndarray(value.tensor)))
            )
        case "list" if value.list.type:
            mutate_list(dice, value.list.type, dice.choice(TYPES))
        case "list":
            mutate_list(dice, value.list.i, dice.choice(INTEGERS))


def mutate(dice, graph, inputs):
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    nodes = dice.choice([body for body in bodies if body])
    node = dice.choice(
        [node for node in nodes if node.op not in ("Identity", "Placeholder")] or nodes
    )
    choice = dice.random()
    if choice < 0.35 and inputs:
        name = dice.choice(sorted(inputs))
        inputs[name] = other_array(dice, inputs[name])
        placeholder = next(node for node in graph.node if node.name == name)
        placeholder.attr["shape"].shape.CopyFrom(tf.TensorShape(None).as_proto())
    elif choice < 0.5 and node.input:
        edges = [edge for other in nodes for edge in other.input]
        mutate_list(dice, node.input, dice.choice(edges))
    elif node.op == "Const":
        mutate_attribute(dice, node.attr["value"])
    elif node.attr:
        mutate_attribute(dice, node.attr[dice.choice(sorted(node.attr))])


def attempt(path, fetch, inputs, is_symbolic):
    try:
        limits = {"memory": "300MB", "constants": "50MB"}
        model = headrace.load(path, fetch=fetch, cache_dir="", threads=1, limits=limits, timeout=1)
        named = {name: x for name, x in inputs.items() if name in model.inputs}
        if is_symbolic:
            model.prepare(**{name: (None,) * x.ndim for name, x in named.items()})
        model(**named)
    except headrace.InternalError as error:
        print(error, file=sys.stderr)
        return 1
    except headrace.Error:
        return REFUSED
    return ANSWERED


def outcomes(seed, folder):
    """Of each mutant of one case. One that crashes, hangs or admits a bug is named, and kept."""
    dice = random.Random(seed)
    call = dice.choice(calls_of(op := dice.choice(sorted(all_cases()))))
    traced = Traced(call.function, call.inputs, folder)
    for number in range(MUTANTS):
        graph = tf.compat.v1.GraphDef.FromString(traced.graph.SerializeToString())
        inputs = {f"x{i}": x for i, x in enumerate(call.inputs)}
        for _ in range(dice.randint(1, 2)):
            mutate(dice, graph, inputs)
        path, is_symbolic = folder / f"mutant{seed}-{number}.pb", dice.random() < 0.3
        path.write_bytes(graph.SerializeToString())
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                os._exit(attempt(path, traced.fetch, inputs, is_symbolic))
            finally:
                os._exit(2)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status in (ANSWERED, REFUSED):
            path.unlink()
        else:
            shapes = {name: x.shape for name, x in inputs.items()}
            print(f"{op}: status {status} on {path}, {shapes}, {is_symbolic=}", flush=True)
        yield {ANSWERED: "answered", REFUSED: "refused"}.get(status, "failed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help=f"seeds, each of which gives {MUTANTS} graphs")
    options = parser.parse_args()
    scratch, seeds = Path(tempfile.mkdtemp()), range(options.first, options.first + options.count)
    counts = collections.Counter(outcome for seed in seeds for outcome in outcomes(seed, scratch))
    print(", ".join(f"{counts[word]} {word}" for word in ("answered", "refused", "failed")))
    if not counts["failed"]:
        shutil.rmtree(scratch)
    sys.exit(counts["failed"] > 0)
