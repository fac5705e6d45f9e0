"""Converts a case's model for a peer, with its shapes fixed, and keeps the result in the case."""

import argparse
import importlib.metadata
from pathlib import Path
from typing import Any

from cases import Case

CONVERTERS = {"tflite": ["tensorflow-cpu"], "onnx": ["tensorflow-cpu", "tf2onnx"]}


def converted_path(case: Case, form: str) -> Path:
    """Its name has the converters' versions, so that an upgrade converts again."""
    versions = "-".join(map(importlib.metadata.version, CONVERTERS[form]))
    return case.folder / f"model-{versions}.{form}"


def convert(case: Case, form: str) -> bytes:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(case.model))
    specs = {
        name: tf.TensorSpec(array.shape, array.dtype, name)
        for name, array in case.arrays("inputs").items()
    }

    def call(*tensors: tf.Tensor) -> Any:
        return loaded.signatures["serving_default"](**dict(zip(specs, tensors, strict=True)))

    function = tf.function(call, input_signature=list(specs.values()), autograph=False)
    if form == "tflite":
        functions = [function.get_concrete_function()]
        return bytes(tf.lite.TFLiteConverter.from_concrete_functions(functions, loaded).convert())

    import tf2onnx

    model, _ = tf2onnx.convert.from_function(function, list(specs.values()), opset=18)
    return bytes(model.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("form", choices=CONVERTERS)
    options = parser.parse_args()
    case = Case(options.case)
    target = converted_path(case, options.form)
    partial = target.with_suffix(".partial")
    partial.write_bytes(convert(case, options.form))
    partial.replace(target)


if __name__ == "__main__":
    main()
