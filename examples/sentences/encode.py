"""Loads a pretrained sentence encoder into TensorFlow, and checks Headrace's answers against it.

    build/venv/bin/python examples/sentences/encode.py [SENTENCE ...]

The weights (90 MB) are downloaded from https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2.
That model is the work of the Sentence Transformers project, under the Apache License 2.0.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import headrace

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "A man is playing the guitar on stage.",
    "The musician performs a song for the crowd.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing more expensive, for the third time in a year.",
    "A cat sleeps on the windowsill.",
    "The kitten is taking a nap in the sun.",
]


class Encoder:
    """BERT, then the mean over the tokens, scaled to length 1."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Any]) -> None:
        self.config = config
        self.weights = {
            name: tf.Variable(value, name=name.replace(".", "/"))
            for name, value in weights.items()
            if value.dtype == np.float32 and not name.startswith("pooler")
        }

    def dense(self, x: Any, name: str) -> Any:
        kernel, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return tf.matmul(x, kernel, transpose_b=True) + bias

    def normalize(self, x: Any, name: str) -> Any:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        x = (x - mean) * tf.math.rsqrt(variance + self.config["layer_norm_eps"])
        return x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]

    def attend(self, x: Any, mask: Any, name: str) -> Any:
        heads = self.config["num_attention_heads"]
        width = self.config["hidden_size"] // heads
        split = [tf.shape(x)[0], tf.shape(x)[1], heads, width]
        query, key, value = (
            tf.transpose(tf.reshape(self.dense(x, f"{name}.{part}"), split), [0, 2, 1, 3])
            for part in ("query", "key", "value")
        )
        scores = tf.matmul(query, key, transpose_b=True) / width**0.5
        attention = tf.nn.softmax(scores + (mask[:, None, None, :] - 1) * 1e9)
        return tf.reshape(tf.transpose(attention @ value, [0, 2, 1, 3]), tf.shape(x))

    def encode(self, ids: Any, mask: Any) -> dict[str, Any]:
        x = tf.gather(self.weights["embeddings.word_embeddings.weight"], ids)
        x += self.weights["embeddings.position_embeddings.weight"][: tf.shape(ids)[1]]
        x += self.weights["embeddings.token_type_embeddings.weight"][0]
        x = self.normalize(x, "embeddings")
        for index in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            mixed = self.attend(x, mask, f"{layer}.attention.self")
            x += self.dense(mixed, f"{layer}.attention.output.dense")
            x = self.normalize(x, f"{layer}.attention.output")
            wide = tf.nn.gelu(self.dense(x, f"{layer}.intermediate.dense"))
            x = self.normalize(x + self.dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        return {"embeddings": tf.math.l2_normalize(tf.reduce_sum(x * mask[:, :, None], 1), -1)}

    def save(self, folder: str) -> None:
        root = tf.Module()
        root.weights = self.weights
        specs = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None], tf.float32)]
        tf.saved_model.save(root, folder, tf.function(self.encode, specs, autograph=False))


def tokenize(sentences: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None
    compiled = tokenizer.compile()
    rows = [compiled.encode(sentence).ids for sentence in sentences]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int32)
    mask = np.zeros(ids.shape, np.float32)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        mask[index, : len(row)] = 1
    return {"ids": ids, "mask": mask}


def main(sentences: list[str]) -> None:
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    encoder = Encoder(config, load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    inputs = tokenize(sentences)
    expected = encoder.encode(**inputs)["embeddings"].numpy()
    with tempfile.TemporaryDirectory() as folder:
        encoder.save(folder)
        embeddings = headrace.load(folder)(inputs)["embeddings"]

    similarity = embeddings @ embeddings.T
    np.fill_diagonal(similarity, -1)
    for sentence, row in zip(sentences, similarity, strict=True):
        print(f"{sentence}\n  nearest ({row.max():.2f}): {sentences[row.argmax()]}")
    print(f"largest difference from TensorFlow: {np.abs(embeddings - expected).max():.1e}")
    np.testing.assert_allclose(embeddings, expected, atol=1e-5)


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
