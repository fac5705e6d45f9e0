"""KERAS_BACKEND=jax python -m from_jax.with_keras FOLDER layers|FAMILY...

Exports each of Keras's layers, many to a model, or the smallest member of some families of
keras.applications. The answers are JAX's.
"""

import sys
from pathlib import Path
from unittest import mock

import flax
import jax
import keras
import numpy as np
import tensorflow as tf

import keras_layers
from differential import sample
from from_jax.saved import record
from test_keras import APPLICATIONS, LAYERS

LEFT_OUT = {
    **{name: why for name, why in keras_layers.LEFT_OUT.items() if why != "needs JAX"},
    **dict.fromkeys(
        ["HashedCrossing", "Hashing", "IntegerLookup", "StringLookup", "TextVectorization"],
        "is made of TensorFlow's ops, which JAX cannot trace",
    ),
    "MaxNumBoundingBoxes": "pads by an amount that JAX cannot trace",
}
# JAX cannot trace these when they train, nor those with an unknown batch.
ONLY_INFER = ["AugMix", "RandAugment", "RandomColorJitter", "RandomCrop", "RandomElasticTransform"]
NEED_THE_BATCH = ["CutMix", "MixUp"]
LAYERS_IN_A_MODEL, BATCH = 20, 4
RANDOM = np.random.default_rng(0)


def draw_weights(_, shape, dtype=None, **options):
    """As He does. Keras's own initializers have JAX compile once for each shape."""
    is_depthwise = len(shape) == 4 and shape[-1] == 1
    # On so small an image, about half of a depthwise window is padding.
    terms = np.prod(shape[:2]) / 2 if is_depthwise else np.prod(shape[:-1])
    return RANDOM.standard_normal(shape, np.float32) * np.float32(2 / terms) ** 0.5


def disturb(model):
    """Vectors start as zeros or ones, which would hide a mistake in their use."""
    for variable in model.weights:
        if variable.ndim == 1 and variable.dtype == "float32":
            noise = RANDOM.uniform(-0.1, 0.1, variable.shape)
            variable.assign(np.float32(np.asarray(variable) + noise))


def export(model, inputs, folder, calls, batch=None):
    """Later calls see what earlier ones have assigned."""
    specs = {
        name: tf.TensorSpec([batch, *x.shape[1:]], x.dtype, name) for name, x in inputs.items()
    }
    archive = keras.export.ExportArchive()
    archive.track_and_add_endpoint("serve", model, [specs])
    archive.write_out(str(folder), verbose=False)
    weights = [variable.value for variable in model.trainable_variables]
    state = [variable.value for variable in model.non_trainable_variables]
    step, answers = jax.jit(model.stateless_call), []
    for _ in range(calls):
        outputs, state = step(weights, state, inputs)
        answers.append((inputs, outputs))
    record(folder, answers)


class Layers(keras.Layer):
    """Calls each of some layers on inputs of its own, for inference and for training."""

    def __init__(self, names):
        super().__init__()
        self.members = {name: make_layer(name) for name in names}
        self.built = True

    def call(self, inputs):
        outputs = {}
        for name, layer in self.members.items():
            nest = keras_layers.inputs_of(LAYERS[name])
            own = [inputs[f"{name.lower()}_{i}"] for i in range(len(tf.nest.flatten(nest)))]
            for mode in ["inference"] if name in ONLY_INFER else ["inference", "training"]:
                results = layer(*tf.nest.pack_sequence_as(nest, own), training=mode == "training")
                outputs |= {f"{name}_{mode}_{i}": y for i, y in enumerate(jax.tree.leaves(results))}
        return outputs


def make_layer(name):
    if name == "FlaxLayer":
        variables = {"params": {"kernel": draw_weights(None, (4, 3))}}
        return keras.layers.FlaxLayer(flax.linen.Dense(3, use_bias=False), variables=variables)
    if name == "JaxLayer":
        return keras.layers.JaxLayer(
            lambda params, inputs: inputs @ params, params=draw_weights(None, (4, 3))
        )
    return keras_layers.make(LAYERS[name])


def export_layers(names, folder, batch=None):
    inputs = {
        f"{name.lower()}_{i}": np.resize(x, (BATCH, *x.shape[1:]))
        for name in names
        for i, x in enumerate(tf.nest.flatten(keras_layers.inputs_of(LAYERS[name])))
    }
    model = Layers(names)
    model.call({name: keras.KerasTensor(x.shape, x.dtype.name) for name, x in inputs.items()})
    disturb(model)
    export(model, inputs, folder, calls=2, batch=batch)


def export_application(family, folder):
    side = {"inception_resnet_v2": 75, "inception_v3": 75, "xception": 71}.get(family, 32)
    inner = APPLICATIONS[family](
        weights=None, input_shape=(side, side, 3), classes=10, classifier_activation=None
    )
    model = keras.Model({inner.input.name: inner.input}, {"logits": inner.output})
    disturb(model)
    images = sample("float32", 2, side, side, 3, low=0, high=255)
    export(model, {inner.input.name: images}, folder, calls=1)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    keras.utils.set_random_seed(1)
    # XLA then compiles sooner, and the answers are few.
    jax.config.update("jax_disable_most_optimizations", True)
    names = [name for name in LAYERS if name not in [*LEFT_OUT, *NEED_THE_BATCH]]
    with mock.patch.object(keras.initializers.VarianceScaling, "__call__", draw_weights):
        if sys.argv[2] == "layers":
            for first in range(0, len(names), LAYERS_IN_A_MODEL):
                export_layers(names[first : first + LAYERS_IN_A_MODEL], folder / names[first])
            export_layers(NEED_THE_BATCH, folder / NEED_THE_BATCH[0], BATCH)
        else:
            for family in sys.argv[2:]:
                export_application(family, folder / family)
