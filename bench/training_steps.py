"""Keras models, each saved as one step of its training, for the benchmarks of the mesh."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cases import Array


@dataclass
class Step:
    """A SavedModel that takes `x` and the labels `y`, updates its weights and gives the loss."""

    path: Path
    x_shape: tuple[int, ...]
    y_shape: tuple[int, ...]
    ids: int  # How many values `x` can have, or 0 if it holds floats.
    classes: int

    def inputs(self, batch: int) -> dict[str, Array]:
        dice = np.random.default_rng(0)
        shape = (batch, *self.x_shape)
        x = (
            dice.integers(0, self.ids, shape, "int32")
            if self.ids
            else dice.random(shape, "float32")
        )
        return {"x": x, "y": dice.integers(0, self.classes, (batch, *self.y_shape), "int32")}


def save_step(model: Any, optimizer: Any, folder: Path) -> None:
    optimizer.build(model.trainable_variables)

    def step(x: Any, y: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return {"loss": loss}

    root = tf.Module()
    root.state = [variable.value for variable in [*model.variables, *optimizer.variables]]
    x = tf.TensorSpec(model.input.shape, model.input.dtype, "x")
    y = tf.TensorSpec(model.output.shape[:-1], "int32", "y")
    traced = tf.function(step, autograph=False).get_concrete_function(x, y)
    tf.saved_model.save(root, str(folder), traced)


def transformer(
    folder: Path, layers: int, width: int, heads: int, length: int, words: int = 1024
) -> Step:
    """With dropout and Adam. The saved step takes any batch and any length."""
    ids = keras.Input([None], dtype="int32")
    x = keras.layers.Embedding(words, width, name="embed")(ids)
    for layer in range(layers):
        attend = keras.layers.MultiHeadAttention(
            heads, width // heads, dropout=0.1, name=f"attend{layer}"
        )
        x = keras.layers.LayerNormalization()(x + keras.layers.Dropout(0.1)(attend(x, x)))
        hidden = keras.layers.Dense(4 * width, activation="gelu", name=f"up{layer}")(x)
        hidden = keras.layers.Dense(width, name=f"down{layer}")(hidden)
        x = keras.layers.LayerNormalization()(x + keras.layers.Dropout(0.1)(hidden))
    model = keras.Model(ids, keras.layers.Dense(words, name="head")(x))
    save_step(model, keras.optimizers.Adam(), folder)
    return Step(folder, (length,), (length,), words, words)


def convolutional(folder: Path, size: int = 32) -> Step:
    x = images = keras.Input([size, size, 3])
    for layer, channels in enumerate([64, 128, 256]):
        x = keras.layers.Conv2D(channels, 3, padding="same", name=f"conv{layer}")(x)
        x = keras.layers.MaxPool2D()(keras.layers.ReLU()(keras.layers.BatchNormalization()(x)))
    x = keras.layers.Dense(1024, activation="relu", name="hidden")(keras.layers.Flatten()(x))
    model = keras.Model(images, keras.layers.Dense(10, name="head")(x))
    save_step(model, keras.optimizers.Adam(), folder)
    return Step(folder, (size, size, 3), (), 0, 10)


def recommender(folder: Path, rows: int = 500_000, bag: int = 20) -> Step:
    ids = keras.Input([bag], dtype="int32")
    x = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(rows, 64, name="table")(ids))
    for layer in range(2):
        x = keras.layers.Dense(256, activation="relu", name=f"hidden{layer}")(x)
    model = keras.Model(ids, keras.layers.Dense(10, name="head")(x))
    save_step(model, keras.optimizers.Adam(), folder)
    return Step(folder, (bag,), (), rows, 10)
