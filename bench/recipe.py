"""The parts that benchmark models are made of. Weights are seeded, so nothing is downloaded."""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cases import Array, Case, plain

Layer = Callable[..., tf.Tensor]
Outputs = dict[str, tf.Tensor]


@dataclass
class Recipe:
    function: Callable[..., Outputs]
    inputs: dict[str, Array]
    variables: Sequence[object] = ()  # And tables.
    tolerance: float = 1e-4  # Relative to the largest expected magnitude.
    rtol: float = 0.0  # Relative to each expected value.
    calls: int = 1  # The answer is that of the last.
    unknown_axes: int = 1  # How many of each input's first axes the saved model leaves open.

    def write(self, folder: Path, group: str) -> None:
        """Saves the model, then reloads it to record TensorFlow's answer."""
        shutil.rmtree(folder, ignore_errors=True)
        unknown = [None] * self.unknown_axes
        specs = {
            name: tf.TensorSpec([*unknown, *array.shape[len(unknown) :]], array.dtype, name)
            for name, array in self.inputs.items()
        }
        root = tf.Module()
        root.state = list(self.variables)
        signature = tf.function(self.function, autograph=False).get_concrete_function(**specs)
        tf.saved_model.save(root, str(folder / "model"), signature)
        about: dict[str, Any] = {"group": group, "model": "model", "calls": self.calls}
        about |= {"scaled_tolerance": self.tolerance, "rtol": self.rtol}
        write_case(folder, self.inputs, about)


def write_case(folder: Path, inputs: dict[str, Array], about: dict[str, Any]) -> None:
    """Records the inputs, and TensorFlow's answer from the saved model that `about` names."""
    loaded = tf.saved_model.load(str(folder / about["model"]))
    answers = [loaded.signatures["serving_default"](**inputs) for _ in range(about["calls"])]
    for which, named in {"inputs": inputs, "expected": answers[-1]}.items():
        arrays: dict[str, Any] = {name: plain(value) for name, value in named.items()}
        np.savez(folder / f"{which}.npz", **arrays)
    (folder / "case.json").write_text(json.dumps(about, indent=1) + "\n")


def write_batch(folder: Path, group: str, single: Case, size: int) -> None:
    """A case that shares the model of `single`. Each example is a shuffle of that one's values."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rng = np.random.default_rng(size)
    inputs = {
        name: np.stack([rng.permuted(array[0]) for _ in range(size)])
        for name, array in single.arrays("inputs").items()
    }
    model = os.path.relpath(single.model, folder.resolve())
    write_case(folder, inputs, single.about | {"group": group, "model": model})


class Builder:
    """Draws one case's random numbers, and remembers the variables made of them."""

    def __init__(self, case_name: str) -> None:
        seed = zlib.crc32(case_name.encode())
        keras.utils.set_random_seed(seed)
        self.rng = np.random.default_rng(seed)
        self.variables: list[tf.Variable] = []

    def normal(self, *shape: int, scale: float = 1.0) -> Array:
        return (self.rng.standard_normal(shape) * scale).astype(np.float32)

    def ids(self, limit: int, *shape: int) -> Array:
        return self.rng.integers(0, limit, shape).astype(np.int32)

    def variable(self, name: str, *shape: int, scale: float, mean: float = 0.0) -> tf.Variable:
        self.variables.append(tf.Variable(self.normal(*shape, scale=scale) + mean, name=name))
        return self.variables[-1]

    def dense(self, name: str, inputs: int, outputs: int) -> Layer:
        kernel = self.variable(f"{name}/kernel", inputs, outputs, scale=inputs**-0.5)
        bias = self.variable(f"{name}/bias", outputs, scale=0.1)
        return lambda x: tf.matmul(x, kernel) + bias

    def norm(self, name: str, width: int) -> Layer:
        gamma = self.variable(f"{name}/gamma", width, scale=0.1, mean=1.0)
        beta = self.variable(f"{name}/beta", width, scale=0.1)

        def apply(x: tf.Tensor) -> tf.Tensor:
            mean, variance = tf.nn.moments(x, [-1], keepdims=True)
            return (x - mean) * tf.math.rsqrt(variance + 1e-5) * gamma + beta

        return apply

    def encoder_block(self, name: str, width: int, heads: int) -> Layer:
        query, key, value, out = (
            self.dense(f"{name}/{part}", width, width)
            for part in ("query", "key", "value", "attn_out")
        )
        up = self.dense(f"{name}/up", width, 4 * width)
        down = self.dense(f"{name}/down", 4 * width, width)
        norm1, norm2 = self.norm(f"{name}/norm1", width), self.norm(f"{name}/norm2", width)

        def apply(x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
            batch, length, depth = tf.shape(x)[0], tf.shape(x)[1], width // heads

            def by_head(y: tf.Tensor) -> tf.Tensor:
                return tf.transpose(tf.reshape(y, [batch, length, heads, depth]), [0, 2, 1, 3])

            scores = tf.matmul(by_head(query(x)), by_head(key(x)), transpose_b=True) * depth**-0.5
            mixed = tf.matmul(tf.nn.softmax(scores + bias), by_head(value(x)))
            mixed = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, length, width])
            x = norm1(x + out(mixed))
            return norm2(x + down(gelu(up(x))))

        return apply


def gelu(x: tf.Tensor) -> tf.Tensor:
    """Spelled with Erf, which every peer's converter takes; tf.nn.gelu uses Erfc."""
    return 0.5 * x * (1.0 + tf.math.erf(x / 2.0**0.5))


def calibrate(model: keras.Model, batch: Array) -> None:
    """One pass of real statistics keeps random weights well scaled."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)


def variables_of(model: keras.Model) -> list[tf.Variable]:
    return [variable.value for variable in model.variables]
