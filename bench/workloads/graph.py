"""The graph of one workload at one scale, and the values of its inputs."""

import copy
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from cases import Array

Shapes = dict[str, tuple[int | None, ...]]


@functools.cache
def noise() -> Array:
    """Drawn once, as that takes longer than most ops. A prime length keeps rows from repeating."""
    return np.random.default_rng(0).random(1_000_003, np.float32)


@functools.cache
def vocabulary() -> Array:
    rng = np.random.default_rng(0)
    letters = bytes(rng.integers(ord("a"), ord("z"), 12 * 50_000, np.uint8))
    return np.array([letters[12 * i : 12 * i + 3 + i % 9] for i in range(50_000)], object)


def aligned(array: Array) -> Array:
    """TensorFlow copies an input that does not start on a cache line."""
    if array.dtype == object:
        return array
    memory = np.empty(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    result = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


class Graph:
    def __init__(self, scale: int, folder: Path):
        self.scale, self.folder = scale, folder
        self.graph = tf.Graph()
        self.feeds: dict[str, Array] = {}
        self.initializers: list[Any] = []
        self.fetch: list[str] = []
        # What TensorFlow fetches: the same, unless its CPU has no kernel for the op.
        self.plain: list[str] = []
        self.times_loading = False
        # Changes a node for Headrace alone.
        self.rewrite: Callable[[Any], None] = lambda node: None

    @property
    def fixed(self) -> "Graph":
        """Makes inputs of the same graph that do not grow."""
        view = copy.copy(self)
        view.scale = 1
        return view

    def uniform(self, *shape: int) -> Array:
        """Values in [0, 1), which differ from those of the inputs so far."""
        shape = (shape[0] * self.scale, *shape[1:]) if shape else ()
        start, count = 7919 * len(self.feeds), math.prod(shape)
        return np.resize(noise()[start : start + count], shape)

    def feed(self, array: Any) -> Any:
        array, name = aligned(np.asarray(array)), f"x{len(self.feeds)}"
        self.feeds[name] = array
        dtype = tf.string if array.dtype == object else array.dtype
        return tf.compat.v1.placeholder(dtype, [None] * array.ndim, name)

    def floats(self, *shape: int, low: float = -3, high: float = 3, dtype: str = "float32") -> Any:
        values = self.uniform(*shape) * (high - low) + low
        if "complex" in dtype:
            values = values + 1j * np.roll(values, 1)
        return self.feed(values.astype(tf.as_dtype(dtype).as_numpy_dtype))

    def ints(self, *shape: int, low: int = 0, high: int = 100, dtype: str = "int32") -> Any:
        return self.feed(((self.uniform(*shape) * (high - low)).astype(int) + low).astype(dtype))

    def bools(self, *shape: int) -> Any:
        return self.feed(self.uniform(*shape) < 0.5)

    def some_words(self, *shape: int) -> Array:
        words: Array = vocabulary()[(self.uniform(*shape) * len(vocabulary())).astype(int)]
        return words

    def words(self, *shape: int) -> Any:
        return self.feed(self.some_words(*shape))

    def sentences(self, count: int, separator: bytes = b" ") -> Any:
        return self.feed(np.array([*map(separator.join, self.some_words(count, 12))], object))

    def sorted_ids(self, count: int, each: int, dtype: str = "int32") -> Any:
        """Runs of `each` equal ids."""
        return self.feed(np.arange(count * self.scale, dtype=dtype) // each)

    def distinct(self, count: int, among: int, dtype: str = "int32") -> Any:
        order = np.random.default_rng(0).permutation(among * self.scale)
        return self.feed(order[: count * self.scale].astype(dtype))

    def weights(self, *shape: int, low: float = -1, high: float = 1, dtype: str = "float32") -> Any:
        values = np.resize(noise(), shape) * (high - low) + low
        return tf.constant(values.astype(tf.as_dtype(dtype).as_numpy_dtype))

    def variable(self, *shape: int, value: float = 2, kind: str = "VarHandleOp") -> Any:
        """A handle or, for TensorFlow 1's kinds, a reference."""
        shape, name = (shape[0] * self.scale, *shape[1:]), f"v{len(self.initializers)}"
        variable = getattr(tf.raw_ops, kind)(
            dtype=tf.float32, shape=shape, shared_name=name, name=name
        )
        values = tf.fill(shape, float(value))
        self.initializers.append(
            tf.raw_ops.AssignVariableOp(resource=variable, value=values)
            if kind == "VarHandleOp"
            else tf.raw_ops.Assign(ref=variable, value=values)
        )
        return variable

    def shape(self, *shape: int) -> Any:
        """As a model has it: that of an input, whose elements are not read."""
        return tf.shape(self.feed(np.zeros((shape[0] * self.scale, *shape[1:]), bool)))

    def hidden_op(
        self, name: str, inputs: list[Any], results: Any = (tf.float32,), **values: Any
    ) -> Any:
        """An op on floats that TensorFlow's Python API does not offer."""

        def attribute(value: Any) -> Any:
            first = value[0] if isinstance(value, list) else value
            kind = {int: "i", bytes: "s"}.get(type(first), "type")
            if kind == "type":
                value = tf.nest.map_structure(lambda dtype: dtype.as_datatype_enum, value)
            fields = {"list": {kind: value}} if isinstance(value, list) else {kind: value}
            return tf.compat.v1.AttrValue(**fields)

        attributes = {key: attribute(value) for key, value in {"T": tf.float32, **values}.items()}
        return self.graph.create_op(name, inputs, results, name="op", attrs=attributes).outputs

    def instead(self, *plain: Any) -> None:
        """Gives the ops that TensorFlow runs in place of one for which it has no CPU kernel."""
        self.plain += [result.name for result in plain]

    def trace(self, function: Callable[[], Any]) -> None:
        with self.graph.as_default():
            self.fetch += [result.name for result in tf.nest.flatten(function())]
            self.plain = self.plain or self.fetch
            if self.initializers:
                tf.group(self.initializers, name="init")

    def definition(self) -> Any:
        definition = self.graph.as_graph_def()
        for node in definition.node:
            self.rewrite(node)
        return definition

    def for_tensorflow(self) -> Any:
        """A session refuses a graph with an op that it has no kernel for, even an unused one."""
        if self.plain == self.fetch:
            return self.graph
        definition = self.graph.as_graph_def()
        unused = {name.partition(":")[0] for name in self.fetch}
        unused |= {node.name for node in definition.node if node.op.startswith("Cudnn")}
        kept = [node for node in definition.node if node.name not in unused]
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(type(definition)(node=kept, versions=definition.versions), name="")
        return graph

    def ops(self) -> set[str]:
        definition = self.definition()
        inner = [node for function in definition.library.function for node in function.node_def]
        return {node.op for node in [*definition.node, *inner]}

    def shapes(self) -> Shapes:
        return {name: array.shape for name, array in self.feeds.items()}

    @staticmethod
    def unknown_shapes(small: "Graph", large: "Graph") -> Shapes:
        """As a served model declares them: of an input that grows, only the channels are known."""
        shapes = small.shapes()
        for name, other in large.shapes().items():
            if shapes[name] != other:
                channels = other[-1] if other[-1] == shapes[name][-1] else None
                shapes[name] = (*[None] * (len(other) - 1), channels)
        return shapes

    def serialized(self, shapes: Shapes) -> bytes:
        definition = self.definition()
        for node in definition.node:
            if node.name in shapes:
                node.attr["shape"].shape.CopyFrom(tf.TensorShape(shapes[node.name]).as_proto())
        return bytes(definition.SerializeToString(deterministic=True))
