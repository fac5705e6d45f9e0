"""A SavedModel on the mesh x=2, for the tests of how its devices run and fail."""

import numpy as np
import tensorflow as tf
from tensorflow.dtensor.python import gen_dtensor_ops as dtensor

random = np.random.default_rng(0)
ROWS = np.float32(random.normal(size=(10, 4)))
UP, DOWN = np.float32(random.normal(size=(2, 301, 301)) / 16)
WINDOW = np.float32(random.normal(size=(5, 5, 3, 3)))


def relayout(x, *specs):
    layout = f"sharding_specs:{''.join(spec + ',' for spec in specs)} mesh:|x=2|*CPU"
    return dtensor.relayout(x, layout)


def unplaced(x, *_):
    return x


def mix(x, image, place=relayout):
    """Needs every collective, with blocks that are uneven and messages both small and large."""
    hidden = place(tf.tanh(x @ place(tf.constant(UP), "unsharded", "x")), "unsharded", "x")
    y = hidden @ place(tf.constant(DOWN), "x", "unsharded")
    z = place(tf.square(hidden), "unsharded", "x") @ place(tf.constant(-UP), "x", "unsharded")
    image = place(image, "unsharded", "x", "unsharded", "unsharded")
    return {
        "reduced": place(y, "unsharded", "unsharded"),
        "scattered": tf.sin(place(z, "x", "unsharded")),
        "moved": tf.cumsum(place(hidden, "x", "unsharded"), 1),
        "gathered": tf.cos(place(hidden, "unsharded", "unsharded")),
        "largest": tf.reduce_max(hidden),
        "convolved": tf.nn.conv2d(image, WINDOW, 1, "SAME"),
    }


class Sharded(tf.Module):
    def __init__(self):
        self.steps = tf.Variable(0.0, name="steps")
        self.totals = tf.Variable(tf.zeros([1001, 200]), name="totals")

    def look_up(self, ids):
        """An id beyond `ROWS` is an error on the one device that has it."""
        return {"rows": tf.gather(ROWS, relayout(ids, "x"))}

    def train(self, ids):
        """Counts a step on every device, if its ids are good, and adds 1 to each of the totals."""
        rows = self.look_up(ids)["rows"]
        with tf.control_dependencies([rows]):
            steps = self.steps.assign_add(1.0)
            self.totals.assign(relayout(self.totals + 1, "x", "unsharded"))
        # Each device contributes its own count, to as many elements as it has ids.
        return {"rows": rows, "steps": relayout(tf.cast(ids, tf.float32), "x") * 0 + steps}

    def spin(self, trips):
        """A loop with no collective."""
        x = relayout(tf.range(4.0) + tf.cast(trips, tf.float32), "x")
        for _ in tf.range(trips):
            x = tf.sin(x)
        return {"x": x}


def forking_graph(folder):
    """Gives y:0, with a collective only if the user op Choose gives a positive number."""

    def function(x):
        blocks = relayout(x, "x")
        is_taken = tf.negative(x, name="choose")[0] > 0
        return tf.cond(is_taken, lambda: tf.reduce_sum(blocks), lambda: 0.0)

    with tf.Graph().as_default() as graph:
        tf.identity(function(tf.compat.v1.placeholder(tf.float32, [4], "x")), "y")
    definition = graph.as_graph_def()
    (node,) = (node for node in definition.node if node.name == "choose")
    node.op = "Choose"
    node.attr.clear()
    (folder / "forking.pb").write_bytes(definition.SerializeToString())
    return folder / "forking.pb"


def save(folder):
    def signature(function, **specs):
        named = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()]
        return tf.function(function).get_concrete_function(*named)

    root = Sharded()
    signatures = {
        "mix": signature(
            lambda x, image: mix(x, image),
            x=([None, 301], tf.float32),
            image=([1, 11, 6, 3], tf.float32),
        ),
        "look_up": signature(root.look_up, ids=([None], tf.int32)),
        "train": signature(root.train, ids=([None], tf.int32)),
        "spin": signature(root.spin, trips=([], tf.int64)),
    }
    tf.saved_model.save(root, str(folder), signatures)
    return folder
