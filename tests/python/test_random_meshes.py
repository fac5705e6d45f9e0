"""Seeded random graphs, on random meshes with random layouts, against unsharded TensorFlow.

Each graph runs on several meshes, and every other one leaves sizes unknown.
HEADRACE_RANDOM_MESHES sets how many such runs there are.
"""

import math
import os
import random

import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import float_graphs as plain
import headrace
from differential import assert_same, sample

v1 = tf.compat.v1
SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 12, 13]
MOST_ELEMENTS = 5000
MESHES_PER_GRAPH = 5
RUNS = int(os.environ.get("HEADRACE_RANDOM_MESHES", 400))
CALLS = 2
OPTIMIZATIONS = ["add-first", "hoist", "reduce-scatter", "combine", "overlap"]


class Dice(random.Random):
    """Notes each step's shape, for a second graph from the same seed with unknown sizes."""

    def __init__(self, seed, shapes=None):
        super().__init__(seed)
        self.shapes, self.replayed = [], shapes and iter(shapes)

    def shape_of(self, x):
        self.shapes.append(next(self.replayed) if self.replayed else x.shape)
        return self.shapes[-1]


def values(dice, *shape):
    return sample("float32", *shape, seed=dice.randrange(99), low=-1, high=1)


def indices(dice, limit, *shape):
    return sample("int32", *shape, seed=dice.randrange(99), low=0, high=limit - 1)


def variable(dice, *shape):
    with tf.init_scope():
        return v1.Variable(values(dice, *shape), name="v", use_resource=True)


def mark(dice, x, shape, pool):
    """A place for a Relayout, which TensorFlow could not run."""
    return tf.identity(x, name=f"mark{len(shape)}")


def reshape(dice, x, shape, pool):
    left, sizes = math.prod(shape), []
    for _ in range(dice.randint(0, 3)):
        sizes.append(dice.choice([n for n in range(1, left + 1) if left % n == 0][:6]))
        left //= sizes[-1]
    return tf.reshape(x, dice.sample([*sizes, left], len(sizes) + 1))


def window(dice, x, shape, pool):
    starts = [dice.choice([0, dice.randrange(size)]) for size in shape]
    return x[tuple(slice(start, None, dice.choice([1, 1, 2, 3])) for start in starts)]


def dense(dice, x, shape, pool):
    columns = dice.choice(SIZES)
    kernel, bias = variable(dice, shape[-1], columns), variable(dice, columns)
    return tf.tensordot(x, kernel, 1) / shape[-1] + bias


def as_image(x, shape):
    if len(shape) < 5:
        return x[(None,) * (4 - len(shape)) + (...,)], (*[1] * (4 - len(shape)), *shape)
    return tf.reshape(x, [-1, *tf.unstack(tf.shape(x))[2:]]), (shape[0] * shape[1], *shape[2:])


def resize(dice, x, shape, pool):
    sizes = [dice.choice(SIZES[:6]), dice.choice(SIZES[:6])]
    return tf.image.resize(as_image(x, shape)[0], sizes, dice.choice(["bilinear", "nearest"]))


def draw(dice, x, shape, pool):
    seed = tf.cast(tf.reshape(pool[0][0], [-1])[0] > 0, "int32") + [dice.randrange(99), 1]
    kind = dice.choice([tf.random.stateless_uniform, tf.random.stateless_normal])
    return x + kind(tf.shape(x), seed)


def on_host(dice, x, shape, pool):
    """These would fail on a block's padding."""
    whole = tf.cast(x > 0.777, "int32") + indices(dice, 5, *shape)
    text = mark(dice, tf.strings.as_string(whole), shape, pool)
    matrices = tf.exp(tf.tanh(x))[..., None, None]
    return dice.choice(
        [
            lambda: x + tf.strings.to_number(text),
            lambda: tf.linalg.inv(matrices)[..., 0, 0],
            lambda: tf.math.real(tf.signal.fft(tf.cast(x, "complex64"))) / shape[-1],
        ]
    )()


def convolve(dice, x, shape, pool):
    x, shape = as_image(x, shape)
    sizes = [dice.randint(1, min(5, size)) for size in shape[1:3]]
    steps, padding = [dice.randint(1, 3), dice.randint(1, 3)], dice.choice(["SAME", "VALID"])
    if dice.random() < 0.3:
        return dice.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, sizes, steps, padding)
    kernel = variable(dice, *sizes, shape[3], dice.choice(SIZES)) / shape[3]
    if dice.random() < 0.2:
        return tf.nn.atrous_conv2d(x, kernel, 2, "SAME")
    return tf.nn.conv2d(x, kernel, steps, padding)


def summarize(dice, x, shape, pool):
    axis = dice.randrange(len(shape))
    return dice.choice(
        [
            lambda: tf.reduce_sum(x, axis) / shape[axis],
            lambda: tf.reduce_prod(1 + tf.tanh(x) / shape[axis], axis),
            lambda: tf.reduce_logsumexp(x, axis),
            lambda: tf.cumsum(x, axis, reverse=dice.random() < 0.5) / shape[axis],
            lambda: tf.math.top_k(tf.stop_gradient(x), dice.randint(1, min(2, shape[-1])))[0],
            lambda: tf.sort(tf.stop_gradient(x), axis),
            lambda: tf.cast(tf.reduce_any(x > 0.777, axis), "float32"),
            lambda: tf.cast(tf.reduce_all(x < 0.777, axis), "float32"),
            lambda: x + tf.reduce_sum(tf.boolean_mask(x, x > 0.777)) / math.prod(shape),
            lambda: tf.roll(x, 2, axis),
            lambda: tf.tile(x, [1 + (i == axis) for i in range(len(shape))]),
        ]
    )()


def look_up(dice, x, shape, pool):
    rows = dice.choice(SIZES)
    ids = mark(dice, tf.constant(indices(dice, rows, *shape[:-1])), shape[:-1], pool)
    if dice.random() < 0.6:
        return x + tf.gather(variable(dice, rows, shape[-1]), ids)
    return tf.gather(x, ids % shape[-1], batch_dims=len(shape) - 1, axis=len(shape) - 1)


def scatter(dice, x, shape, pool):
    rows = dice.choice(SIZES)
    ids = mark(dice, tf.constant(indices(dice, rows, shape[0])), shape[:1], pool)
    start = variable(dice, rows, *shape[1:])
    distinct = [[row] for row in dice.sample(range(rows), min(rows, shape[0]))]
    return dice.choice(
        [
            lambda: tf.math.unsorted_segment_sum(x, ids, rows),
            lambda: tf.maximum(tf.math.unsorted_segment_max(tf.stop_gradient(x), ids, rows), -1),
            lambda: tf.tensor_scatter_nd_add(start, ids[:, None], x),
            lambda: tf.tensor_scatter_nd_update(start, distinct, x[: len(distinct)]),
        ]
    )()


def divide(dice, x, shape, pool):
    """The padding of a block may hold a zero divisor, or an index that is out of range."""
    divisors = tf.cast(x > 0.777, "int32") + indices(dice, 5, *shape) + 1
    whole = dice.choice([tf.math.floordiv, tf.math.floormod])(17, mark(dice, divisors, shape, pool))
    return x + tf.gather(values(dice, 18), whole)


def update(dice, x, shape, pool):
    target = variable(dice, *shape)
    before, ids = target.read_value(), indices(dice, shape[0], shape[0])
    with tf.control_dependencies([before]):
        after = dice.choice(
            [
                lambda: target.assign(x),
                lambda: target.assign_sub(x * 0.5),
                lambda: target.scatter_add(tf.IndexedSlices(x / shape[0], ids)),
            ]
        )()
    return tf.stop_gradient(before - after * 0.5)


def detour(dice, x, shape, pool):
    """A few steps whose result has the shape of `x`."""
    y, own = extend(dice, [*pool, (x, shape)], dice.randint(1, 3), SMOOTH)[-1]
    return tf.tanh(y) if own == shape else tf.sin(x) + tf.reduce_mean(y)


def branch(dice, x, shape, pool):
    flag = tf.reshape(pool[0][0], [-1])[-1] > 0
    return tf.cond(flag, *[lambda: detour(dice, x, shape, pool)] * 2)


def loop(dice, x, shape, pool):
    def step(trip, value, total):
        value = detour(dice, value, shape, pool)
        return trip + 1, value, total + tf.reduce_mean(value, -1, keepdims=True)

    trips, zeros = dice.randint(0, 3), tf.zeros([*shape[:-1], 1])
    shapes = [tf.TensorShape([]), *[tf.TensorShape([None] * len(shape))] * 2]
    _, value, total = tf.while_loop(lambda trip, *_: trip < trips, step, [0, x, zeros], shapes)
    return value + total if dice.replayed else tf.ensure_shape(value + total, shape)


def differentiate(dice, x, shape, pool):
    known, start = len(v1.trainable_variables()), tf.identity(x)
    kinds = [step for step in SMOOTH if step not in (plain.reduce, plain.slide, plain.binary)]
    y, own = extend(dice, [(start, shape)], dice.randint(1, 4), [*kinds, scatter, look_up])[-1]
    sources = [start, *v1.trainable_variables()[known:]]
    gradients = tf.gradients(tf.reduce_sum(tf.sin(y)), sources, unconnected_gradients="zero")
    chosen = dice.randrange(len(sources))
    # Its sums are long, so their rounding is large beside the other values.
    scaled = tf.convert_to_tensor(gradients[chosen]) / math.prod(own) ** 0.5
    return tf.ensure_shape(scaled, sources[chosen].shape)


SMOOTH = [*plain.STEPS, reshape, reshape, window, dense, dense, convolve, convolve, resize]
STEPS = [*SMOOTH, *[summarize, look_up, scatter, divide, update, branch, loop, differentiate] * 2]
STEPS += [draw, on_host]


def extend(dice, pool, count, kinds):
    for _ in range(count):
        x, shape = pool[-1] if dice.random() < 0.8 else dice.choice(pool)
        y = (dice.choice(kinds) if shape else plain.unary)(dice, x, shape, pool)
        own = dice.shape_of(y)
        if own.is_fully_defined() and dice.random() < 0.25:
            y = mark(dice, y, own, pool)
        if 0 < (own.num_elements() or 0) <= MOST_ELEMENTS and own.rank <= 5:
            pool = [*pool, (y, tuple(own))]
    return pool


class Sample:
    """A random SavedModel, with inputs and TensorFlow's answers to a few calls."""

    def __init__(self, dice, folder):
        shape = tuple(dice.choice(SIZES) for _ in range(dice.randint(1, 4)))
        self.inputs = {name: values(dice, *shape) * 2 for name in ("a", "b")}
        hidden = [dice.random() < 0.7 and dice.replayed for _ in shape]
        declared = [None if hides else size for hides, size in zip(hidden, shape, strict=True)]
        config = v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default(), v1.Session(config=config) as session:
            fed = {name: v1.placeholder("float32", declared, name) for name in self.inputs}
            pool = extend(dice, [(x, shape) for x in fed.values()], dice.randint(3, 9), STEPS)
            outputs = {"last": pool[-1][0] + 0, "other": dice.choice(pool[1:])[0] + 0}
            variables = v1.global_variables()
            session.run(v1.variables_initializer(variables))
            v1.saved_model.simple_save(session, str(folder), fed, outputs)
            feed = {fed[name]: value for name, value in self.inputs.items()}
            self.answers = [session.run(outputs, feed) for _ in range(CALLS)]
        self.ranks = {v.op.name: v.shape.rank for v in variables if v.shape.rank}
        self.ranks |= dict.fromkeys(self.inputs, len(shape))
        self.path = folder / "saved_model.pb"
        self.original = self.path.read_bytes()

    def relayout(self, layout_for):
        """Turns each mark into a Relayout, unless `layout_for` its rank gives None."""
        saved = saved_model_pb2.SavedModel.FromString(self.original)
        graph = saved.meta_graphs[0].graph_def
        for nodes in [graph.node, *(function.node_def for function in graph.library.function)]:
            for node in nodes:
                name = node.name.rsplit("/", 1)[-1]
                is_mark = node.op == "Identity" and name.startswith("mark")
                if is_mark and (layout := layout_for(int(name[4]))):
                    node.op, node.attr["layout"].s = "Relayout", layout.encode()
        self.path.write_bytes(saved.SerializeToString())


def random_axes(dice):
    sizes = dice.choice([[2], [3], [4], [5], [2, 2], [2, 3], [3, 2], [1, 2], [2, 2, 2]])
    return dict(zip("xyz", sizes, strict=False))


def random_layout(dice, axes, rank):
    names = dice.sample(list(axes), len(axes))
    if len(names) > 1 and dice.random() < 0.3:
        names = ["+".join(names[:2]), *names[2:]]
    return dice.sample([*names, *["unsharded"] * max(rank - 1, 1)], rank)


def spell(axes):
    return ",".join(f"{name}={size}" for name, size in axes.items())


def one_mesh(dice, case):
    """Options for `load`, with layouts on inputs, on variables and in the graph."""
    axes = random_axes(dice)

    def layout_for(rank):
        specs = "".join(f"{spec}," for spec in random_layout(dice, axes, rank))
        return dice.choice([None, f"sharding_specs:{specs} mesh:|{spell(axes)}|*CPU"])

    case.relayout(layout_for)
    layouts = {
        name: ",".join(random_layout(dice, axes, rank))
        for name, rank in case.ranks.items()
        if name == "a" or dice.random() < 0.5
    }
    return {"mesh": spell(axes), "layouts": layouts, "local_io": dice.random() < 0.2}


def planned(dice, case):
    """With a link so fast that sharding even these tensors pays."""
    options = one_mesh(dice, case)
    kept = {name: layout for name, layout in options["layouts"].items() if dice.random() < 0.2}
    link = {"link_latency": 1e-12, "link_bandwidth": dice.choice([10**10, 10**15])}
    return options | link | {"layouts": kept | {"*": "auto"}}


def several_meshes(dice, case):
    """The graph alone names them, and they may share devices."""
    meshes = []
    for name in "pqr":
        axes = dice.choice([{"x": 1}, {"x": 2}, {"x": 3}, {"x": 2, "y": 2}])
        devices = ",".join(map(str, dice.sample(range(5), math.prod(axes.values()))))
        meshes.append((axes, f"{name}|{spell(axes)}|{devices}"))

    def layout_for(rank):
        axes, mesh = dice.choice(meshes)
        specs = "".join(f"{spec}," for spec in random_layout(dice, axes, rank))
        return f"sharding_specs:{specs} mesh:{mesh}"

    case.relayout(layout_for)
    return {}


@pytest.mark.parametrize("seed", range(RUNS // MESHES_PER_GRAPH))
def test_a_layout_changes_no_answer(seed, tmp_path):
    dice = Dice(seed)
    case = Sample(dice, tmp_path / "model")
    if seed % 2 == 1:
        dice = Dice(seed, dice.shapes)
        case = Sample(dice, tmp_path / "general")
    for run in range(MESHES_PER_GRAPH):
        options = {1: several_meshes, 2: planned}.get(run, one_mesh)(dice, case)
        options["disable_optimization"] = dice.sample(OPTIMIZATIONS, dice.choice([0, 0, 1, 5]))
        # Compiling takes far longer than the reference evaluator.
        is_compiled = run == seed % MESHES_PER_GRAPH
        if not is_compiled:
            options["min_cluster_size"] = 2**31 - 1
        print(f"run {run}: {options}")
        model = headrace.load(case.path.parent, cache_dir="", specialize="never", **options)
        if is_compiled and dice.random() < 0.3:
            model.compile(tmp_path / "model.hrx")
            model = headrace.load(tmp_path / "model.hrx")
        for call, answers in enumerate(case.answers):
            outputs = model(**case.inputs)
            for name, wanted in answers.items():
                assert_same(outputs[name], wanted, f"{name} of call {call}", tolerance=30)
