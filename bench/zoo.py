"""Writes the benchmark models, with TensorFlow's own answers, as case folders."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import deployed
from cases import Case
from recipe import Builder, Outputs, Recipe, calibrate, variables_of, write_batch


def image_classifier(make: Builder, application: Callable[..., keras.Model]) -> Recipe:
    model = application(weights=None, classifier_activation=None)
    calibrate(model, make.normal(4, 224, 224, 3, scale=50))
    return Recipe(
        lambda image: {"logits": model(image, training=False)},
        {"image": make.normal(1, 224, 224, 3, scale=50)},
        variables_of(model),
        tolerance=1e-3,
    )


def resnet50(make: Builder) -> Recipe:
    return image_classifier(make, keras.applications.ResNet50)


def mobilenet_v2(make: Builder) -> Recipe:
    return image_classifier(make, keras.applications.MobileNetV2)


def efficientnet_b0(make: Builder) -> Recipe:
    return image_classifier(make, keras.applications.EfficientNetB0)


def bert_base(make: Builder, any_length: bool = False) -> Recipe:
    words = make.variable("words", 30522, 768, scale=1)
    places = make.variable("places", 128, 768, scale=1)
    norm, pool = make.norm("norm", 768), make.dense("pool", 768, 768)
    blocks = [make.encoder_block(f"layer{i}", 768, 12) for i in range(12)]

    def encode(tokens: tf.Tensor, mask: tf.Tensor) -> Outputs:
        bias = (1.0 - tf.cast(mask, tf.float32))[:, None, None, :] * -1e4
        x = norm(
            tf.gather(words, tokens) + (places[: tf.shape(tokens)[1]] if any_length else places)
        )
        for block in blocks:
            x = block(x, bias)
        return {"sequence": x, "pooled": tf.tanh(pool(x[:, 0]))}

    mask = (np.arange(128) < 100).astype(np.int32)[None]
    inputs = {"tokens": make.ids(30522, 1, 128), "mask": mask}
    return Recipe(encode, inputs, make.variables, unknown_axes=1 + any_length)


def bert_base_any_length(make: Builder) -> Recipe:
    return bert_base(make, any_length=True)


def ranker(make: Builder) -> Recipe:
    tables = [make.variable(f"table{i}", 20000, 32, scale=0.3) for i in range(26)]
    bottom = [make.dense("bottom0", 13, 128), make.dense("bottom1", 128, 32)]
    top = [make.dense("top0", 27 * 27 + 32, 256), make.dense("top1", 256, 64)]
    head = make.dense("head", 64, 1)

    def rank(dense: tf.Tensor, sparse: tf.Tensor) -> Outputs:
        x = tf.math.log(1.0 + tf.abs(dense))
        for layer in bottom:
            x = tf.nn.relu(layer(x))
        vectors = [tf.gather(table, sparse[:, i] % 20000) for i, table in enumerate(tables)]
        rows = tf.stack([x, *vectors], axis=1)
        pairs = tf.reshape(tf.matmul(rows, rows, transpose_b=True), [-1, 27 * 27])
        x = tf.concat([x, pairs], axis=1)
        for layer in top:
            x = tf.nn.relu(layer(x))
        return {"click": tf.sigmoid(head(x))}

    inputs = {"dense": make.normal(32, 13, scale=5), "sparse": make.ids(10**6, 32, 26)}
    return Recipe(rank, inputs, make.variables)


def tiny_mlp(make: Builder) -> Recipe:
    hidden = [keras.layers.Dense(128, "elu") for _ in range(3)]
    model = keras.Sequential([keras.Input((32,)), *hidden, keras.layers.Dense(5, "softmax")])
    return Recipe(lambda x: {"scores": model(x)}, {"x": make.normal(1, 32)}, variables_of(model))


def lstm_tagger(make: Builder) -> Recipe:
    words = keras.layers.Embedding(5000, 128, keras.initializers.RandomNormal(stddev=2.0))
    recurrent = [keras.layers.LSTM(256, return_sequences=True) for _ in range(2)]
    model = keras.Sequential([keras.Input((100,), dtype="int32"), words, *recurrent])
    model.add(keras.layers.Dense(17))
    return Recipe(
        lambda tokens: {"tags": model(tokens, training=False)},
        {"tokens": make.ids(5000, 4, 100)},
        variables_of(model),
    )


def train_mlp(make: Builder) -> Recipe:
    hidden = [make.dense("l0", 784, 512), make.dense("l1", 512, 512)]
    head, optimizer = make.dense("l2", 512, 10), keras.optimizers.Adam(1e-3, epsilon=1e-4)
    optimizer.build(make.variables)

    def step(x: tf.Tensor, y: tf.Tensor) -> Outputs:
        with tf.GradientTape() as tape:
            for layer in hidden:
                x = tf.nn.relu(layer(x))
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, head(x)))
        optimizer.apply(tape.gradient(loss, make.variables), make.variables)
        return {"loss": loss}

    state = [*make.variables, *(variable.value for variable in optimizer.variables)]
    inputs = {"x": make.normal(128, 784), "y": make.ids(10, 128)}
    # The first loss would be right even from an engine that froze the weights.
    return Recipe(step, inputs, state, tolerance=2e-3, calls=4)


def cwise_chain(make: Builder) -> Recipe:
    def chain(x: tf.Tensor, y: tf.Tensor) -> Outputs:
        gated = tf.tanh(x * y + 0.5) * tf.sigmoid(x)
        return {"r": gated + tf.math.rsqrt(y * y + 1.0) - tf.exp(-tf.abs(x))}

    return Recipe(chain, {"x": make.normal(512, 1023), "y": make.normal(512, 1023)})


def softmax_rows(make: Builder) -> Recipe:
    inputs = {"x": make.normal(1024, 1000, scale=3)}
    return Recipe(lambda x: {"r": tf.nn.softmax(x)}, inputs, tolerance=1e-7, rtol=1e-4)


def layer_norm(make: Builder) -> Recipe:
    norm = make.norm("norm", 768)
    return Recipe(lambda x: {"r": norm(x)}, {"x": make.normal(1024, 768)}, make.variables)


def reduce_rows_columns(make: Builder) -> Recipe:
    def reduce(x: tf.Tensor) -> Outputs:
        return {
            "rows": tf.reduce_sum(x * x, 1),
            "columns": tf.reduce_max(x, 0),
            "all": tf.reduce_mean(tf.abs(x)),
        }

    return Recipe(reduce, {"x": make.normal(2000, 1001)})


def transpose_add(make: Builder) -> Recipe:
    inputs = {"x": make.normal(8, 384, 500), "b": make.normal(8, 384)}
    return Recipe(lambda x, b: {"r": tf.transpose(x, [0, 2, 1]) + b[:, None, :]}, inputs)


GROUPS: dict[str, Sequence[Callable[[Builder], Recipe]]] = {
    "model": [
        resnet50,
        mobilenet_v2,
        efficientnet_b0,
        bert_base,
        ranker,
        tiny_mlp,
        lstm_tagger,
        train_mlp,
    ],
    "kernel": [cwise_chain, softmax_rows, layer_norm, reduce_rows_columns, transpose_add],
    "deployed": deployed.MODELS,
    "sizes": [bert_base_any_length],
}
BATCHES = {
    f"{build.__name__}_batch{size}": (build.__name__, size)
    for build in (resnet50, mobilenet_v2, bert_base)
    for size in (8, 32)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="cases or groups; by default all")
    options = parser.parse_args()
    known = {build.__name__ for builds in GROUPS.values() for build in builds}
    known |= {*GROUPS, "batch", *BATCHES}
    wanted = set(options.names) or known
    if wanted - known:
        parser.error(f"no such case or group: {', '.join(sorted(wanted - known))}")
    batches = {name: batch for name, batch in BATCHES.items() if wanted & {name, "batch"}}
    wanted |= {name for name, _ in batches.values() if not (options.folder / name).exists()}

    for group, builds in GROUPS.items():
        for build in builds:
            if wanted & {group, build.__name__}:
                build(Builder(build.__name__)).write(options.folder / build.__name__, group)
                print(build.__name__, flush=True)
    for name, (single, size) in batches.items():
        write_batch(options.folder / name, "batch", Case(options.folder / single), size)
        print(name, flush=True)


if __name__ == "__main__":
    main()
