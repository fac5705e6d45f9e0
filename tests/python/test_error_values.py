"""An error gives the values that caused it, however the model is run."""

import numpy as np
import pytest
import tensorflow as tf

import differential
import headrace


def ints(*values):
    return np.int32(values)


def floats(*shape):
    return np.ones(shape, np.float32)


def out_of_range(index, size):
    return f"the index {index} is out of range for an axis of size {size}"


def many_indices():
    """Enough for several vectors and tasks, with the first bad one in the middle of a vector."""
    indices = np.zeros(100_003, np.int32)
    indices[[40_005, 40_006, 90_000]] = [71, 70, 9]
    return indices


def gather_nd(depth):
    return lambda x, indices: tf.gather_nd(x, tf.reshape(indices, [-1, depth]))


def read_element(x, index):
    return tf.TensorArray(tf.float32, size=0, dynamic_size=True).unstack(x).read(index[0])


def sum_rows(x, count):
    def step(i, total):
        return i + 1, total + x[i]

    return tf.while_loop(lambda i, _: i < count[0], step, [0, x[0]])[1]


def cross_entropy(logits, labels):
    return tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels).loss


def crop(images, boxes, owners):
    return tf.image.crop_and_resize(images, boxes, owners, [2, 2])


def positives(x):
    return tf.boolean_mask(x, x > 0)


# A function, its inputs, and a part of its error.
CASES = {
    "rows": (tf.gather, [floats(5, 16), ints(0, 7)], out_of_range(7, 5)),
    "negative": (tf.gather, [floats(5), ints(0, 1, -4)], out_of_range(-4, 5)),
    "wide": (tf.gather, [floats(5), np.int64([2**40])], out_of_range(2**40, 5)),
    "first": (tf.gather, [floats(5), many_indices()], out_of_range(71, 5)),
    "gather_nd": (gather_nd(2), [floats(3, 100), ints([0, 0], [1, 104])], out_of_range(104, 100)),
    "gather_nd_rows": (gather_nd(1), [floats(3, 4), ints([0], [8])], out_of_range(8, 3)),
    "scatter_nd": (
        tf.tensor_scatter_nd_add,
        [floats(3, 4), ints([0, 0], [-2, 1]), floats(2)],
        out_of_range(-2, 3),
    ),
    "segments": (
        lambda x, ids: tf.math.unsorted_segment_sum(x, ids, 4),
        [floats(3, 2), ints(0, -1, 6)],
        out_of_range(6, 4),
    ),
    "order": (tf.math.segment_sum, [floats(4), ints(0, 3, 1, 0)], "1 comes after 3"),
    "bins": (
        lambda x: tf.raw_ops.DenseBincount(input=x, size=4, weights=floats(0)),
        [ints(9, -3)],
        out_of_range(-3, 4),
    ),
    "labels": (cross_entropy, [floats(2, 10), ints(3, 12)], out_of_range(12, 10)),
    "boxes": (crop, [floats(2, 4, 4, 1), floats(1, 4), ints(5)], out_of_range(5, 2)),
    "permutation": (tf.math.invert_permutation, [ints(0, 2, 2)], "lacks the index 1"),
    "power": (tf.pow, [ints(2, 2, 2), ints(1, -6, 2)], "negative power: -6"),
    "slice": (
        lambda x, i: x[:, i[0]],
        [floats(2, 3), ints(-5)],
        "index -5 is out of range in dimension 1, of size 3",
    ),
    "loop": (
        sum_rows,
        [floats(3, 2), ints(4)],
        "index 3 is out of range in dimension 0, of size 3",
    ),
    "list": (read_element, [floats(3, 2), ints(8)], "index 8 is out of range for a list of 3"),
    "broadcast": (tf.add, [floats(2, 3), floats(5, 4)], "shapes [2, 3] and [5, 4] do not"),
    "multiply": (tf.matmul, [floats(2, 3), floats(4, 5)], "the shapes [2, 3] and [4, 5]"),
    "reshape": (
        lambda x: tf.reshape(x, [-1, 4]),
        [floats(2, 3)],
        "cannot reshape [2, 3], with 6 elements, to [-1, 4]",
    ),
    "reshape_to_input": (
        lambda x, shape: tf.reshape(x, [shape[0], shape[1]]),
        [floats(2, 3), ints(5, 7)],
        "cannot reshape [2, 3], with 6 elements, to [5, 7]",
    ),
    "late_reshape": (
        lambda x: tf.reshape(positives(x), [2, 2]),
        [floats(3)],
        "cannot reshape [3], with 3 elements, to [2, 2]",
    ),
    "broadcast_to": (
        lambda x, y: tf.broadcast_to(x, tf.shape(y)),
        [floats(2, 3), floats(2, 5)],
        "cannot broadcast [2, 3] to [2, 5]",
    ),
    "split": (lambda x: tf.split(x, [2, 2]), [floats(5)], "size 5 does not split into parts of"),
    "text": (
        lambda x: tf.debugging.check_numerics(x / 0, "{0} {{"),
        [floats(2)],
        "{0} {{: the tensor has",
    ),
}
FAILURES = (headrace.RunError, headrace.InputError)


def named(inputs):
    return {f"x{i}": x for i, x in enumerate(inputs)}


def error_of(function, *arguments, **keywords):
    with pytest.raises(FAILURES) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize("name", CASES)
def test_an_error_has_its_values(name, command, tmp_path):
    function, inputs, message = CASES[name]
    with pytest.raises((tf.errors.OpError, ValueError)):
        differential.eager(function, inputs)
    traced = differential.Traced(function, inputs, tmp_path)
    for mode in ["exact", "symbolic", "evaluator"]:
        assert message in error_of(traced.run, inputs, mode), mode

    path = tmp_path / "model.hrx"
    fetches = [f"--fetch={name}" for name in traced.fetch]
    command("compile", traced.path, *fetches, "--output", path)
    assert message in error_of(headrace.load(path), **named(inputs))


@pytest.mark.parametrize("name", ["rows", "negative", "gather_nd", "scatter_nd", "labels", "order"])
def test_on_a_mesh_the_bound_is_not_a_blocks(name, tmp_path):
    function, inputs, message = CASES[name]
    traced = differential.Traced(function, inputs, tmp_path)
    for axis in range(inputs[0].ndim):
        layout = ",".join("x" if i == axis else "unsharded" for i in range(inputs[0].ndim))
        model = traced.load(mesh="x=2", layouts={"x0": layout})
        assert message in error_of(model, **named(inputs)), layout


@pytest.mark.skipif(not differential.PLUGIN.exists(), reason="there is no PJRT plugin")
@pytest.mark.parametrize("name", ["rows", "negative", "gather_nd", "segments", "power", "loop"])
def test_on_a_device(name, tmp_path):
    function, inputs, message = CASES[name]
    assert message in error_of(
        differential.Traced(function, inputs, tmp_path).run, inputs, "device"
    )


def test_an_assumption_that_fails_describes_the_call(command, tmp_path):
    def broadcast_axes(x):
        return tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=[3, 4])[0]

    late = differential.Traced(lambda x: broadcast_axes(positives(x)), [floats(1)], tmp_path)
    message = r"does not handle this case: an operand of shape \[1, 1\] has a size of 1"
    with pytest.raises(headrace.UnsupportedError, match=message):
        late.run([floats(1)])

    early = differential.Traced(broadcast_axes, [floats(3, 1)], tmp_path)
    command("compile", early.path, "--output", tmp_path / "model.hrx")
    error = error_of(headrace.load(tmp_path / "model.hrx"), floats(3, 1))
    assert "no code for these sizes" in error and "an operand of shape [3, 1]" in error
