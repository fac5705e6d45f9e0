"""Times the zoo's models on a PJRT plugin, beside the same models in JAX on its default device.

A call takes and gives NumPy arrays, so its time includes the transfers. Both engines multiply
in full float32. This fails if an answer of Headrace's is wrong. Run it with KERAS_BACKEND=jax.
"""

import argparse
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import cases
import headrace
import zoo
from jax_zoo import Named, bert, weights_of
from recipe import Builder
from timing import median_seconds, print_heading, print_row

Call = Callable[[Named], Named]


def dense_layers(x: Any, weights: Sequence[Any]) -> Any:
    """With a ReLU between each two."""
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = jax.nn.relu(x @ kernel + bias)
    return x @ weights[-2] + weights[-1]


def ranker(weights: Sequence[Any], inputs: Named) -> Named:
    tables, bottom, top = weights[:26], weights[26:30], weights[30:]
    x = jax.nn.relu(dense_layers(jnp.log(1 + jnp.abs(inputs["dense"])), bottom))
    vectors = [table[inputs["sparse"][:, i] % len(table)] for i, table in enumerate(tables)]
    rows = jnp.stack([x, *vectors], axis=1)
    pairs = (rows @ rows.mT).reshape(len(x), -1)
    return {"click": jax.nn.sigmoid(dense_layers(jnp.concatenate([x, pairs], axis=1), top))}


def train_mlp(case: cases.Case) -> Call:
    """A step of Adam, as Keras spells it."""

    def loss_of(weights: Sequence[Any], inputs: Named) -> Any:
        scores = jax.nn.log_softmax(dense_layers(inputs["x"], weights))
        return -jnp.take_along_axis(scores, inputs["y"][:, None], axis=1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state: Any, inputs: Named) -> Any:
        count, weights, means, squares = state
        loss, grads = jax.value_and_grad(loss_of)(weights, inputs)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        means = jax.tree.map(lambda m, g: m + 0.1 * (g - m), means, grads)
        squares = jax.tree.map(lambda v, g: v + 0.001 * (g * g - v), squares, grads)
        moves = jax.tree.map(lambda m, v: rate * m / (jnp.sqrt(v) + 1e-4), means, squares)
        return (count + 1, jax.tree.map(jnp.subtract, weights, moves), means, squares), loss

    weights = jax.device_put(weights_of(case)[:6])
    state = (jnp.float32(1), weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)))

    def call(inputs: Named) -> Named:
        nonlocal state
        state, loss = step(state, inputs)
        return {"loss": loss}

    return call


def with_weights(function: Callable[[Sequence[Any], Named], Named], case: cases.Case) -> Call:
    return functools.partial(jax.jit(function), jax.device_put(weights_of(case)))


def from_keras(case: cases.Case) -> Call:
    """The zoo's own recipe, for which Keras on JAX draws other weights."""
    function = getattr(zoo, case.name)(Builder(case.name)).function
    compiled: Call = jax.jit(lambda inputs: function(**inputs))
    return compiled


WRITTEN_IN_JAX: dict[str, Callable[[cases.Case], Call]] = {
    "bert_base": functools.partial(with_weights, bert),
    "ranker": functools.partial(with_weights, ranker),
    "train_mlp": train_mlp,
}


def check(engine: str, call: Call, case: cases.Case) -> None:
    answers = [call(case.arrays("inputs")) for _ in range(case.calls)]
    if problem := case.difference(answers[-1], case.arrays("expected")):
        sys.exit(f"{engine} gave a wrong answer for {case.name}: {problem}")


def milliseconds(case: cases.Case, plugin: Path, seconds: float) -> tuple[float, float]:
    """Headrace's and JAX's. Each has three turns, and its best counts."""
    model = headrace.load(case.model, device=f"pjrt:{plugin}")
    check("Headrace", lambda inputs: dict(model(**inputs)), case)
    in_jax = WRITTEN_IN_JAX.get(case.name, from_keras)(case)
    if case.name in WRITTEN_IN_JAX:
        check("JAX", in_jax, case)
    inputs = case.arrays("inputs")
    calls = (lambda: model(**inputs)), (lambda: jax.device_get(in_jax(inputs)))
    times = [median_seconds(call, seconds) * 1e3 for call in calls * 3]
    return min(times[0::2]), min(times[1::2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where zoo.py wrote the cases")
    parser.add_argument("plugin", type=Path)
    parser.add_argument("--only", default="model", help="the zoo's models, with commas between")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each turn")
    options = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "highest")

    title = f"Milliseconds a call, with JAX {jax.__version__} on {jax.devices()[0].device_kind}"
    print_heading(title, "Case", "Headrace", "JAX", "JAX / Headrace")
    for case in cases.find(options.folder, options.only.split(",")):
        own, peer = milliseconds(case, options.plugin, options.seconds)
        print_row(f"`{case.name}`", f"{own:.3f}", f"{peer:.3f}", f"{peer / own:.2f}")


if __name__ == "__main__":
    main()
