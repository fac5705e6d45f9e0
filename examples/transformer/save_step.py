"""Exports an untrained Keras language model with its Adam step, for train_on_ranks.py to train.

python examples/transformer/save_step.py transformer
"""

import argparse
from typing import Any

import keras
import tensorflow as tf

WORDS = 32
HEADS = 4


def transformer(depth: int, width: int, length: int) -> keras.Model:
    layers = keras.layers
    tokens = keras.Input([length], dtype="int32")
    x = layers.Embedding(WORDS, width)(tokens)
    for _ in range(depth):
        y = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(HEADS, width // HEADS)(y, y, use_causal_mask=True)
        y = layers.Dense(4 * width, "relu")(layers.LayerNormalization()(x))
        x += layers.Dropout(0.1)(layers.Dense(width)(y))
    return keras.Model(tokens, layers.Dense(WORDS)(layers.LayerNormalization()(x)))


def export(folder: str, depth: int, width: int, length: int) -> None:
    keras.utils.set_random_seed(0)
    model = transformer(depth, width, length)
    optimizer = keras.optimizers.Adam(0.01, name="adam")
    optimizer.build(model.trainable_variables)

    def train(tokens: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            logits = model(tokens[:, :-1], training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tokens[:, 1:], logits)
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return {"loss": loss, "step": tf.identity(optimizer.iterations)}

    def predict(tokens: Any) -> dict[str, Any]:
        return {"next": tf.argmax(model(tokens)[:, -1], -1)}

    # The batch is left unknown, and nothing here names a mesh.
    signatures = {
        "train": tf.function(train, input_signature=[tf.TensorSpec([None, length + 1], tf.int32)]),
        "predict": tf.function(predict, input_signature=[tf.TensorSpec([None, length], tf.int32)]),
    }
    root = tf.Module()
    root.state = [variable.value for variable in model.variables + optimizer.variables]
    tf.saved_model.save(root, folder, signatures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--depth", type=int, default=1)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--length", type=int, default=16)
    export(**vars(parser.parse_args()))
