"""Trains the example model, which tells which of three spiral arms a point lies on.

Rewrites model/, inputs.json and expected.json (TensorFlow's answer) beside this script.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf

HERE = Path(__file__).parent
ARMS = 3
WIDTHS = {"hidden1": (2, 16), "hidden2": (16, 16), "scores": (16, ARMS)}

Floats = npt.NDArray[np.float64]
Labels = npt.NDArray[np.int64]


def on_arm(arm: Labels, radius: Floats) -> Floats:
    angle = 2 * np.pi * arm / ARMS + 5 * radius
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def sample(rng: np.random.Generator, count: int) -> tuple[tf.Tensor, Labels]:
    arms = rng.integers(0, ARMS, count)
    points = on_arm(arms, rng.uniform(0.05, 1, count)) + rng.normal(0, 0.04, (count, 2))
    return tf.constant(points, tf.float32), arms


def new_classifier(rng: np.random.Generator) -> tf.Module:
    model = tf.Module()
    model.layers = [
        [
            tf.Variable(
                rng.normal(0, rows**-0.5, (rows, columns)), dtype=tf.float32, name=f"{name}/kernel"
            ),
            tf.Variable(tf.zeros(columns), name=f"{name}/bias"),
        ]
        for name, (rows, columns) in WIDTHS.items()
    ]
    return model


def logits(model: tf.Module, x: tf.Tensor) -> tf.Tensor:
    for name, (kernel, bias) in zip(WIDTHS, model.layers, strict=True):
        with tf.name_scope(name):
            x = tf.nn.bias_add(tf.matmul(x, kernel), bias)
            if name != "scores":
                x = tf.nn.relu(x)
    return x


def train(model: tf.Module, points: tf.Tensor, arms: Labels) -> None:
    optimizer = tf.keras.optimizers.Adam(0.01)

    def step() -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(arms, logits(model, points))
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.variables), model.variables)

    traced_step = tf.function(step, autograph=False)
    for _ in range(600):
        traced_step()


def main() -> None:
    rng = np.random.default_rng(0)
    model = new_classifier(rng)
    train(model, *sample(rng, 1500))
    points, arms = sample(rng, 1000)
    print(f"accuracy on new points: {np.mean(np.argmax(logits(model, points), 1) == arms):.1%}")

    def classify(points: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(logits(model, points))}

    signature = tf.function(classify, autograph=False).get_concrete_function(
        tf.TensorSpec([None, 2], tf.float32, "points")
    )
    shutil.rmtree(HERE / "model", ignore_errors=True)
    tf.saved_model.save(model, str(HERE / "model"), signature)

    one_on_each_arm = on_arm(np.arange(ARMS), np.full(ARMS, 0.15)).round(2).tolist()
    answer = signature(tf.constant(one_on_each_arm, tf.float32))["probabilities"].numpy().tolist()
    (HERE / "inputs.json").write_text(json.dumps({"inputs": {"points": one_on_each_arm}}) + "\n")
    (HERE / "expected.json").write_text(json.dumps({"outputs": {"probabilities": answer}}) + "\n")


if __name__ == "__main__":
    main()
