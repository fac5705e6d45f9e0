"""Restores the checkpoint from train.cpp in TensorFlow, and prints the same predictions.

build/venv/bin/python examples/training/restore.py build/rings build/rings-run/step-500
"""

import sys

import tensorflow as tf

PROBES = [[0.3, 0.4], [-1.0, 0.0], [0.0, 1.5], [0.53, -0.53]]


def predict(folder: str, prefix: str) -> None:
    model = tf.saved_model.load(folder)
    tf.train.Checkpoint(model).read(prefix).assert_consumed()
    rows = model.signatures["serving_default"](points=tf.constant(PROBES))["probabilities"]
    for (x, y), row in zip(PROBES, rows.numpy(), strict=True):
        print(f"({x:5.2f}, {y:5.2f}):", *(f"{probability:.6f}" for probability in row))


if __name__ == "__main__":
    predict(sys.argv[1], sys.argv[2])
