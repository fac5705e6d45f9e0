"""Exports an untrained classifier with a training step, for train.cpp to train.

build/venv/bin/python examples/training/export.py build/rings
"""

import sys
from typing import Any

import tensorflow as tf

SIZES = [2, 32, 32, 3]
RATE = 0.05
MOMENTUM = 0.9


def export(folder: str) -> None:
    model = tf.Module()
    model.weights = []
    for layer, shape in enumerate(zip(SIZES, SIZES[1:], strict=False)):
        kernel = tf.random.stateless_normal(shape, [layer, 0], stddev=(2 / shape[0]) ** 0.5)
        model.weights.append(tf.Variable(kernel, name=f"layer{layer}/kernel"))
        model.weights.append(tf.Variable(tf.zeros(shape[1]), name=f"layer{layer}/bias"))
    model.velocities = [tf.Variable(tf.zeros_like(w), name="velocity") for w in model.weights]

    def logits(points: Any) -> Any:
        x = points @ model.weights[0] + model.weights[1]
        for kernel, bias in zip(model.weights[2::2], model.weights[3::2], strict=True):
            x = tf.nn.relu(x) @ kernel + bias
        return x

    def predict(points: Any) -> dict[str, Any]:
        return {"probabilities": tf.nn.softmax(logits(points))}

    def train(points: Any, labels: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits(points))
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, model.weights)
        for weight, velocity, gradient in zip(
            model.weights, model.velocities, gradients, strict=True
        ):
            velocity.assign(MOMENTUM * velocity - RATE * gradient)
            weight.assign_add(velocity)
        return {"loss": loss}

    points, labels = tf.TensorSpec([None, 2], tf.float32), tf.TensorSpec([None], tf.int32)
    signatures = {
        "serving_default": tf.function(predict, input_signature=[points]),
        "train": tf.function(train, input_signature=[points, labels]),
    }
    tf.saved_model.save(model, folder, signatures)


if __name__ == "__main__":
    export(sys.argv[1])
