"""Converts a case's model for a peer, and keeps the result in the case.

A form is a file's suffix, such as `dynamic.optimized.onnx`. The shapes are fixed to those of the
case's inputs unless it is `dynamic`, and `optimized` is by ONNX Runtime's tool for transformers.
"""

import argparse
import collections
import importlib.metadata
import os
from pathlib import Path
from typing import Any

import numpy as np

from cases import Case

CONVERTERS = {
    "tflite": ["tensorflow-cpu"],
    "onnx": ["tensorflow-cpu", "tf2onnx"],
    "optimized.onnx": ["tensorflow-cpu", "tf2onnx", "onnxruntime"],
}
CONVERTERS |= {f"dynamic.{form}": packages for form, packages in CONVERTERS.items()}


def converted_path(case: Case, form: str) -> Path:
    """Its name has the converters' versions, so that an upgrade converts again."""
    versions = "-".join(map(importlib.metadata.version, CONVERTERS[form]))
    return case.folder / f"model-{versions}.{form}"


def replace_erfc(graph: Any) -> None:
    """Spells erfc(y), which ONNX lacks though tf2onnx writes it, as erf(-y) + 1.

    In tf.nn.gelu, y is -x * c. That becomes erf(x / (1 / c)) + 1, which the peers fuse as a GELU.
    """
    from onnx import helper, numpy_helper

    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def constant(name: str, value: float) -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
        return name

    uses = collections.Counter(name for node in graph.node for name in node.input)
    uses.update(output.name for output in graph.output)
    bypassed: set[str] = set()

    def negation_of(value: str, name: str) -> Any:
        product = makers.get(value)
        if product and product.op_type == "Mul" and product.input[1] in constants:
            negation = makers.get(product.input[0])
            factor = numpy_helper.to_array(constants[product.input[1]])
            if negation and negation.op_type == "Neg" and factor.size == 1:
                if uses[value] == uses[product.input[0]] == 1:
                    bypassed.update([value, product.input[0]])
                divisor = constant(f"{name}/divisor", 1 / factor.item())
                return helper.make_node("Div", [negation.input[0], divisor], [name])
        return helper.make_node("Neg", [value], [name])

    nodes = []
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        negated, erf = f"{node.name}/negated", f"{node.name}/erf"
        nodes.append(negation_of(node.input[0], negated))
        nodes.append(helper.make_node("Erf", [negated], [erf]))
        nodes.append(helper.make_node("Add", [erf, constant(f"{erf}/one", 1)], node.output))
    del graph.node[:]
    graph.node.extend(node for node in nodes if bypassed.isdisjoint(node.output))


def replace_update_slices(graph: Any) -> None:
    """Spells XLA's update of a slice, which Hugging Face's `generate` has, with ONNX's own ops."""
    from onnx import TensorProto, helper

    nodes: list[Any] = []

    def add(op: str, *inputs: str, **attributes: object) -> str:
        result = f"{graph.name}/update_slice/{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [result], None, None, None, None, **attributes))
        return result

    for node in graph.node:
        if node.op_type != "XlaDynamicUpdateSlice":
            nodes.append(node)
            continue
        whole, part, starts = node.input
        before, shape = add("Cast", starts, to=TensorProto.INT64), add("Shape", part)
        after = add("Sub", add("Sub", add("Shape", whole), shape), before)
        padding = add("Concat", before, after, axis=0)
        one = helper.make_tensor("one", TensorProto.FLOAT, [1], [1])
        marks = add("Pad", add("ConstantOfShape", shape, value=one), padding)
        inputs = [add("Cast", marks, to=TensorProto.BOOL), add("Pad", part, padding), whole]
        nodes.append(helper.make_node("Where", inputs, node.output))
    del graph.node[:]
    graph.node.extend(nodes)


def mend(graph: Any) -> None:
    """Replaces the ops that tf2onnx passes on though ONNX lacks them, also inside loops."""
    for body in (it.g for node in graph.node for it in node.attribute if it.HasField("g")):
        mend(body)
    replace_erfc(graph)
    replace_update_slices(graph)


def traced(case: Case, is_dynamic: bool = False) -> tuple[Any, Any]:
    """The signature as a tf.function, and the loaded model, which owns its variables."""
    import tensorflow as tf

    loaded = tf.saved_model.load(str(case.model))
    _, declared = loaded.signatures["serving_default"].structured_input_signature
    specs = {
        name: tf.TensorSpec(declared[name].shape if is_dynamic else array.shape, array.dtype, name)
        for name, array in case.arrays("inputs").items()
    }

    def call(*tensors: tf.Tensor) -> Any:
        return loaded.signatures["serving_default"](**dict(zip(specs, tensors, strict=True)))

    return tf.function(call, input_signature=list(specs.values()), autograph=False), loaded


def litert_converter(case: Case, in_integers: bool, is_dynamic: bool = False) -> Any:
    import tensorflow as tf

    function, loaded = traced(case, is_dynamic)
    functions = [function.get_concrete_function()]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(functions, loaded)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if in_integers else []
    return converter


def to_onnx(case: Case, is_dynamic: bool) -> Any:
    # Each pass of tf2onnx copies the graph, which takes 18 GB for BERT. Without its backups, and
    # with the protobuf that shares bytes between messages, the weights are not copied.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    import tf2onnx

    function, _loaded = traced(case, is_dynamic)
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=18)
    mend(model.graph)
    # Tensors that the function captured come last among the inputs, though they were folded.
    del model.graph.input[len(function.input_signature) :]
    return model


def convert(case: Case, form: str) -> bytes:
    is_dynamic = form.startswith("dynamic")
    if form.endswith("tflite"):
        # LiteRT runs a model that arrives quantized on integers only if it is asked to.
        return bytes(litert_converter(case, case.group == "quantized", is_dynamic).convert())
    if "optimized" not in form:
        return bytes(to_onnx(case, is_dynamic).SerializeToString())

    from onnxruntime.transformers.optimizer import optimize_model

    source = converted(case, form.replace("optimized.", ""))
    return bytes(optimize_model(str(source), "bert_tf").model.SerializeToString())


def converted(case: Case, form: str) -> Path:
    target = converted_path(case, form)
    if not target.exists():
        partial = target.with_suffix(".partial")
        partial.write_bytes(convert(case, form))
        partial.replace(target)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("form", choices=CONVERTERS)
    options = parser.parse_args()
    converted(Case(options.case), options.form)


if __name__ == "__main__":
    main()
