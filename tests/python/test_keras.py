"""Everything that Keras has built in, exported and compared with TensorFlow.

By default only a fixed sample runs. With HEADRACE_KERAS=all, everything does.
"""

import inspect
import os
import re
import zlib

import keras
import numpy as np
import pytest
import tensorflow as tf

import headrace
import keras_layers
import keras_ops
from differential import assert_same, compare, sample

LEFT_OUT_LOSSES = {"Loss": "computes nothing itself"}
LEFT_OUT_OPTIMIZERS = dict.fromkeys(["Optimizer", "OptimizerMap"], "computes nothing itself")


def members(module, is_wanted, prefix=""):
    """By name, with each only under the first of its names."""
    found = {}
    for name, member in vars(module).items():
        if is_wanted(member) and not name.startswith("_") and member not in found.values():
            found[prefix + name] = member
    return found


LAYERS = members(keras.layers, inspect.isclass)
LOSSES = members(keras.losses, inspect.isclass)
OPTIMIZERS = members(keras.optimizers, inspect.isclass)
OPS = members(keras.ops, inspect.isfunction) | members(
    keras.ops.image, inspect.isfunction, "image."
)
# The members of a family differ only in how many of the same blocks they have, and how wide.
APPLICATIONS = {}
for key, application in members(keras.applications, inspect.isfunction).items():
    family = application.__module__.rpartition(".")[2]
    if family not in APPLICATIONS or re.search("Tiny|Mobile$|V3Small", key):
        APPLICATIONS[family] = application


def chosen(table, left_out, one_in):
    """Parameters for each name, marked with the reason if it does not run."""
    assert set(left_out) <= set(table)
    names = list(table)
    if os.environ.get("HEADRACE_KERAS") != "all":
        names = [
            name for name in names if zlib.crc32(name.encode()) % one_in == 0 or name in left_out
        ]
    return [
        pytest.param(name, marks=[pytest.mark.skip(left_out[name])] if name in left_out else [])
        for name in names
    ]


def follow(function, inputs, state, folder, calls=2, tolerance=20):
    """Exports `function` of a nest of arrays, and compares a few calls."""
    arrays = tf.nest.flatten(inputs)

    def flat(*tensors):
        results = tf.nest.flatten(function(tf.nest.pack_sequence_as(inputs, tensors)))
        return {f"y{i}": tf.convert_to_tensor(y) for i, y in enumerate(results) if y is not None}

    named = {f"x{i}": array for i, array in enumerate(arrays)}
    specs = [tf.TensorSpec.from_tensor(tf.constant(x), name) for name, x in named.items()]
    concrete = tf.function(flat).get_concrete_function(*specs)
    root = tf.Module()
    root.state = [state, list(concrete.variables)]
    tf.saved_model.save(root, str(folder), concrete)
    model = headrace.load(folder)
    for call in range(calls):
        ours = model(**named)
        for name, wanted in concrete(*map(tf.constant, arrays)).items():
            assert_same(ours[name], wanted.numpy(), f"{name} of call {call}", tolerance)


def with_gradients(function, sources):
    with tf.GradientTape() as tape:
        sources = [source for source in sources if source.dtype.is_floating]
        tape.watch(sources)
        results = tf.nest.flatten(function())
        loss = sum(tf.reduce_sum(tf.sin(y)) for y in results if y.dtype.is_floating)
    return results, tape.gradient(loss, sources) if sources and tf.is_tensor(loss) else []


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(1)


@pytest.mark.parametrize("name", chosen(LAYERS, keras_layers.LEFT_OUT, 9))
def test_layer(name, tmp_path):
    """For inference; and for training, with gradients unless it prepares data."""
    kind = LAYERS[name]
    layer = keras_layers.make(kind)
    inputs = keras_layers.inputs_of(kind)
    layer(*tf.nest.map_structure(tf.constant, inputs))

    def function(arguments):
        sources = tf.nest.flatten(arguments) + [v.value for v in layer.trainable_variables]
        trained = with_gradients(
            lambda: layer(*arguments, training=True),
            [] if ".preprocessing." in kind.__module__ else sources,
        )
        return layer(*arguments, training=False), trained

    follow(function, inputs, layer, tmp_path)


@pytest.mark.parametrize("name", chosen(LOSSES, LEFT_OUT_LOSSES, 6))
def test_loss(name, tmp_path):
    guess, truth = (sample("float32", 6, 5, seed=seed, low=0.05, high=1) for seed in (0, 1))
    if re.search("Sparse|Circle|Generalized", name):
        truth = np.int32([0, 1, 4, 1, 0, 4])
    if name == "CTC":
        guess, truth = sample("float32", 2, 7, 5), np.int32([[1, 2, 2], [4, 3, 0]])
    loss = LOSSES[name]()
    follow(lambda x: with_gradients(lambda: loss(*x), x[1:]), [truth, guess], [], tmp_path, calls=1)


@pytest.mark.parametrize("name", chosen(OPTIMIZERS, LEFT_OUT_OPTIMIZERS, 4))
def test_optimizer(name, tmp_path):
    """On dense gradients, and on those of an embedding, which have only some rows."""
    model = keras.Sequential([keras.layers.Embedding(7, 4), keras.layers.Dense(3)])
    model(keras_layers.IDS)
    inner = keras.optimizers.SGD(0.1, 0.9, nesterov=True)
    if name == "LossScaleOptimizer":
        optimizer = OPTIMIZERS[name](inner, dynamic_growth_steps=2)
    elif name == "MultiOptimizer":
        optimizer = OPTIMIZERS[name](keras.optimizers.OptimizerMap(inner))
    else:
        optimizer = OPTIMIZERS[name](0.05, global_clipnorm=2.0, use_ema=name == "SGD")
    weights = model.trainable_variables
    optimizer.build(weights)

    def step(ids):
        with tf.GradientTape() as tape:
            loss = optimizer.scale_loss(tf.reduce_sum(tf.cos(model(ids) + 1)))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return [v + 0 for v in weights]

    follow(step, keras_layers.IDS, [], tmp_path, calls=4)


@pytest.mark.parametrize("name", chosen(OPS, keras_ops.LEFT_OUT, 5))
def test_op(name, tmp_path):
    call, names = keras_ops.call_of(name, OPS[name])
    arrays = [keras_ops.ARRAYS[array] for array in names]

    def function(*inputs):
        results = tf.nest.flatten(call(**dict(zip(names, inputs, strict=True))))
        return [tf.convert_to_tensor(result) for result in results]

    traced = tf.function(function).get_concrete_function(*map(tf.constant, arrays))
    compare(traced, arrays, tmp_path, modes=["exact"], tolerance=10)


@pytest.mark.parametrize("family", chosen(APPLICATIONS, {}, 10**9) or ["mobilenet"])
def test_application(family, tmp_path):
    model = APPLICATIONS[family](weights=None, include_top=False, input_shape=(160, 160, 3))
    images = sample("float32", 4, 160, 160, 3, low=0, high=255)
    # One pass of real statistics keeps random weights well scaled.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    model.export(tmp_path, verbose=False)
    (ours,) = headrace.load(tmp_path)(images[:2]).values()
    wanted = model(images[:2], training=False).numpy()
    assert np.ptp(wanted) > 0
    np.testing.assert_allclose(ours, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max())
