"""Writes ResNet-50 and BERT as JAX exports them, as case folders beside their twins from zoo.py.

Each has its twin's weights, inputs and expected answer, and in `jax.pickle` the same function and
weights for JAX itself to run. Run this with build/jax on PYTHONPATH, and with KERAS_BACKEND=jax.
"""

import argparse
import json
import pickle
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

from cases import Array, Case

HEADS, BLOCKS = 12, 12
Named = dict[str, Any]


def weights_of(twin: Case) -> list[Array]:
    """In the order in which its recipe made them."""
    reader = tf.train.load_checkpoint(str(twin.model / "variables" / "variables"))
    count = sum(key.startswith("state/") for key in reader.get_variable_to_shape_map())
    return [reader.get_tensor(f"state/{i}/.ATTRIBUTES/VARIABLE_VALUE") for i in range(count)]


def specs_of(twin: Case) -> dict[str, tf.TensorSpec]:
    inputs = twin.arrays("inputs")
    return {name: tf.TensorSpec([None, *x.shape[1:]], x.dtype, name) for name, x in inputs.items()}


def save_for_jax(function: Callable[..., Named], weights: Any, twin: Case, folder: Path) -> None:
    exported = jax.export.export(jax.jit(function))(weights, twin.arrays("inputs"))
    with (folder / "jax.pickle").open("wb") as file:
        pickle.dump((exported.serialize(), jax.device_get(weights)), file)


def export_keras(model: keras.Model, variables: Sequence[Any], twin: Case, folder: Path) -> None:
    for variable, value in zip(variables, weights_of(twin), strict=True):
        variable.assign(value.reshape(variable.shape))
    model.export(folder / "model", verbose=False, input_signature=[specs_of(twin)])
    groups = model.trainable_variables, model.non_trainable_variables
    weights = [[variable.value for variable in group] for group in groups]
    save_for_jax(lambda own, inputs: model.stateless_call(*own, inputs)[0], weights, twin, folder)


def resnet50_keras_jax(twin: Case, folder: Path) -> None:
    image = keras.Input((224, 224, 3), name="image")
    inner = keras.applications.ResNet50(
        weights=None, input_tensor=image, classifier_activation=None
    )
    model = keras.Model({"image": image}, {"logits": inner.output})
    export_keras(model, inner.variables, twin, folder)


def bert_base_keras_jax(twin: Case, folder: Path) -> None:
    layers = keras.layers
    tokens, mask = (keras.Input((128,), dtype="int32", name=name) for name in ("tokens", "mask"))
    words, places = layers.Embedding(30522, 768), layers.Embedding(128, 768)
    norm, pool = layers.LayerNormalization(epsilon=1e-5), layers.Dense(768, "tanh")
    parts = [words, places, norm, pool]
    x = norm(words(tokens) + places(keras.ops.cumsum(keras.ops.ones_like(tokens), 1) - 1))
    for _ in range(BLOCKS):
        attention = layers.MultiHeadAttention(HEADS, 768 // HEADS)
        up, down = layers.Dense(4 * 768, "gelu"), layers.Dense(768)
        norm1, norm2 = (layers.LayerNormalization(epsilon=1e-5) for _ in range(2))
        x = norm1(x + attention(x, x, attention_mask=mask[:, None, :]))
        x = norm2(x + down(up(x)))
        parts += [attention, up, down, norm1, norm2]
    model = keras.Model({"tokens": tokens, "mask": mask}, {"sequence": x, "pooled": pool(x[:, 0])})
    export_keras(model, [variable for part in parts for variable in part.weights], twin, folder)


def bert(weights: Sequence[Any], inputs: Named) -> Named:
    """Spelled as Flax spells it."""
    words, places, *rest = weights
    norm, pool, *pairs = zip(rest[::2], rest[1::2], strict=True)

    def dense(x: Any, pair: Any) -> Any:
        return jnp.dot(x, pair[0]) + pair[1].reshape(1, 1, -1)

    def normalize(x: Any, pair: Any) -> Any:
        mean = x.mean(-1)
        variance = jnp.maximum(0.0, jnp.square(x).mean(-1) - jnp.square(mean))
        return (x - mean[..., None]) * (jax.lax.rsqrt(variance + 1e-5)[..., None] * pair[0]) + pair[
            1
        ]

    bias = jnp.where(inputs["mask"][:, None, None, :] > 0, 0.0, jnp.finfo(np.float32).min)
    x = normalize(jnp.take(words, inputs["tokens"], axis=0) + places, norm)
    for first in range(0, len(pairs), 8):
        *projections, out, up, down, norm1, norm2 = pairs[first : first + 8]
        query, key, value = (dense(x, it).reshape(*x.shape[:2], HEADS, -1) for it in projections)
        scores = jnp.einsum("...qhd,...khd->...hqk", query / query.shape[-1] ** 0.5, key)
        mixed = jnp.einsum("...hqk,...khd->...qhd", jax.nn.softmax(scores + bias), value)
        x = normalize(x + dense(mixed.reshape(x.shape), out), norm1)
        x = normalize(x + dense(jax.nn.gelu(dense(x, up), approximate=False), down), norm2)
    return {"sequence": x, "pooled": jnp.tanh(x[:, 0] @ pool[0] + pool[1])}


def bert_base_jax2tf(twin: Case, folder: Path) -> None:
    root, weights = tf.Module(), weights_of(twin)
    root.state = [tf.Variable(value) for value in weights]
    converted = jax2tf.convert(bert, polymorphic_shapes=[None, "batch, _"], with_gradient=False)
    function = tf.function(lambda **inputs: converted(list(root.state), inputs), autograph=False)
    signature = function.get_concrete_function(**specs_of(twin))
    tf.saved_model.save(root, str(folder / "model"), signature)
    save_for_jax(bert, weights, twin, folder)


TWINS: dict[Callable[[Case, Path], None], str] = {
    resnet50_keras_jax: "resnet50",
    bert_base_keras_jax: "bert_base",
    bert_base_jax2tf: "bert_base",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py wrote the cases")
    options = parser.parse_args()
    for export, name in TWINS.items():
        twin, folder = Case(options.folder / name), options.folder / export.__name__
        shutil.rmtree(folder, ignore_errors=True)
        export(twin, folder)
        for file in ("inputs.npz", "expected.npz"):
            shutil.copy(twin.folder / file, folder)
        about = twin.about | {"group": "jax", "twin": name}
        (folder / "case.json").write_text(json.dumps(about, indent=1) + "\n")
        print(folder.name, flush=True)


if __name__ == "__main__":
    main()
