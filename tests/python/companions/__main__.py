"""Compares Headrace with the real tensorflow_text and YDF, or records their answers."""

import argparse
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace
from companions import RECORDING, assert_same, write_calls
from companions.forest_models import ForestModels, examples, learners, training_data
from companions.text_models import TextModels
from companions.texts import every_sign, texts
from programs import run

# For each kind, its models and its seeded inputs.
KINDS = {
    "text": (TextModels, lambda count, seed: {"text": texts(count, seed)}),
    "forests": (ForestModels, examples),
}
# The real fast SentencePiece overflows at 2**15 tokens.
BATCH = 500


def save(kind, folder, is_small):
    """Returns the models, and for each signature the function that gives TensorFlow's answer."""
    (folder / "scratch").mkdir(exist_ok=True)
    models = KINDS[kind][0](folder / "scratch", is_small)

    def signature(function):
        def flattened(**inputs):
            results = function(inputs["text"]) if kind == "text" else function(**inputs)
            tensors = tf.nest.flatten(results, expand_composites=True)
            return {f"y{index:03}": tf.identity(it) for index, it in enumerate(tensors)}

        return tf.function(flattened, autograph=False).get_concrete_function(**models.specs())

    signatures = {name: signature(it) for name, it in (models.functions | models.others).items()}
    tf.saved_model.save(models, str(folder / kind), signatures)
    return models, signatures | {name: signature(it) for name, it in models.references.items()}


def answer(signature, inputs):
    outputs = signature(**{name: tf.constant(it, it.dtype) for name, it in inputs.items()})
    return {name: np.asarray(it.numpy(), it.dtype.as_numpy_dtype) for name, it in outputs.items()}


def record(folder):
    for kind, (_, draw) in KINDS.items():
        models, signatures = save(kind, folder, is_small=True)
        inputs = draw(61, 1)
        outputs = {name: answer(signatures[name], inputs) for name in models.functions}
        write_calls(folder / f"{kind}.json", {"inputs": inputs, "outputs": outputs})
        for name, contents in models.parts.items():
            (folder / name).write_bytes(contents)
    shutil.rmtree(folder / "scratch")
    with tarfile.open(RECORDING, "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name)


def compare(kind, count, folder):
    models, signatures = save(kind, folder, is_small=False)
    # People load a model and save it again, as TF Hub's are.
    again = tf.saved_model.load(str(folder / kind))
    tf.saved_model.save(again, str(folder / "again"), dict(again.signatures))
    model = headrace.load(folder / "again", specialize="never")
    model.compile(folder / "model.hrx")
    compiled = headrace.load(folder / "model.hrx")

    (check_exports if kind == "text" else check_ydf_export)(
        signatures, KINDS[kind][1](50, 0), folder
    )
    sizes = [1, 7, 9, 30, *[BATCH] * (count // BATCH)]
    batches = {f"seed {seed}": KINDS[kind][1](size, seed) for seed, size in enumerate(sizes, 1)}
    signs = every_sign() if kind == "text" else []
    for first in range(0, len(signs), BATCH):
        batches[f"signs from {first}"] = {"text": signs[first : first + BATCH]}
    differences = {}
    for index, (batch, inputs) in enumerate(batches.items()):
        for name in (it for it in models.functions if it not in differences):
            wanted = answer(signatures[name], inputs)
            try:
                for ours in (model, compiled) if index < 5 else (compiled,):
                    assert_same(ours.signatures[name](inputs), wanted, name)
            except (AssertionError, headrace.Error) as difference:
                differences[name] = f"{name}, {batch}: {difference}"
    if differences:
        sys.exit("\n".join(differences.values()))
    print(f"{len(models.functions)} signatures agree on {sum(sizes) + len(signs)} rows")


def check_exports(signatures, inputs, folder):
    """What Headrace exports runs in TensorFlow."""
    command = Path(headrace.__file__).parents[2] / "bin" / "headrace"
    for name in ("split", "wordpiece", "pieces", "sequences"):
        flags = ["--signature", name, "--to", "savedmodel", "--output", folder / name]
        run(command, "export", folder / "text", *flags)
        exported = tf.saved_model.load(str(folder / name))
        assert_same(
            answer(exported.signatures[name], inputs), answer(signatures[name], inputs), name
        )


def check_ydf_export(_, inputs, folder):
    """YDF's own way to make a SavedModel."""
    model = learners(is_small=True)["boosted_focal"].train(training_data())
    model.to_tensorflow_saved_model(str(folder / "own"), mode="tf", servo_api=True)
    theirs, ours = tf.saved_model.load(str(folder / "own")), headrace.load(folder / "own")
    inputs = {name: inputs[name] for name in ours.inputs} | {"flag": inputs["flag"] > 0}
    assert_same(ours(inputs), answer(theirs.signatures["serving_default"], inputs), "YDF's export")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("record")
    comparing = actions.add_parser("compare")
    comparing.add_argument("kind", choices=KINDS)
    comparing.add_argument("rows", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.action == "record":
            record(Path(folder))
        else:
            compare(options.kind, options.rows, Path(folder))


if __name__ == "__main__":
    main()
