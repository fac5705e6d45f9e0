"""python -m from_jax.with_orbax FOLDER

Exports a Flax model as Orbax's guide does, with TensorFlow's ops before and after it. The answers
are TensorFlow's.
"""

import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import tensorflow as tf
from orbax.export import ExportManager, JaxModule, ServingConfig

from from_jax.saved import record


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        x = nn.BatchNorm(use_running_average=True)(nn.Conv(8, (3, 3), 2)(inputs["image"]))
        x = nn.avg_pool(nn.max_pool(nn.relu(x), (2, 2), padding="SAME"), (2, 2), (2, 2))
        patches = nn.GroupNorm(2)(x).reshape(x.shape[0], -1, 8)
        words, present = nn.Embed(50, 8)(inputs["tokens"]), inputs["tokens"] > 0
        mask = nn.make_attention_mask(present, present)
        words = nn.LayerNorm()(words + nn.MultiHeadAttention(2)(words, mask=mask))
        words = words + nn.gelu(nn.MultiHeadAttention(2)(words, patches))
        return nn.Dense(5)(nn.RNN(nn.OptimizedLSTMCell(6))(words)[:, -1])


def prepare(image, tokens):
    return {"image": tf.cast(image, tf.float32) / 255, "tokens": tokens % 50}


def conclude(logits):
    return {"scores": tf.nn.softmax(logits), "label": tf.argmax(logits, -1)}


def inputs(batch, length):
    random = np.random.default_rng(batch)
    return {
        "image": random.integers(256, size=(batch, 12, 12, 3), dtype=np.uint8),
        "tokens": random.integers(-3, 4, (batch, length), np.int32),
    }


if __name__ == "__main__":
    folder, model = Path(sys.argv[1]), Classifier()
    calls = [inputs(3, 7), inputs(1, 20)]
    shapes = jax.eval_shape(
        model.init, jax.random.key(0), jax.tree.map(np.asarray, prepare(**calls[0]))
    )
    random = np.random.default_rng(0)
    variables = jax.tree.map(lambda it: np.float32(random.normal(0, 0.4, it.shape)), shapes)
    variables["batch_stats"] = jax.tree.map(abs, variables["batch_stats"])
    module = JaxModule(
        variables, model.apply, input_polymorphic_shape={"image": "b, ...", "tokens": "b, n"}
    )
    specs = [
        tf.TensorSpec([None, 12, 12, 3], tf.uint8, "image"),
        tf.TensorSpec([None, None], tf.int32, "tokens"),
    ]
    config = ServingConfig("serving_default", specs, prepare, conclude)
    ExportManager(module, [config]).save(str(folder))
    loaded = tf.saved_model.load(str(folder))
    record(folder, [(call, loaded.signatures["serving_default"](**call)) for call in calls])
