"""TensorFlow's ops for XLA, and modules that are damaged or that Headrace must refuse."""

import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
from cases import raised
from differential import MODES, Traced, compare, sample
from xla_calls import INPUTS, MODULE, call_module, every_op, serialized

X = sample("float32", 2)


def function(body, name="main", size="2"):
    return f"""func.func @{name}(%x: tensor<{size}xf32>) -> tensor<{size}xf32> {{
        {body.replace("T", f"tensor<{size}xf32>")}
        return %y : tensor<{size}xf32> }}"""


def test_every_op(tmp_path):
    traced = compare(every_op, INPUTS, tmp_path, tf.function(every_op, jit_compile=True))
    assert {
        op for op, test in raised.TESTED_ELSEWHERE.items() if test == Path(__file__).name
    } <= traced.ops


def test_tokens_are_no_inputs_or_outputs(tmp_path):
    module = """func.func @main(%token: K, %x: T) -> (K, T) {
        %new = stablehlo.create_token : K
        %both = stablehlo.after_all %token, %new : K
        %y = stablehlo.negate %x : T
        return %both, %y : K, T }""".replace("K", "!stablehlo.token").replace("T", "tensor<2xf32>")
    (result,) = Traced(lambda x: call_module(module, [x]), [X], tmp_path).run([X])
    np.testing.assert_array_equal(result, -X)


def test_a_large_constant_is_a_weight(tmp_path):
    values = sample("float32", 1000)
    body = f'%c = stablehlo.constant dense<"0x{values.tobytes().hex()}"> : T\n'
    module = function(body + "%y = stablehlo.add %x, %c : T", size="1000")
    traced = Traced(lambda x: call_module(module, [x]), [values], tmp_path)
    (result,) = traced.load(dump_ir=tmp_path / "ir")(values).values()
    np.testing.assert_array_equal(result, values * 2)
    dumps = [path.read_text() for path in (tmp_path / "ir").rglob("*-split-composites.mlir")]
    assert dumps and all("hr.weight" in dump and len(dump) < 4000 for dump in dumps)


def test_a_variable_that_a_module_hands_back_is_frozen(tmp_path):
    """The module takes a platform first. It keeps one variable, swaps two, and changes the last."""
    module = """func.func @main(%which: tensor<i32>, %a: T, %b: T, %c: T, %d: T) -> (T, T, T, T) {
        %y:3 = func.call @rotate(%c, %a, %b) : (T, T, T) -> (T, T, T)
        %sum = stablehlo.add %a, %d : T
        return %y#0, %y#2, %y#1, %sum : T, T, T, T }
    func.func private @rotate(%a: T, %b: T, %c: T) -> (T, T, T) { return %b, %c, %a : T, T, T }"""
    module = serialized(module.replace("T", "tensor<2xf32>"))
    root = tf.Module()
    root.state = [tf.Variable(X + i, name=name) for i, name in enumerate("abcd")]

    @tf.function(input_signature=[], autograph=False)
    def step():
        values = call_module(module, list(root.state), 4, platforms=["TPU", "CPU"])
        return {"y": tf.stack([v.assign(new) for v, new in zip(root.state, values, strict=True)])}

    tf.saved_model.save(root, str(tmp_path), step)
    model = headrace.load(tmp_path)
    assert sorted(model.variables.mutable) == ["b", "c", "d"]
    for _ in range(2):
        np.testing.assert_array_equal(model()["y"], step()["y"])


def test_a_shape_assertion_says_what_it_found(tmp_path):
    body = """%size = stablehlo.get_dimension_size %x, dim = 0 : (T) -> tensor<i32>
        %least = stablehlo.constant dense<3> : tensor<i32>
        %holds = stablehlo.compare GE, %size, %least : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.custom_call @shape_assertion(%holds, %size) {error_message = "b = {0} < 3",
            has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()
        %y = stablehlo.negate %x : T"""
    module = function(body, size="?")
    traced = Traced(lambda x: call_module(module, [x]), [X], tmp_path)
    for mode in ("exact", "symbolic"):
        np.testing.assert_array_equal(traced.run([np.ones(3, "f4")], mode)[0], [-1] * 3)
        with pytest.raises(headrace.InputError, match="b = 2 < 3"):
            traced.run([X], mode)
    unchecked = {"disabled_checks": ["shape_assertions"]}
    traced = Traced(lambda x: call_module(module, [x], **unchecked), [X], tmp_path)
    np.testing.assert_array_equal(traced.run([X])[0], -X)


NEGATE = function("%y = stablehlo.negate %x : T")
REFUSED = {
    "the target 'mine'": (function("%y = stablehlo.custom_call @mine(%x) : (T) -> T"), {}),
    "calls itself": (function("%y = func.call @main(%x) : (T) -> T"), {}),
    "8-bit floats": (
        function(
            "%z = stablehlo.convert %x : (T) -> tensor<2xf8E5M2>\n"
            "%y = stablehlo.convert %z : (tensor<2xf8E5M2>) -> T"
        ),
        {},
    ),
    "no function 'main'": (function("%y = stablehlo.negate %x : T", "other"), {}),
    "not MLIR bytecode": (NEGATE.encode(), {}),
    "is for CUDA and TPU": (NEGATE, {"platforms": ["CUDA", "TPU"]}),
    "the version 11": (NEGATE, {"version": 11}),
    "expected 3": (function("%y = stablehlo.negate %x : T", size="3"), {}),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_names_the_node_and_the_reason(reason, tmp_path):
    module, attrs = REFUSED[reason]
    traced = Traced(lambda x: call_module(module, [x], **attrs), [X], tmp_path)
    with pytest.raises(headrace.Error, match=f"node 'XlaCallModule'.*{reason}"):
        traced.run([X])


def test_calls_that_multiply_are_limited(tmp_path):
    twice = "%z = func.call @f{0}(%x) : (T) -> T\n%y = func.call @f{0}(%z) : (T) -> T"
    functions = [function(twice.format(depth + 1), f"f{depth}") for depth in range(40)]
    module = "".join([function(twice.format(0)), *functions, NEGATE.replace("main", "f40")])
    traced = Traced(lambda x: call_module(module, [x]), [X], tmp_path)
    with pytest.raises(headrace.Error, match="nodes=1000"):
        traced.load(limits={"nodes": 1000})(X)


def test_a_damaged_module_is_answered_or_refused(tmp_path):
    traced = Traced(lambda x: call_module(MODULE, [x], 3), INPUTS[:1], tmp_path)
    graph, module = traced.path.read_bytes(), serialized(MODULE)
    dice, start, refused = random.Random(0), graph.index(module), 0
    for _ in range(100):
        damaged = bytearray(graph)
        damaged[start + dice.randrange(len(module))] = dice.choice([0, dice.randrange(40)])
        traced.path.write_bytes(damaged)
        try:
            traced.load(**MODES["evaluator"][0])(INPUTS[0])
        except (headrace.ModelError, headrace.UnsupportedError, headrace.InputError):
            refused += 1
    assert 20 < refused < 100
