"""Random numbers over several calls: stateful ops, generators and Keras."""

import keras
import numpy as np
import tensorflow as tf

import headrace
from differential import Traced, assert_same, sample


def test_seeded_ops_follow_tensorflows_sequence(tmp_path):
    def draws(x):
        shape = tf.shape(x)
        return [
            tf.random.uniform(shape, seed=1),
            tf.random.uniform(shape, 0, 100, tf.int64, seed=2),
            tf.random.normal(shape, seed=3),
            tf.random.truncated_normal(shape, seed=4),
            tf.random.categorical(x, 3, seed=5),
            tf.random.shuffle(x, seed=6),
            # Equal to the first in all but its name, and its state.
            tf.random.uniform(shape, seed=1),
        ]

    traced = Traced(draws, [sample("float32", 1, 1)], tmp_path)
    model = traced.load()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(traced.graph, name="")
        for rows in (6, 1, 0, 6, 9):
            x = sample("float32", rows, 5)
            got = model(x0=x)
            for name, wanted in zip(
                traced.fetch, session.run(traced.fetch, {"x0:0": x}), strict=True
            ):
                assert_same(got[name], wanted, f"{name} for {rows} rows")


def test_ops_without_a_seed_never_repeat(tmp_path):
    def draws(x):
        unseeded = {"shape": tf.shape(x), "dtype": tf.float32}
        return [tf.raw_ops.RandomUniform(**unseeded), tf.raw_ops.RandomUniform(**unseeded)]

    x = np.zeros(4000, "float32")
    traced = Traced(draws, [x], tmp_path)
    models = [traced.load(), traced.load()]
    rows = np.array([row for model in models * 2 for row in model(x0=x).values()])
    # Each bound is over six standard deviations.
    np.testing.assert_allclose(rows.mean(1), 0.5, atol=0.03)
    np.testing.assert_allclose(np.corrcoef(rows), np.eye(8), atol=0.1)


def compare_calls(root, function, x, folder):
    serve = tf.function(function, autograph=False)
    signature = serve.get_concrete_function(tf.TensorSpec([None, *x.shape[1:]], x.dtype, "x"))
    tf.saved_model.save(root, str(folder), signature)
    model = headrace.load(folder)
    for call in range(3):
        got = model(x=x)
        for name, wanted in serve(x).items():
            assert_same(got[name], wanted.numpy(), f"{name} of call {call}", tolerance=4)


def test_generator(tmp_path):
    root = tf.Module()
    # The lower half of its counter wraps around in the second call.
    root.generator = tf.random.Generator.from_state([-20_000, 3, 99], "philox")

    def draws(x):
        return {
            "normal": root.generator.normal(tf.shape(x)),
            "integers": root.generator.uniform(tf.shape(x), 0, 9, tf.int32),
            "seeds": root.generator.make_seeds(2),
            "state": root.generator.state.read_value(),
        }

    compare_calls(root, draws, sample("float32", 3, 7), tmp_path)


def test_keras(tmp_path):
    seeds = keras.random.SeedGenerator(7)
    layers = [
        keras.layers.Dropout(0.4, seed=1),
        keras.layers.SpatialDropout2D(0.4, seed=2),
        keras.layers.GaussianNoise(0.5, seed=3),
        keras.layers.GaussianDropout(0.3, seed=4),
        keras.layers.RandomFlip(seed=5),
        keras.layers.RandomCrop(3, 4, seed=6),
        keras.layers.RandomBrightness(0.3, (-3, 3), seed=7),
    ]
    x = sample("float32", 3, 5, 6, 3)
    for layer in layers:
        layer.build(x.shape)
    root = tf.Module()
    root.state = [v.value for v in [seeds.state, *(v for one in layers for v in one.variables)]]

    def draws(x):
        shape = [tf.shape(x)[0], 4]
        return {
            **{type(layer).__name__: layer(x, training=True) for layer in layers},
            "normal": keras.random.normal(shape, seed=seeds),
            "truncated": keras.random.truncated_normal(shape, seed=seeds),
            "randint": keras.random.randint(shape, -3, 9, seed=seeds),
            "categorical": keras.random.categorical(x[:, 0, :, 0], 4, seed=seeds),
            "shuffle": keras.random.shuffle(x, 2, seed=seeds),
            "beta": keras.random.beta(shape, 0.5, 3.0, seed=seeds),
            "binomial": keras.random.binomial(shape, 50.0, 0.3, seed=seeds),
        }

    compare_calls(root, draws, x, tmp_path)
